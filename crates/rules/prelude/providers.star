"""What C and C++ libraries tell their users."""

def _flags(usage: struct) -> list:
    return usage.flags

def _c_flags(usage: struct) -> list:
    return usage.c_flags

def _cxx_flags(usage: struct) -> list:
    return usage.cxx_flags

def standard_year(standard: str | int | None) -> int:
    """Of a standard of C++, such as `gnu++2a`. Zero for none."""
    end = str(standard)[-2:]
    end = {"0x": "11", "1y": "14", "1z": "17", "2a": "20", "2b": "23", "2c": "26"}.get(end, end)
    return 0 if not end.isdigit() else 1998 if end == "98" else 2000 + int(end, 10)

def _newest_standard(children: list, usage: struct | None) -> str | None:
    named = [it for it in children + [usage.cxx_standard if usage else None] if it]
    return max(named, key = standard_year) if named else None

def _any_modules(children: list[bool], usage: struct | None) -> bool:
    return any(children) or (usage != None and usage.has_modules)

def _headers(usage: struct) -> cmd_args:
    return cmd_args(hidden = usage.headers)

def _arguments(link: struct) -> list:
    return link.arguments

def _runtime(link: struct) -> cmd_args:
    return cmd_args(hidden = link.runtime)

def _any_cxx(children: list[bool], link: struct | None) -> bool:
    return any(children) or (link != None and link.is_cxx)

def _any_runtime(children: list[bool], link: struct | None) -> bool:
    return any(children) or (link != None and bool(link.runtime))

_Usage = transitive_set(
    args_projections = {"flags": _flags, "c_flags": _c_flags, "cxx_flags": _cxx_flags, "headers": _headers},
    reductions = {"cxx_standard": _newest_standard, "has_modules": _any_modules},
)
_Link = transitive_set(args_projections = {"arguments": _arguments, "runtime": _runtime}, reductions = {"is_cxx": _any_cxx, "has_runtime": _any_runtime})

CcInfo = provider(
    doc = "Makes a target something that `deps` takes. `cc_info` makes one.",
    fields = {
        "usage": provider_field(TransitiveSet, doc = "For its users' compiles. Its projections are `flags`, `c_flags`, `cxx_flags`, and `headers` for `after`; its reductions are `cxx_standard` and `has_modules`."),
        "link": provider_field(TransitiveSet, doc = "For their links. Its projections are `arguments`, in topological order, and `runtime`; its reductions are `is_cxx` and `has_runtime`."),
        "link_again": provider_field(TransitiveSet, doc = "The part of `link` for those who link a shared library that holds this one."),
        "pkg_config": provider_field(struct, doc = "The `requires`, `cflags` and `libs` that stand for it in a `.pc` file and a CMake package."),
        "modules": provider_field(list, default = [], doc = "The sources of C++ modules that it has, and that all its dependencies have."),
    },
)

InstallInfo = provider(
    doc = "What `install` does with a target. Each dict is keyed by a path under the prefix.",
    fields = {
        "files": provider_field(dict[str, Artifact], default = {}, doc = "What is needed to run it."),
        "links": provider_field(dict[str, str], default = {}, doc = "Symbolic links, and their targets."),
        "loads_libraries": provider_field(Artifact | None, default = None, doc = "The output of a link that needs a run path to the prefix's `lib`."),
        "development_files": provider_field(dict[str, Artifact], default = {}, doc = "What is needed only to build against it."),
        "archives": provider_field(dict[str, list[Artifact]], default = {}, doc = "The same for static libraries, which are made of these objects as machine code."),
        "development_links": provider_field(dict[str, str], default = {}, doc = "The same for links."),
        "header_directories": provider_field(list[Artifact], default = [], doc = "Directories whose headers go to `include`."),
        "placed_headers": provider_field(dict[str, Artifact], default = {}, doc = "Headers, and directories of them, that are left out if only `private_deps` lead to the target."),
        "cmake_files": provider_field(dict[str, Artifact], default = {}, doc = "Parts of the project's CMake package, by the name of the module of pkg-config that each stands for."),
        "deps": provider_field(list[Target], default = [], doc = "Targets that are installed with it."),
        "private_deps": provider_field(list[Target], default = [], doc = "The same, for those that its users only link."),
        "runtime_deps": provider_field(list[Target], default = [], doc = "Targets of which only what is needed to run is installed."),
    },
)

def cc_info(
        ctx: Context,
        *,
        flags: list = [],
        c_flags: list = [],
        cxx_flags: list = [],
        cxx_standard: str | None = None,
        modules: list = [],
        headers: list[Artifact] = [],
        link: list = [],
        runtime: list[Artifact] = [],
        deps: list[Target] = [],
        private_deps: list[Target] = [],
        is_cxx: bool = False,
        kind: str = "static",
        pkg_config: struct | None = None) -> CcInfo:
    """The `CcInfo` of a library, for a rule that makes one in a way of its own.

    Args:
        flags: For its users' compiles.
        c_flags: For those of C alone.
        cxx_flags: For those of C++ alone.
        cxx_standard: The oldest that they may use, such as `"c++17"`.
        modules: Its own part of `modules` in `CcInfo`.
        headers: Generated files that their compiles may read.
        link: What their links are given.
        runtime: Files that their programs load.
        is_cxx: Their links need the C++ runtime.
        kind: `"static"`; `"objects"`, which must not be linked twice; or `"shared"`, which holds its dependencies.
        pkg_config: As in `CcInfo`. The default is that of its `deps`.
    """
    public, every = [dep[CcInfo] for dep in deps], [dep[CcInfo] for dep in deps + private_deps]

    def linking(arguments: list, children: list[TransitiveSet], files: list = runtime) -> TransitiveSet:
        own = struct(arguments = arguments, runtime = files, is_cxx = is_cxx and kind != "shared")
        return ctx.actions.tset(_Link, value = own, children = children)

    if kind == "shared":
        # The linker and the loader need the libraries that it is itself linked with.
        needed = ctx.actions.tset(_Link, children = [info.link for info in every]).project_as_args("runtime")
        whole = linking(link + [needed], [info.link_again for info in public], runtime + [needed])
        again = whole
    else:
        whole = linking(link, [info.link for info in every])
        again = linking([] if kind == "objects" else link, [info.link_again for info in every])
    usage = struct(flags = flags, c_flags = c_flags, cxx_flags = cxx_flags, cxx_standard = cxx_standard, has_modules = bool(modules), headers = headers)
    return CcInfo(
        modules = modules + modules_of(deps + private_deps),
        usage = ctx.actions.tset(_Usage, value = usage, children = [info.usage for info in public]),
        link = whole,
        link_again = again,
        pkg_config = pkg_config or merge_pkg_config([info.pkg_config for info in every]),
    )

def merge_pkg_config(parts: list[struct]) -> struct:
    """Each of `libs` is a list, so that a pair stays whole. A library follows all its users.

    `for_cmake` has what only a CMake package can say: each a flag's language or `"feature"`, and a word.
    """
    libs = {tuple(group): None for part in reversed(parts) for group in reversed(part.libs)}
    return struct(
        requires = list({name: None for part in parts for name in part.requires}),
        cflags = list({tuple(group): None for part in parts for group in part.cflags}),
        libs = reversed(list(libs)),
        for_cmake = list({it: None for part in parts for it in getattr(part, "for_cmake", [])}),
    )

def usage_of(ctx: Context, deps: list[Target], headers: list[Artifact]) -> TransitiveSet:
    """With a target's own generated headers, so that each of its compiles names one set."""
    own = struct(flags = [], c_flags = [], cxx_flags = [], cxx_standard = None, has_modules = False, headers = headers)
    return ctx.actions.tset(_Usage, value = own, children = [dep[CcInfo].usage for dep in deps])

def modules_of(deps: list[Target]) -> list:
    return list({unit.scan: unit for dep in deps for unit in dep[CcInfo].modules}.values())

def link_of(ctx: Context, deps: list[Target]) -> TransitiveSet:
    return ctx.actions.tset(_Link, children = [dep[CcInfo].link for dep in deps])
