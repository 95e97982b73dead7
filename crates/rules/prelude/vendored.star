"""The targets of a subproject that CMake or Meson describes. Their actions are the generator's own."""

load("@hone/cmake_package.star", "INCLUDE_FLAG")
load("@hone/link.star", "installed_archive", "installed_in")
load("@hone/providers.star", "InstallInfo", "cc_info")

def _file(ctx: Context) -> list[Provider]:
    library = describe_vendored(ctx.name, is_file = True)
    if not library.is_shared:
        # The project's own archive may only name its objects.
        file = installed_archive(ctx, ctx.name, library.members) if library.members else library.file
        install = InstallInfo(development_files = {installed_in("libdir", ctx.name): file})
    else:
        name = library.file.basename
        links = {installed_in("libdir", library.soname): name} if library.soname not in [None, name] else {}
        install = InstallInfo(files = {installed_in("libdir", name): library.file}, links = links)
    return [DefaultInfo(default_output = library.file), install]

def _library(ctx: Context) -> list[Provider]:
    target = describe_vendored(ctx.name)
    usage, link, libs = target.usage, [], []
    objects = [word for word in usage.link if isinstance(word, Artifact)]
    has_shared = any([type(word) == "struct" and word.is_shared for word in usage.link])

    # Its headers get a folder of their own, so that they never replace those of the system's copy.
    folder = ctx.root.split("/")[-2]
    files = {installed_in("includedir", folder + "/" + name): file for name, file in usage.generated_headers.items()}
    if objects:
        name = "lib{}-{}.a".format(folder, ctx.name)
        files[installed_in("libdir", name)] = installed_archive(ctx, name, objects)
        libs.append(["-l:" + name])
    for word in usage.link:
        link.append(word.file if type(word) == "struct" else word)
        if type(word) == "struct":
            libs.append(["-l:" + (word.file.basename if word.is_shared else word.name)])
        elif type(word) == "list" and not (word[0].startswith(("-Wl,-rpath", "-L")) and ctx.root in word[0]):
            libs.append(word)
    is_search = lambda group: group[0].startswith("-I") or group[0] in ["-isystem", "-iquote", "-idirafter"]
    is_own = lambda directory: directory in usage.source_includes or directory.startswith(ctx.root)
    cflags = [group for group in usage.flags if not (is_search(group) and is_own(group[-1].removeprefix("-I")))]
    runtime = [["-lc++" if ctx.toolchain.family == "zig" or ctx.toolchain.target.os == "macos" else "-lstdc++"]] if usage.is_cxx else []
    return [
        DefaultInfo(default_outputs = target.files),
        cc_info(
            ctx,
            flags = usage.flags,
            c_flags = usage.c_flags,
            cxx_flags = usage.cxx_flags,
            cxx_standard = usage.cxx_standard,
            headers = usage.before_compile,
            link = [cmd_args(link, hidden = usage.before_link)],
            runtime = usage.before_link if has_shared else [],
            is_cxx = usage.is_cxx,
            kind = "objects" if objects else "static",
            pkg_config = struct(requires = [], cflags = [[INCLUDE_FLAG + "/" + folder]] + cflags, libs = libs + runtime),
        ),
        InstallInfo(
            development_files = files,
            header_directories = [source_file(it) for it in usage.source_includes],
            header_subdirectory = folder,
            deps = ctx.attrs.files,
        ),
    ]

def _program(ctx: Context) -> list[Provider]:
    file, tools = describe_vendored(ctx.name).files[0], ctx.toolchain
    return [
        DefaultInfo(default_output = file),
        RunInfo(args = cmd_args(tools.emulator, file), obstacle = tools.obstacle),
        InstallInfo(files = {installed_in("bindir", file.basename): file}),
    ]

def _other(ctx: Context) -> list[Provider]:
    return [DefaultInfo(default_outputs = describe_vendored(ctx.name).files)]

# `deps` only says what it needs, for `hone targets`: a generator gives all that a user must link.
_ATTRS = {"files": attrs.list(attrs.dep(), default = []), "deps": attrs.any(default = [])}

_vendored_file = rule(impl = _file, attrs = _ATTRS)
_vendored_library = rule(impl = _library, attrs = _ATTRS)
_vendored_program = rule(impl = _program, attrs = _ATTRS)
_vendored_target = rule(impl = _other, attrs = _ATTRS)

def declare_targets(listing: list[struct]) -> struct:
    """What `subproject` returns."""
    rules = {"file": _vendored_file, "library": _vendored_library, "program": _vendored_program, "other": _vendored_target}
    files, targets = {}, {}
    for it in listing:
        # Meson takes any text for a name.
        if it.name and not any([c in it.name for c in ["/", ":"]]):
            needed = {"files": [files[name] for name in it.deps if name in files], "deps": [targets[name] for name in it.deps if name in targets]}
            (files if it.kind == "file" else targets)[it.name] = rules[it.kind](it.name, default = False, **needed)
    fields = {"".join([c if c.isalnum() else "_" for c in name.elems()]): target for name, target in targets.items()}
    return struct(**(fields | {name: it for name, it in targets.items() if name in fields} | {"targets": targets}))
