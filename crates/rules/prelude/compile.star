"""Compiling a target's sources."""

load("@hone/modules.star", "MODULE_SUFFIXES", "module_flags", "scan", "write_maps")
load("@hone/project.star", "define_flags", "settings")
load("@hone/providers.star", "modules_of", "standard_year", "usage_of")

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
} | {suffix: "c++" for suffix in MODULE_SUFFIXES}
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
    """Returns the `objects`, whether any `is_cxx`, and the `modules` for its users."""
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
        return struct(objects = objects, is_cxx = False, modules = [])

    family, top = ctx.toolchain.family, source_file("//").path
    usage = usage_of(ctx, attributes.deps + attributes.private_deps, generated(headers + attributes.includes + public_headers))
    own = cmd_args(
        include_flags(attributes.includes, headers),
        define_flags(attributes.defines),
        public_flags,
        usage.project_as_args("flags"),
        attributes.flags,
    )
    after, commands, units = usage.project_as_args("headers"), {}, []
    has_modules = attributes.modules or any([source.extension in MODULE_SUFFIXES for source in sources])
    standard = _cxx_standard(ctx, usage, has_modules)
    is_scanned = has_modules or (usage.reduce("has_modules") and standard_year(standard) >= 2020)
    if has_modules and attributes.pch:
        fail("a module's source must start with its own lines, so a target with modules cannot have a `pch`")
    for source in sources:
        language = _LANGUAGES[source.extension]
        if language not in commands:
            is_cxx = language.endswith("++")
            given = cmd_args(own, None if language.startswith("assembler") else usage.project_as_args("cxx_flags" if is_cxx else "c_flags"))
            plain = _command(ctx, language, standard if is_cxx else attributes.c_standard, given, is_pic)
            commands[language] = (plain, cmd_args(plain, _precompile(ctx, language, plain, after)))
        (plain, command), output = commands[language], ctx.actions.declare_output(_object_name(source, top))
        if is_scanned and language == "c++":
            units.append(scan(ctx, plain, source, output, after))
            command = cmd_args(command, module_flags(ctx.toolchain, units[-1]))
        _compile(ctx, family, command, source, output, after, has_depfile = language != "assembler", also = units[-1].declared if is_scanned and language == "c++" else None)
        objects.append(output)
    if units:
        write_maps(ctx, units, modules_of(attributes.deps + attributes.private_deps))
    return struct(objects = objects, is_cxx = any([language.endswith("++") for language in commands]), modules = units if has_modules else [])

def _cxx_standard(ctx: Context, usage: TransitiveSet, has_modules: bool) -> str | int | None:
    """The target's, unless a dependency needs a newer one. A target that names an older one than modules need imports none."""
    named, needed = ctx.attrs.cxx_standard or settings().cxx_standard, usage.reduce("cxx_standard")
    if (has_modules or (not named and usage.reduce("has_modules"))) and standard_year(needed) < 2020:
        needed = "c++20"
    if not named:
        return needed if standard_year(needed) > _default_year(ctx.toolchain) else None
    return named if standard_year(named) >= standard_year(needed) else str(named)[:-2] + needed[-2:]

def _default_year(tools: struct) -> int:
    """Of the standard of C++ that a compiler has unless it is told another."""
    major = int(tools.version.split(".")[0])
    if tools.family == "gcc":
        return 2020 if major >= 16 else 2017 if major >= 11 else 2014
    return 2017 if major >= 16 else 2014

def _command(ctx: Context, language: str, standard: str | int | None, own: cmd_args, is_pic: bool) -> cmd_args:
    tools, is_cxx, is_assembly = ctx.toolchain, language.endswith("++"), language.startswith("assembler")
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
        is_listed: bool = True,
        also: Artifact | None = None) -> None:
    depfile = output.path + ".d" if has_depfile else None
    ctx.actions.run(
        [command, ("-MD", "-MF", depfile) if depfile else None, "-c", source, "-o", output.as_output(), cmd_args(hidden = also.as_output()) if also else None],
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
