"""Compiling a target's sources."""

load("@hone/project.star", "define_flags", "settings")
load("@hone/providers.star", "usage_of")

_LANGUAGES = {
    ".C": "c++",
    ".S": "assembler-with-cpp",
    ".c": "c",
    ".c++": "c++",
    ".cc": "c++",
    ".cpp": "c++",
    ".cxx": "c++",
    ".m": "objective-c",
    ".mm": "objective-c++",
    ".s": "assembler",
    ".sx": "assembler-with-cpp",
}
HEADER_SUFFIXES = [".h", ".hh", ".hpp", ".hxx", ".h++", ".inc", ".inl", ".ipp", ".tcc", ".def", ".H", ".hp", ".HPP", ".icc", ".tpp", ".txx", ".cuh"]
_OBJECT_SUFFIXES = [".o", ".obj"]

def platform_flags(tools: struct) -> list[str]:
    """For compiles and links alike."""
    flags, oldest = tools.flags, settings().macos_deployment_target
    if oldest and tools.target.os == "macos" and not tools.target.version:
        # Zig takes the version only as a part of the target.
        is_zig = tools.family == "zig"
        flags = ["-target", tools.target.zig_triple + "." + oldest] if is_zig else flags + ["-mmacosx-version-min=" + oldest]
    return flags

def sanitizer_flags(tools: struct) -> list[str]:
    return ["-fsanitize=" + ",".join(tools.sanitizers), "-fno-omit-frame-pointer"] if tools.sanitizers else []

def mode_flags(tools: struct) -> list[str]:
    flags = tools.mode_flags + (["-ffunction-sections", "-fdata-sections"] if tools.mode == "small" else [])
    if tools.family == "zig":
        # Unlike the others, Zig adds these unless it is told not to.
        flags = flags + ["-fno-sanitize=undefined"] + ([] if "-g" in flags else ["-g0"])
    return flags

def language_flags(language: str, standard: str | int | None = None) -> list[str]:
    """The standard, and the project's flags."""
    project = settings()
    if language.startswith("assembler"):
        return project.flags
    is_cxx = language.endswith("++")
    standard = standard or (project.cxx_standard if is_cxx else project.c_standard)
    if standard != None and str(standard).isdigit():
        standard = ("c++" if is_cxx else "c") + str(standard)
    return (["-std=" + standard] if standard else []) + project.flags + (project.cxxflags if is_cxx else project.cflags)

def include_flags(directories: list[Artifact], headers: list[Artifact]) -> list:
    """A generated header is included by the name that it was declared with."""
    roots = {header.path if header.is_directory else header.root: None for header in headers if not header.is_source}
    return [cmd_args(directories, format = "-I{}", ignore_artifacts = True), ["-I" + root for root in roots]]

def generated(files: list[Artifact]) -> list[Artifact]:
    return [file for file in files if not file.is_source]

def compile_sources(ctx: Context, public_flags: list, public_headers: list[Artifact], is_pic: bool) -> struct:
    """Returns the `objects`, and whether any `is_cxx`."""
    attributes = ctx.attrs
    sources, objects, headers = [], [], []
    for file in {file: None for file in attributes.srcs}:
        if file.extension in _LANGUAGES and not file.is_directory:
            sources.append(file)
        elif file.extension in _OBJECT_SUFFIXES:
            objects.append(file)
        elif file.extension in HEADER_SUFFIXES or not file.is_source:
            headers.append(file)
        elif file.is_directory:
            fail("'{0}' in `srcs` is a directory; use glob([\"{0}/*.c\"]) for what is in it".format(file.short_path))
        else:
            fail("'{}' in `srcs` is no source, header or object; the sources end in {}".format(file.short_path, " ".join(_LANGUAGES)))
    if not sources:
        return struct(objects = objects, is_cxx = False)

    family, top = ctx.toolchain.family, source_file("//").path
    usage = usage_of(ctx, attributes.deps + attributes.private_deps, generated(headers + attributes.includes + public_headers))
    own = cmd_args(
        include_flags(attributes.includes, headers),
        define_flags(attributes.defines),
        public_flags,
        usage.project_as_args("flags"),
        attributes.flags,
    )
    after, commands = usage.project_as_args("headers"), {}
    for source in sources:
        language = _LANGUAGES[source.extension]
        if language not in commands:
            command = _command(ctx, language, own, is_pic)
            commands[language] = cmd_args(command, _precompile(ctx, language, command, after))
        output = ctx.actions.declare_output(_object_name(source, top))
        _compile(ctx, family, commands[language], source, output, after, has_depfile = language != "assembler")
        objects.append(output)
    return struct(objects = objects, is_cxx = any([language.endswith("++") for language in commands]))

def _command(ctx: Context, language: str, own: cmd_args, is_pic: bool) -> cmd_args:
    tools, is_cxx, is_assembly = ctx.toolchain, language.endswith("++"), language.startswith("assembler")
    standard = ctx.attrs.cxx_standard if is_cxx else ctx.attrs.c_standard
    top = source_file("//").path + "/"
    return cmd_args(
        tools.cxx if is_cxx else tools.cc,
        platform_flags(tools),
        mode_flags(tools),
        sanitizer_flags(tools),
        "-flto=thin" if tools.lto and ctx.attrs.lto and not is_assembly else None,
        "-fPIC" if is_pic and tools.target.os == "linux" else None,
        # `__FILE__` is then a path from the top of the project.
        "-fmacro-prefix-map={}=".format(top) if "=" not in top and not is_assembly else None,
        "-Wno-unused-command-line-argument" if is_assembly and tools.family != "gcc" else None,
        language_flags(language, standard),
        own,
        None if is_assembly else ctx.attrs.cxxflags if is_cxx else ctx.attrs.cflags,
        tools.cxxflags if is_cxx else tools.cflags,
    )

def _object_name(source: Artifact, top: str) -> str:
    if source.root == top:
        return "obj/{}.o".format(source.short_path)
    return "{}/{}.o".format("outside" if source.is_source else "generated", source.path.lstrip("/."))

def _compile(
        ctx: Context,
        family: str,
        command: cmd_args,
        source: Artifact,
        output: Artifact,
        after: cmd_args,
        has_depfile: bool = True,
        is_listed: bool = True) -> None:
    depfile = output.path + ".d" if has_depfile else None
    ctx.actions.run(
        [command, ("-MD", "-MF", depfile) if depfile else None, "-c", source, "-o", output.as_output()],
        category = "compile",
        identifier = source.short_path,
        after = after,
        depfile = depfile,
        compiles = source if is_listed else None,
        # Zig keeps a cache of its own, which it would be traced to change.
        cache = family != "zig",
    )

def _precompile(ctx: Context, language: str, command: cmd_args, after: cmd_args) -> list:
    """The flags that put the target's precompiled header before each source of a language."""
    header, family = ctx.attrs.pch, ctx.toolchain.family
    uses_cxx = any([_LANGUAGES.get(file.extension) == "c++" for file in ctx.attrs.srcs]) if header else False
    if not header or language != ("c++" if uses_cxx else "c"):
        return []
    if family == "zig":
        return ["-include", header]
    name = "pch/" + header.basename
    if family == "clang":
        output = ctx.actions.declare_output(name + ".pch")
        flags = ["-x", language + "-header", "-Xclang", "-fno-pch-timestamp"]
        _compile(ctx, family, cmd_args(command, flags), header, output, after, is_listed = False)
        return ["-include-pch", output]

    # GCC looks for it beside the header that it is told to include.
    stand_in, output = ctx.actions.declare_output(name), ctx.actions.declare_output(name + ".gch")
    ctx.actions.write(stand_in, cmd_args(header, format = '#include "{}"'))
    _compile(ctx, family, cmd_args(command, "-iquote.", "-x", language + "-header", hidden = header), stand_in, output, after, is_listed = False)
    return [cmd_args("-Winvalid-pch", "-iquote.", "-include", stand_in, hidden = [output, header])]
