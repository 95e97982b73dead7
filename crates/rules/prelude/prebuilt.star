"""Libraries that the project does not build."""

load("@hone/cc.star", "defines_attr", "deps_attr", "directories_attr", "strings_attr")
load("@hone/compile.star", "generated", "include_flags")
load("@hone/link.star", "installed_in", "system_flags")
load("@hone/project.star", "define_flags")
load("@hone/providers.star", "CcInfo", "InstallInfo", "cc_info", "merge_pkg_config")

def _whole(tools: struct, archive: Artifact) -> list:
    if tools.target.os == "macos":
        return ["-Xlinker", "-force_load", "-Xlinker", archive]
    return ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"]

def _soname(tools: struct, file: Artifact) -> str:
    """The name by which a program that is linked with it will ask the loader for it."""
    reader = find_program(["llvm-objdump", "objdump"], paths = [tools.program.rpartition("/")[0]], required = False)
    if file.is_source and reader:
        arguments = ["--macho", "--dylib-id"] if tools.target.os == "macos" else ["-p"]
        for line in probe([reader] + arguments + [file]).stdout.splitlines():
            words = line.split(None, 1)
            if words[:1] == ["SONAME"] or line.startswith("@rpath/"):
                return line.strip().split("/")[-1] if line.startswith("@") else words[1].strip()
    return file.basename

def _prebuilt(ctx: Context) -> list[Provider]:
    attributes, tools, file = ctx.attrs, ctx.toolchain, ctx.attrs.library
    is_shared = file.extension in [".so", ".dylib", ".dll"] or ".so." in file.basename
    runtime, install = [], {}
    if is_shared:
        # A copy lies with the project's own, where its programs look.
        name = "bin/" + file.basename if file.extension == ".dll" else "lib/" + (attributes.soname or _soname(tools, file))
        copy = ctx.actions.copy("//" + tools.root + name, file)
        runtime, install = [copy], {"files": {installed_in(name[:3] + "dir", copy.basename): copy}}

        # Named by its path, a library with no soname would be loaded by that path.
        if tools.target.os == "linux" and tools.family != "zig":
            alone = ctx.actions.symlink(copy.basename, copy)
            arguments = [cmd_args("-L" + ctx.directory, "-l:" + copy.basename, hidden = alone)]
        else:
            arguments = [attributes.import_library or copy]
    else:
        arguments = _whole(tools, file) if attributes.whole_archive else [file]
        install = {"development_files": {installed_in("libdir", file.basename): file}}
    system, defines = system_flags(tools, attributes.libs, attributes.frameworks), define_flags(attributes.public_defines)
    own = struct(requires = [], cflags = [[flag] for flag in defines], libs = [["-l:" + (runtime or [file])[0].basename]] + system)
    return [
        DefaultInfo(default_outputs = runtime or [file]),
        cc_info(
            ctx,
            flags = [include_flags(attributes.public_includes, []), defines],
            headers = generated(attributes.public_includes),
            link = arguments + system,
            runtime = runtime,
            deps = attributes.deps,
            is_cxx = attributes.cxx,
            kind = "objects" if attributes.whole_archive else "static",
            pkg_config = merge_pkg_config([own] + [dep[CcInfo].pkg_config for dep in attributes.deps]),
        ),
        InstallInfo(deps = attributes.deps, header_directories = attributes.public_includes, **install),
    ]

prebuilt_library = rule(
    impl = _prebuilt,
    doc = """An archive or a shared library that is a source, or the output of a `genrule`.

    ```python
    blob = genrule("blob", srcs = ["src/core.c"], outs = ["libblob.a"], cmd = "cc -c $in -o $out.o && ar rc $out $out.o && rm $out.o")
    cc_binary("app", srcs = ["main.c"], deps = [prebuilt_library("core", library = blob, public_includes = ["include"])])
    ```
    """,
    attrs = {
        "library": attrs.source(doc = "Its file."),
        "public_includes": directories_attr("For its users."),
        "public_defines": defines_attr("For its users."),
        "deps": deps_attr("Libraries that it needs."),
        "libs": strings_attr("Libraries of the system that it needs."),
        "frameworks": strings_attr("Apple's frameworks that it needs."),
        "cxx": attrs.bool(default = False, doc = "It needs the C++ runtime."),
        "whole_archive": attrs.bool(default = False, doc = "Link all of an archive."),
        "soname": attrs.option(attrs.string(), doc = "Of a shared library that is generated, if it is not the name of its file."),
        "import_library": attrs.option(attrs.source(), doc = "What is linked in place of a DLL."),
    },
)

def system_providers(ctx: Context, flags: list, link: list, libraries: list[str], pkg_config: struct, deps: list[Target] = []) -> list[Provider]:
    """`libraries` are the absolute directories that hold its shared ones."""
    tools = ctx.toolchain
    run_paths = [["-Xlinker", "-rpath", "-Xlinker", it] for it in libraries if tools.target.os == "linux" and not tools.is_cross]
    return [DefaultInfo(), cc_info(ctx, flags = flags, link = link + run_paths, deps = deps, pkg_config = pkg_config)]

def _system(ctx: Context) -> list[Provider]:
    attributes = ctx.attrs
    libs = attributes.libs if attributes.libs != None else [] if attributes.frameworks or attributes.ldflags else [ctx.name]
    directories = [absolute_path(it) for it in attributes.library_paths]
    cflags = [["-isystem", absolute_path(it)] for it in attributes.includes] + [attributes.flags + define_flags(attributes.defines)]
    link = [["-L" + it] for it in directories] + [attributes.ldflags] + system_flags(ctx.toolchain, libs, attributes.frameworks)
    pkg_config = merge_pkg_config([struct(requires = [], cflags = cflags, libs = link)] + [dep[CcInfo].pkg_config for dep in attributes.deps])
    return system_providers(ctx, cflags, link, directories, pkg_config, attributes.deps)

system_library = rule(
    impl = _system,
    doc = """A library that the linker finds by `-l`, or any flags that stand for one.

    ```python
    threads = system_library("threads", flags = ["-pthread"], ldflags = ["-pthread"])
    cc_binary("app", srcs = ["hello.c"], deps = [system_library("m"), threads])
    ```
    """,
    attrs = {
        "libs": attrs.option(attrs.list(attrs.string()), doc = "The default is its name, unless it has frameworks or `ldflags`."),
        "frameworks": strings_attr("Apple's frameworks. Other targets ignore them."),
        "library_paths": directories_attr("Where the linker and the loader are to look."),
        "includes": directories_attr("For its users, as headers of the system."),
        "defines": defines_attr("For its users."),
        "flags": strings_attr("For its users' compiles."),
        "ldflags": strings_attr("For their links."),
        "deps": deps_attr("Libraries that it needs."),
    },
)
