"""The projects to compare. Each is small, and most are built with no option at all."""

from dataclasses import dataclass

from builds import Project


@dataclass(frozen=True)
class Case:
    project: Project
    tests: tuple[str, ...] | None = ()
    """Arguments for ctest or `meson test`, or None if no tests are built."""


CASES = [
    # CMake and C. These choose a build type of Release.
    Case(Project("brotli")),
    Case(Project("cmark")),
    Case(Project("libdeflate"), tests=None),
    Case(Project("xxhash", "cmake_unofficial"), tests=None),
    # Its other tests are slow or ask name servers. These use only a pair of sockets.
    Case(Project("libevent"), tests=("-R", "^test-(closed|eof|init|weof)__")),
    # Version scripts and run paths. libpng also generates sources; its other tests are slow.
    Case(Project("json-c")),
    Case(Project("zlib", stubs=("win32/zlib1.rc",))),
    Case(Project("libpng"), tests=("-R", "^(pngtest|pngunknown|pngimage-quick)")),
    # Steps after a link.
    Case(Project("yajl"), tests=None),
    # __FILE__ in tests. jansson's manual needs Sphinx.
    Case(Project("cjson")),
    Case(Project("jansson", defines=("-DJANSSON_BUILD_DOCS=OFF",))),
    # Plain static libraries.
    Case(Project("libogg")),
    Case(Project("utf8proc"), tests=None),
    # Assembly, and sources outside the source directory. The whole takes minutes to optimise.
    Case(
        Project(
            "zstd",
            "build/cmake",
            ("-DCMAKE_BUILD_TYPE=Debug", "-DZSTD_BUILD_TESTS=OFF", "-DZSTD_LEGACY_SUPPORT=OFF"),
            targets=("libzstd_shared",),
        ),
        tests=None,
    ),
    # CMake and C++.
    Case(Project("double-conversion", defines=("-DBUILD_TESTING=ON",))),
    Case(Project("gflags"), tests=None),
    Case(Project("pugixml"), tests=None),
    # Shared libraries that need one another. Its tests are heavy, and without them it has no files.
    Case(Project("doctest", targets=("executable_dll_and_plugin",)), tests=None),
    # A precompiled header, without optimisation to save time. Debian took out its copy of fmt.
    Case(
        Project(
            "spdlog",
            defines=(
                "-DSPDLOG_ENABLE_PCH=ON",
                "-DCMAKE_BUILD_TYPE=None",
                "-DSPDLOG_FMT_EXTERNAL=ON",
            ),
            targets=("spdlog",),
        ),
        tests=None,
    ),
    # Meson, with C++.
    Case(Project("inih", meson=True)),
    Case(Project("tinyxml2", meson=True)),
    Case(Project("zix", meson=True)),
    # Meson and C.
    Case(Project("libspng", meson=True), tests=None),
    Case(Project("serd", meson=True)),
    Case(Project("tllist", meson=True)),
    # Sources that its own programs generate. Its manual needs c2man.
    Case(Project("fribidi", defines=("-Ddocs=false",), meson=True)),
    # Thin archives, and a build type of release.
    Case(Project("lz4", "build/meson", meson=True), tests=None),
    # Its tests need Kyua.
    Case(Project("pkgconf", defines=("-Dtests=false",), meson=True), tests=None),
]
