"""Archives, shared libraries and programs, and what is made from them afterwards."""

load("@hone/compile.star", "mode_flags", "platform_flags", "sanitizer_flags")
load("@hone/project.star", "settings")
load("@hone/providers.star", "link_of")

# Well below the length at which a command cannot be started.
_LONGEST_ARGUMENTS = 30000

def _tool(tools: struct, name: str, purpose: str) -> list[str]:
    return getattr(tools, name) or fail("{} needs {} for {}, and there is none\nhint: install LLVM".format(purpose, name, tools.target.triple))

def archive(ctx: Context, name: str, objects: list[Artifact]) -> Artifact:
    output = ctx.actions.declare_output("//{}lib/lib{}.a".format(ctx.root, name))
    _archive(ctx, output, objects)
    return output

def _archive(ctx: Context, output: Artifact, objects: list[Artifact]) -> None:
    members = cmd_args(objects, argfile = "@{}", argfile_over = _LONGEST_ARGUMENTS)

    # `q` keeps two objects that have one name.
    ctx.actions.run([_tool(ctx.toolchain, "ar", "a static library"), "qcsD", output.as_output(), members], category = "archive")

def installed_in(directory: str, name: str) -> str:
    """The path of a file in a directory such as `libdir`."""
    return "{}/{}".format(install_directory(directory), name)

def _installed_archive(ctx: Context) -> list[Provider]:
    """An archive of machine code, which any compiler's users can link."""
    tools, objects, output = ctx.toolchain, ctx.attrs.objects, ctx.actions.declare_output("archive.a")
    if has_bitcode_to_lower(tools):
        flags = [platform_flags(tools), [it for it in tools.mode_flags if it.startswith("-O")], "-fPIC" if tools.target.os == "linux" else None]
        lowered = [ctx.actions.declare_output("{}/{}".format(index, it.basename)) for index, it in enumerate(objects)]
        for object, native in zip(objects, lowered):
            values = {"cc": cmd_args(tools.cc, flags), "object": object, "out": native.as_output()}
            line = "case $(od -An -tx1 -N2 $object) in *'42 43'|*'de c0') $cc -c -x ir $object -o $out;; *) cp -- $object $out;; esac"
            ctx.actions.run(shell_command(line, values), category = "codegen", identifier = object.basename)
        objects = lowered
    _archive(ctx, output, objects)
    return [DefaultInfo(default_output = output)]

installed_archive = rule(impl = _installed_archive, attrs = {"objects": attrs.any()})

def has_bitcode_to_lower(tools: struct) -> bool:
    """A package keeps its bitcode, since only the same configuration links it."""
    return tools.lto and tools.family == "clang" and not getenv("HONE_PKG_GIVEN")

def run_path_from(tools: struct, directory: str) -> str:
    """The flag by which a file in this directory of a prefix finds the libraries in `libdir`."""
    return "-Wl,-rpath,{}/{}".format(_origin(tools), install_directory("libdir", relative_to = directory))

def _origin(tools: struct) -> str:
    return "@loader_path" if tools.target.os == "macos" else "$ORIGIN"

def _run_path(tools: struct, output: Artifact) -> list[str]:
    """Finds the project's libraries both here and under any prefix."""
    if tools.target.os == "windows":
        return []
    depth = output.path.removeprefix(tools.root).count("/")
    paths = ["/" + install_directory("libdir", relative_to = install_directory("bindir")), "/" + "../" * depth + "lib"] if "/bin/" in "/" + output.path else [""]
    return ["-Wl,-rpath," + _origin(tools) + path for path in {path: None for path in paths}]

def _lists_exports(file: Artifact) -> bool:
    """Other files that end in `.def` are lists of macros, for sources to include. A generated one cannot be read yet."""
    if file.extension != ".def":
        return False
    if not file.is_source:
        return True
    return any([line.split()[:1] == ["EXPORTS"] for line in read_file(absolute_path(file)).splitlines()])

def link(ctx: Context, output: Artifact, compiled: struct, flags: list, system: list) -> struct:
    """Returns the `runtime` files that it loads, the `others` made from it, and the file to `install`."""
    tools, attributes = ctx.toolchain, ctx.attrs
    libraries = link_of(ctx, attributes.deps + attributes.private_deps)
    is_macos, others = tools.target.os == "macos", []
    is_cxx = compiled.is_cxx or libraries.reduce("is_cxx")
    if attributes.linker_map:
        if tools.family == "zig":
            fail("Zig's linker writes no map; use Clang or GCC for `linker_map`")
        others.append(ctx.actions.declare_output("//" + output.path + ".map"))
        flags = flags + ["-Xlinker", "-map" if is_macos else "-Map", "-Xlinker", others[0].as_output()]
    if tools.lto and is_macos and tools.family == "clang" and attributes.separate_debug:
        # dsymutil reads the objects that the linker would otherwise throw away.
        flags = flags + ["-Wl,-object_path_lto,{}/lto".format(ctx.directory)]
    if tools.mode == "small":
        flags = flags + ["-Wl,-dead_strip" if is_macos else "-Wl,--gc-sections"]
    exports = [file for file in attributes.srcs if tools.target.os == "windows" and _lists_exports(file)]
    inputs = [compiled.objects, exports, libraries.project_as_args("arguments", ordering = "topological")]
    ctx.actions.run(
        [
            # An action is known by its first output.
            cmd_args(hidden = output.as_output()),
            tools.cxx if is_cxx else tools.cc,
            platform_flags(tools),
            [flag for flag in mode_flags(tools) if flag.startswith(("-O", "-g", "-fno-san")) and flag != "-g0"],
            sanitizer_flags(tools),
            "-flto=thin" if tools.lto else None,
            tools.linker_flags,
            tools.cxxflags if is_cxx else tools.cflags,
            flags,
            _run_path(tools, output) if libraries.reduce("has_runtime") else None,
            settings().ldflags,
            tools.ldflags,
            "-o",
            output.as_output(),
            cmd_args(inputs, argfile = "@{}", argfile_over = _LONGEST_ARGUMENTS),
            attributes.ldflags,
            system,
        ],
        category = "link",
        lto_backend_flags = attributes.lto_backend_flags,
        # Zig builds the C library on demand, in a cache of its own.
        cache = tools.family != "zig",
    )
    debug = _separate_debug(ctx, output) if attributes.separate_debug else None
    stripped = _strip(ctx, output, debug) if attributes.stripped_copy else None
    return struct(
        runtime = libraries.project_as_args("runtime"),
        others = others + [file for file in [debug, stripped] if file],
        install = stripped or output,
        loads_libraries = output if libraries.reduce("has_runtime") and tools.target.os != "windows" else None,
    )

def _separate_debug(ctx: Context, linked: Artifact) -> Artifact:
    tools = ctx.toolchain
    if tools.target.os == "macos":
        output = ctx.actions.declare_output("//" + linked.path + ".dSYM", dir = True)
        command = [_tool(tools, "dsymutil", "`separate_debug`"), linked, "-o", output.as_output()]
    else:
        output = ctx.actions.declare_output("//" + linked.path + ".debug")
        command = [_tool(tools, "objcopy", "`separate_debug`"), "--only-keep-debug", linked, output.as_output()]
    ctx.actions.run(command, category = "debug-info")
    return output

def _strip(ctx: Context, linked: Artifact, debug: Artifact | None) -> Artifact:
    tools, output = ctx.toolchain, ctx.actions.declare_output("//" + linked.path + ".stripped")
    if tools.target.os == "macos":
        flags = ["--strip-debug", "--discard-all"]
    else:
        flags = ["--strip-all", cmd_args(debug, format = "--add-gnu-debuglink={}")]
    ctx.actions.run([_tool(tools, "objcopy", "`stripped_copy`"), flags, linked, output.as_output()], category = "strip")
    return output

def shared_library(ctx: Context, name: str, compiled: struct, system: list) -> struct:
    """Returns the `file`, what to `link` and what is needed at `runtime`, the `others`, what to install, and its `imported` properties in CMake."""
    tools, version, soversion = ctx.toolchain, ctx.attrs.version, ctx.attrs.soversion
    soversion = str(soversion) if soversion != None else version.split(".")[0] if version else None
    for number in [version, soversion]:
        if number != None and (not number or "/" in number or "," in number):
            fail("{} is no version of a library".format(repr(number)))
    if tools.target.os == "windows":
        return _dll(ctx, name, compiled, system)

    # All lie in one directory, in which the loader finds them by name.
    if tools.target.os == "macos":
        names = ["lib{}.{}.dylib".format(name, soversion) if soversion else None, "lib{}.dylib".format(name)]
        names = [it for it in names if it]
        flags = ["-dynamiclib", "-install_name", "@rpath/" + names[0]]
        flags += ["-compatibility_version", soversion, "-current_version", version or soversion] if soversion else []
    else:
        plain = "lib{}.so".format(name)
        names = list({plain + "." + number: None for number in [version, soversion] if number}) + [plain]
        flags = ["-shared", "-Xlinker", "-soname", "-Xlinker", plain + "." + soversion if soversion else plain]
    files = [ctx.actions.declare_output("//{}lib/{}".format(tools.root, it)) for it in names]
    linked = link(ctx, files[0], compiled, flags, system)
    for index in range(1, len(files)):
        ctx.actions.symlink(files[index], files[index - 1])
    links = [(installed_in("libdir", names[index]), names[index - 1]) for index in range(1, len(names))]
    return struct(
        file = files[0],
        link = [cmd_args(files[0], hidden = files)],
        runtime = files,
        others = files[1:] + linked.others,
        install = {"files": {installed_in("libdir", names[0]): linked.install}, "links": dict(links[:-1]), "loads_libraries": linked.loads_libraries},
        development_files = {},
        imported = {"LOCATION": ("libdir", names[0]), "SONAME": (None, "@rpath/" + names[0] if tools.target.os == "macos" else flags[-1])},
        development_links = dict(links[-1:]),
    )

def _dll(ctx: Context, name: str, compiled: struct, system: list) -> struct:
    """Windows finds a DLL beside the program, which links with its import library."""
    root = ctx.toolchain.root
    file = ctx.actions.declare_output("//{}bin/{}.dll".format(root, name))
    imports = ctx.actions.declare_output("//{}lib/lib{}.dll.a".format(root, name))
    linked = link(ctx, file, compiled, ["-shared", cmd_args(imports.as_output(), format = "-Wl,--out-implib,{}")], system)
    return struct(
        file = file,
        link = [imports],
        runtime = [file],
        others = [imports] + linked.others,
        install = {"files": {installed_in("bindir", file.basename): linked.install}},
        development_files = {installed_in("libdir", imports.basename): imports},
        development_links = {},
        imported = {"LOCATION": ("bindir", file.basename), "IMPLIB": ("libdir", imports.basename)},
    )

def cxx_runtime(tools: struct) -> list[list[str]]:
    """What a link by a C compiler needs for a static library of C++."""
    return [["-lc++" if tools.family == "zig" or tools.target.os == "macos" else "-lstdc++"]]

def system_flags(tools: struct, libs: list[str], frameworks: list[str]) -> list[list[str]]:
    """Each flag, or pair, for the libraries of the system. Frameworks are for macOS alone."""
    for name in libs:
        if not name or name.startswith("-") or "/" in name:
            fail("`libs` takes names such as \"m\", not {}; see `ldflags` and `prebuilt_library`".format(repr(name)))
    return [["-l" + name] for name in libs] + [["-framework", name] for name in frameworks if tools.target.os == "macos"]
