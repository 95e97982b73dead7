"""What Spack's base classes mean to hone, which takes CMake, Meson and Make from the system.

The importer interprets this file; Python never runs it.
"""

import os

from hone import phase, unconverted, usual_url
from spack.package import build_system, conflicts, depends_on, extends, variant, when


# hone passes all flags in one way.
@staticmethod
def inject_flags(name: str, flags: list[str]) -> tuple[list[str], None, None]:
    return (flags, None, None)


env_flags = build_system_flags = inject_flags
library_extensions = ["a", "lib", "so", "dylib", "dll"]


def is_system_path(path: str) -> bool:
    prefixes = ["", "/usr", "/usr/local"]
    below = [it + name for it in prefixes for name in ["/bin", "/bin64", "/include", "/lib", "/lib64"]]
    return os.path.normpath(path) in ["/", *prefixes, *below]


def filter_system_paths(paths: list[str]) -> list[str]:
    return [it for it in paths if not is_system_path(it)]


def shared_library_suffix(spec: object) -> str:
    return {"darwin": "dylib", "windows": "dll"}.get(spec.platform, "so")


def static_library_suffix(spec: object) -> str:
    return "a"


def dedupe(items: list[object]) -> list[object]:
    return list({it: None for it in items})


def find_first(root: str, files: str | list[str]) -> str | None:
    found = sorted(find(root, files), key=lambda path: path.count("/"))
    return found[0] if found else None


def static_to_shared_library(
    archive: str,
    arguments: list[str] = [],
    version: object = None,
    compat_version: object = None,
) -> None:
    """For ELF, and under Make, where `cc` is the configuration's compiler."""
    plain = os.path.splitext(archive)[0] + ".so"
    names = dedupe([f"{plain}.{it}" for it in [version, compat_version] if it] + [plain])
    soname = os.path.basename(names[1] if len(names) == 3 else names[0])
    whole = ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"]
    Executable("cc")("-shared", f"-Wl,-soname,{soname}", *whole, *arguments, "-o", names[0])
    for link in names[1:]:
        symlink(os.path.basename(names[0]), link)


class RecipeGlobals:
    """The names that Python's recipe gives those that depend on it."""

    python = property(lambda self: self.spec["python"].command)
    python_include = property(lambda self: self.prefix.join(self["python"].include))
    python_platlib = property(lambda self: self.prefix.join(self["python"].platlib))
    python_purelib = property(lambda self: self.prefix.join(self["python"].purelib))


class PackageBase:
    parallel = True
    inject_flags = env_flags = build_system_flags = flag_handler = inject_flags
    home = property(lambda self: self.prefix)
    metadata_dir = property(lambda self: self.prefix.join(".spack"))
    command = property(lambda self: Executable(self.home.bin.join(self.name)))

    def setup_dependent_run_environment(self, env: object, dependent_spec: object) -> None:
        pass

    def setup_run_environment(self, env: object) -> None:
        pass

    def url_for_version(self, version: object) -> str:
        return usual_url(self.spec, version)

    def setup_build_environment(self, env: object) -> None:
        pass

    def setup_dependent_build_environment(self, env: object, dependent_spec: object) -> None:
        pass


class BaseBuilder:
    build_targets = []
    install_targets = ["install"]
    root_cmakelists_dir = root_mesonlists_dir = configure_directory = property(
        lambda self: self.stage.source_path
    )
    build_directory = property(lambda self: self.stage.build_path or self.configure_directory)
    configure_abs_path = property(
        lambda self: os.path.join(self.stage.source_path, self.configure_directory, "configure")
    )

    def autoreconf(self, *_: object) -> None:
        phase("autoreconf")

    def configure(self, *_: object) -> None:
        phase("configure")

    cmake = meson = configure

    def edit(self, *_: object) -> None:
        pass

    def build(self, *_: object) -> None:
        phase("build")

    def install(self, *_: object) -> None:
        phase("install")

    @staticmethod
    def define_cuda_architectures(pkg: PackageBase) -> str:
        value = pkg.spec.variants.get("cuda_arch")
        return "-DCMAKE_CUDA_ARCHITECTURES:STRING=" + ";".join(value.value) if value else ""

    @staticmethod
    def define_hip_architectures(pkg: PackageBase) -> str:
        value = pkg.spec.variants.get("amdgpu_target")
        return "-DCMAKE_HIP_ARCHITECTURES:STRING=" + ";".join(value.value) if value else ""

    def cmake_args(self) -> list[str]:
        return []

    def meson_args(self) -> list[str]:
        return []

    def configure_args(self) -> list[str]:
        return []

    def setup_build_environment(self, env: object) -> None:
        pass

    def setup_dependent_build_environment(self, env: object, dependent_spec: object) -> None:
        pass


Builder = BuilderWithDefaults = GenericBuilder = BaseBuilder
CMakeBuilder = MesonBuilder = AutotoolsBuilder = MakefileBuilder = BaseBuilder


class Package(PackageBase):
    build_system("generic")


class BundlePackage(PackageBase):
    build_system("bundle")


def generator(*names: str, default: str | None = None) -> None:
    variant("generator", default=default or names[0], values=names, when="build_system=cmake")


class CMakePackage(PackageBase, BaseBuilder):
    build_system("cmake")
    generator("make", "ninja")
    with when("build_system=cmake"):
        variant("build_type", "Release", values=["Release", "Debug", "RelWithDebInfo", "MinSizeRel"])
        variant("ipo", False)


class MesonPackage(PackageBase, BaseBuilder):
    build_system("meson")
    with when("build_system=meson"):
        variant("buildtype", "release", values=["release", "debug", "debugoptimized", "minsize", "plain"])
        variant("default_library", "shared", values=["shared", "static"], multi=True)
        variant("strip", False)


class AutotoolsPackage(PackageBase, BaseBuilder):
    build_system("autotools")


class MakefilePackage(PackageBase, BaseBuilder):
    build_system("makefile")


# These stand in for classes of a `build_systems` directory, where there is none beside the packages.


class PythonPackage(PackageBase):
    build_system("python_pip")
    extends("python")


class PerlPackage(PackageBase):
    build_system("perl")
    extends("perl")


class RPackage(Package):
    extends("r")


class CudaPackage(PackageBase):
    variant("cuda", False)
    variant("cuda_arch", "none", multi=True, sticky=True, when="+cuda")
    depends_on("cuda", when="+cuda")
    unconverted("build_systems/cuda.py was not found, and CudaPackage with it", when="+cuda")


class ROCmPackage(PackageBase):
    variant("rocm", False)
    variant("amdgpu_target", "none", multi=True, sticky=True, when="+rocm")
    depends_on("hip", when="+rocm")
    conflicts("amdgpu_target=none", when="+rocm")
    unconverted("build_systems/rocm.py was not found, and ROCmPackage with it", when="+rocm")


class GNUMirrorPackage(PackageBase):
    @property
    def url(self) -> str:
        return "https://ftpmirror.gnu.org/" + self.gnu_mirror_path
