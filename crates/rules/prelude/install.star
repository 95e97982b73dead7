"""What `hone install` puts under a prefix."""

load("@hone/cmake_package.star", "INCLUDE_FLAG", "LIBRARY_PATH", "install_cmake_files")
load("@hone/compile.star", "HEADER_SUFFIXES")
load("@hone/link.star", "cxx_runtime", "installed_archive", "installed_in", "run_path_from")
load("@hone/project.star", "settings")
load("@hone/providers.star", "CcInfo", "InstallInfo", "merge_pkg_config")

_NO_HEADERS = ["Makefile*", "README*", "LICENSE*", "CMakeLists.txt", "meson.build", "*.hone", "*.md", "*.txt", "*.in", "*.cmake", "*.orig", "*~"]

_TO_RUN, _TO_LINK, _ALL = range(3)

def _escape(word: str) -> str:
    """pkg-config splits as a shell does, after it has dropped comments and expanded `${name}`."""
    return "".join(["\\" + c if c in " \t\"'\\#$&|;<>()`*?[]{}" else c for c in word.elems()])

def _word(word: str) -> str:
    variable = "".join([it for it in [INCLUDE_FLAG, LIBRARY_PATH] if word.startswith(it)])
    return variable + _escape(word.removeprefix(variable))

def _one_line(text: str) -> str:
    return " ".join(text.replace("#", "\\#").replace("${", "$ {").split()).rstrip("\\")

def requirements(ctx: Context, own: struct, system: list, is_cxx: bool) -> (struct, struct):
    """What all the users of an installed library need, and what only those who link it statically do."""
    runtime = cxx_runtime(ctx.toolchain) if is_cxx else []
    public = merge_pkg_config([own] + [dep[CcInfo].pkg_config for dep in ctx.attrs.deps])
    private = [dep[CcInfo].pkg_config for dep in ctx.attrs.private_deps]
    return public, merge_pkg_config(private + [struct(requires = [], cflags = [], libs = system + runtime)])

def pkg_config_file(ctx: Context, module: str, name: str, public: struct, private: struct, has_library: bool, is_shared: bool) -> Artifact:
    """It finds its prefix from where it lies, so the prefix can be moved."""
    project, tools = settings(), ctx.toolchain

    def words(groups: list) -> list[str]:
        return [_word(word) for group in groups for word in group]

    library = [["-l" + name]]
    if not is_shared and tools.target.os != "macos":
        # A shared library may have the same name, and the linker would prefer it.
        library = [["-l:lib{}.a".format(name)]] if ctx.attrs.output_name else library
        library = [["-Wl,--whole-archive"]] + library + [["-Wl,--no-whole-archive"]] if getattr(ctx.attrs, "whole_archive", False) else library

    # A static library's users link all that it needs, with or without `--static`.
    libs = (words(library) if has_library else []) + words(public.libs + ([] if is_shared else private.libs))
    fields = {
        "Name": [_one_line(module)],
        "Description": [_one_line(project.description or name)],
        "Version": [_one_line(ctx.attrs.version or project.version or "0")],
        "Requires": [", ".join(public.requires + ([] if is_shared else private.requires))],
        "Cflags": ["-I${includedir}"] + words(public.cflags),
        "Libs": (["-L${libdir}"] if has_library or any([it.startswith("-l:") for it in libs]) else []) + libs,
    }
    lines = ["prefix=${pcfiledir}/" + _escape(install_directory("prefix", relative_to = installed_in("libdir", "pkgconfig")))]
    lines += ["{}=${{prefix}}/{}".format(it, _escape(install_directory(it, relative_to = "."))) for it in ["libdir", "includedir"]] + [""]
    lines += ["{}: {}".format(field, " ".join(values)) for field, values in fields.items() if any(values)]
    return ctx.actions.write(module + ".pc", lines)

def install(*items: tuple, dir: str | None = None) -> None:
    """Has `hone install` put targets, and the project's libraries that they need, under the prefix.

    Programs go to `bin`, libraries to `lib` and their headers to `include`, or to the [directories](shipping.md#directories)
    that are given for those. Each library gets a `.pc` file and a target in the project's CMake package. With `dir`, each item
    is a source or a target whose files are copied there, and the shared libraries that it loads still go to `lib`.

    Examples:
        ```python
        core = cc_library("core", srcs = glob(["src/*.c"]), public_includes = ["include"])
        install(cc_binary("app", srcs = ["main.c"], deps = [core]), core)
        install("table.txt", dir = "share/demo")
        ```
    """
    items = [item for group in items for item in (group if type(group) == "list" else [group])]
    if dir != None:
        for item in items:
            _install_in(item, dir)
        return
    for item in items:
        if not isinstance(item, Target) or InstallInfo not in item:
            fail("{} has no place of its own; say where it goes with `dir`".format(repr(item)))
    _install_with_deps([(item, _ALL) for item in items])

def _install_in(item: typing.Any, dir: str) -> None:
    if not isinstance(item, Target) or InstallInfo not in item or not item[InstallInfo].files:
        files = item.outputs if isinstance(item, Target) else [source_file(item) if type(item) == "string" else item]
        install_files(_moved({file.basename: file for file in files}, dir))
        return

    # These are stripped if that was asked for, and have the links that the loader goes by.
    info, tools = item[InstallInfo], toolchain()
    install_files(_moved(info.files, dir), links = _moved(info.links, dir))
    if info.loads_libraries:
        extend_command(info.loads_libraries, [run_path_from(tools, dir)])

    # Windows looks for a library beside the program.
    _install_with_deps([(dep, _TO_RUN) for dep in info.runtime_deps], dir if tools.target.os == "windows" else None)

def _install_with_deps(pending: list[tuple], dir: str | None = None) -> None:
    """Each is a target, and how much of it is needed."""

    # A list that grows as it is walked, since Starlark has no `while`.
    seen = {}
    for index in range(1 << 30):
        if index == len(pending):
            break
        item, need = pending[index]
        if InstallInfo in item and (item, need) not in seen:
            seen[(item, need)] = None
            info = item[InstallInfo]
            install_files(info.files if dir == None else _moved(info.files, dir), links = info.links)
            pending += [(dep, _TO_RUN) for dep in info.runtime_deps] + [(dep, need) for dep in info.deps]
            pending += [(dep, min(need, _TO_LINK)) for dep in info.private_deps]
            if need != _TO_RUN:
                install_files(info.development_files, links = info.development_links)
                _install_headers(info.header_directories, install_directory("includedir"))
                _install_archives(info.archives)
                install_cmake_files(info.cmake_files)
            for place, header in info.placed_headers.items() if need == _ALL else []:
                if header.is_directory:
                    _install_headers([header], place)
                else:
                    install_files({place: header})

def _install_archives(archives: dict[str, list[Artifact]]) -> None:
    """Their actions are declared only now, since most libraries are never installed."""
    for place, objects in archives.items():
        done, key = getattr(project_settings(), "installed_archives", []), place + " " + objects[0].path
        if key not in done:
            project_settings(installed_archives = done + [key])
            name = "installed-{}-{}".format(len(done) + 1, place.split("/")[-1])
            install_files({place: installed_archive(name, objects = objects, default = False).outputs[0]})

def _moved(places: dict, dir: str) -> dict:
    return {"{}/{}".format(dir or ".", place.split("/")[-1]): value for place, value in places.items()}

def _headers_in(directory: Artifact) -> list[str]:
    # `**` follows no link, so the second form goes through one link to a directory.
    anywhere = ["**/*", "**/*/**/*"]
    names = glob([it + suffix for it in anywhere for suffix in HEADER_SUFFIXES], under = directory)
    others = glob(anywhere, exclude = ["**/" + it for it in _NO_HEADERS], under = directory)
    if directory.basename == "include":
        # A header may include a file with any suffix, or with none.
        return names + others

    # Elsewhere, a file with no suffix is a header unless it is named like AUTHORS. At the top of a
    # project it is more likely a script, unless it is in a folder that leads to headers.
    is_top = bool(glob(["BUILD.hone", "CMakeLists.txt", "meson.build"], under = directory))
    folders = {name.split("/")[0]: None for name in names if "/" in name}
    bare = [it for it in others if "." not in it.split("/")[-1] and not it.split("/")[-1].isupper()]
    return names + [it for it in bare if not is_top or it.split("/")[0] in folders]

def _install_headers(directories: list[Artifact], place: str) -> None:
    files = {}

    # The first of a name is the one that is included.
    for directory in reversed(directories):
        if directory.is_source:
            names = _headers_in(directory)
            files.update({place + "/" + name: source_file(absolute_path(directory) + "/" + name) for name in names})
        else:
            install_files({place: directory})
    install_files(files)
