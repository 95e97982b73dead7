"""The targets of a subproject that CMake or Meson describes. Their actions are the generator's own."""

load("@hone/cmake_package.star", "INCLUDE_FLAG", "LIBRARY_PATH")
load("@hone/link.star", "cxx_runtime", "installed_in")
load("@hone/providers.star", "InstallInfo", "cc_info", "standard_year")

# What is installed of it goes in the project's own folders, so that it never replaces the system's copy.
def _folder(ctx: Context) -> str:
    return ctx.root.split("/")[-2]

def _place(ctx: Context, library: struct) -> str:
    return installed_in("pkglibdir", library.file.basename if library.is_shared else _folder(ctx) + "/" + library.name)

def _for_users(variable: str, directory: str, place: str) -> str:
    """A place in the project's own folder of a directory, as the files for an installation's users spell it."""
    return variable + place.removeprefix(install_directory(directory))

def _file(ctx: Context) -> list[Provider]:
    library = describe_vendored(ctx.name, is_file = True)
    if not library.is_shared:
        # The project's own archive may hold bitcode, or only name its objects.
        place = _place(ctx, library)
        install = InstallInfo(archives = {place: library.members}) if library.members else InstallInfo(development_files = {place: library.file})
    else:
        name = library.file.basename
        links = {installed_in("pkglibdir", library.soname): name} if library.soname not in [None, name] else {}
        install = InstallInfo(files = {_place(ctx, library): library.file}, links = links)
    return [DefaultInfo(default_output = library.file), install]

def _library(ctx: Context) -> list[Provider]:
    target = describe_vendored(ctx.name)
    usage, link, libs = target.usage, [], []
    objects = [word for word in usage.link if isinstance(word, Artifact)]
    has_shared = any([type(word) == "struct" and word.is_shared for word in usage.link])
    headers = installed_in("pkgincludedir", _folder(ctx)) + "/"
    archives, placed = {}, usage.generated_headers | {place: source_file(it) for place, it in usage.header_directories.items()}
    if objects:
        place = installed_in("pkglibdir", "{}/{}.objects.a".format(_folder(ctx), ctx.name))
        archives[place] = objects
        libs.append(_for_users(LIBRARY_PATH, "libdir", place))
    for word in usage.link:
        link.append(word.file if type(word) == "struct" else word)
        if type(word) == "struct":
            libs.append(_for_users(LIBRARY_PATH, "libdir", _place(ctx, word)))
        elif type(word) == "list" and not (word[0].startswith(("-Wl,-rpath", "-L")) and ctx.root in word[0]):
            libs += word

    places = [usage.searched.get(group[-1].removeprefix("-I")) for group in usage.flags]
    cflags = [[_for_users(INCLUDE_FLAG, "includedir", headers + place)] if place else group for group, place in zip(usage.flags, places)]
    for_cmake = [("C", it) for it in usage.c_flags] + [("CXX", it) for it in usage.cxx_flags]
    year = standard_year(usage.cxx_standard)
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
            pkg_config = struct(
                requires = [],
                cflags = cflags,
                libs = [libs] + (cxx_runtime(ctx.toolchain) if usage.is_cxx else []),
                for_cmake = for_cmake + ([("feature", "cxx_std_{}".format(year % 100))] if year >= 2011 else []),
            ),
        ),
        InstallInfo(
            archives = archives,
            placed_headers = {headers + place: it for place, it in placed.items()},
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
