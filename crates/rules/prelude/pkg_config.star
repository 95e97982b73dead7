"""Libraries that pkg-config knows."""

load("@hone/prebuilt.star", "system_providers")

_VARIABLES = ["PKG_CONFIG_PATH", "PKG_CONFIG_LIBDIR", "PKG_CONFIG_ALLOW_SYSTEM_CFLAGS", "PKG_CONFIG_ALLOW_SYSTEM_LIBS", "PKG_CONFIG_DISABLE_UNINSTALLED"]

# They belong to the C library, which is not linked statically for one dependency's sake.
_ALWAYS_SHARED = ["c", "m", "dl", "rt", "pthread", "util", "resolv", "gcc_s", "stdc++", "c++", "atomic"]

def _variable(tools: struct, name: str) -> str | None:
    return getenv(name + ("_FOR_BUILD" if tools.root else ""))

def _searcher(tools: struct, search_path: list[str]) -> struct | None:
    """How to run pkg-config for the toolchain's target. It must never answer a cross build with the host's libraries."""
    named = _variable(tools, "PKG_CONFIG")
    own = find_program(tools.target.gnu_triple + "-pkg-config", required = False) if tools.is_cross and not named else None
    program = split_flags(named) if named else [own or find_program(["pkg-config", "pkgconf"], required = False)]
    if not program or not program[0]:
        return None
    sysroot = _variable(tools, "PKG_CONFIG_SYSROOT_DIR") or ""
    variables = {name: _variable(tools, name) for name in _VARIABLES}
    variables["PKG_CONFIG_PATH"] = ":".join(search_path + [it for it in [variables["PKG_CONFIG_PATH"]] if it])
    if tools.is_cross and not (own or named) and variables["PKG_CONFIG_LIBDIR"] == None:
        folders = ["lib/" + tools.target.gnu_triple] + (["lib", "share"] if sysroot.strip("/") else [tools.target.gnu_triple + "/lib"])
        variables["PKG_CONFIG_LIBDIR"] = ":".join(["{}/usr/{}/pkgconfig".format(sysroot.rstrip("/"), it) for it in folders])
    if sysroot.strip("/"):
        variables |= {"PKG_CONFIG_ALLOW_SYSTEM_CFLAGS": "1", "PKG_CONFIG_ALLOW_SYSTEM_LIBS": "1"}
    unset = [["-u", name] for name in _VARIABLES + ["PKG_CONFIG_SYSROOT_DIR"] if variables.get(name) == None]
    given = ["{}={}".format(name, value) for name, value in variables.items() if value != None]
    return struct(command = ["env", unset, given, program], sysroot = sysroot)

def _requirement(text: str, version: str | None) -> struct:
    """From `"zlib"` or `"zlib >= 1.2, < 2"`."""
    ends = [index for index, c in enumerate(text.strip().elems()) if c in " <>=!"]
    name = text.strip()[:ends[0]] if ends else text.strip()
    bounds = [it for it in [text.strip()[len(name):].strip(), version] if it]
    if not name or name.startswith("-"):
        fail("{} is no name of a pkg-config module".format(repr(text)))
    if bounds:
        # A wrong range is an error even where the module is missing.
        version_matches("0", ", ".join(bounds))
    return struct(name = name, range = ", ".join(bounds))

def _look_up(searcher: struct | None, modules: list[struct], static: bool) -> struct:
    """Gives the `versions` of the modules, and the `faults` of all that cannot be had."""
    if not searcher:
        return struct(versions = {}, faults = ["pkg-config itself is not installed"])
    versions, faults = {}, []
    for module in modules:
        said = probe([searcher.command, "--modversion", module.name], all_variables = True)
        version = said.stdout.strip()
        if said.status == 0:
            said = probe([searcher.command, "--static" if static else None, "--print-errors", "--cflags", "--libs", module.name], all_variables = True)
        if said.status != 0:
            # Its last line names what is missing, which may be a module that this one requires.
            detail = [line.strip() for line in said.stderr.splitlines() if "required by" in line or "requires" in line]
            detail = [line for line in detail if "virtual:world" not in line]
            faults.append("{} {}".format(module.name, "cannot be used: " + detail[-1] if detail else "was not found"))
        elif module.range and not version_matches(version, module.range):
            faults.append("{} is {}, but must be {}".format(module.name, version, module.range))
        versions[module.name] = version
    return struct(versions = versions, faults = faults)

def _complain(faults: list[str]) -> None:
    fail("pkg-config cannot supply:\n  {}\nhint: install the development packages for {}, or add a directory to PKG_CONFIG_PATH".format(
        "\n  ".join(faults),
        toolchain().target.triple,
    ))

def _archive(flag: str, directories: list[str]) -> str:
    """The static library that a `-l` stands for."""
    if not flag.startswith("-l") or flag.startswith("-l:") or flag[2:] in _ALWAYS_SHARED or toolchain().target.os == "windows":
        return flag
    name, tools = "lib{}.a".format(flag[2:]), toolchain()
    for directory in directories:
        if exists(directory + "/" + name):
            return directory + "/" + name
    found = probe([tools.cc, tools.flags, "-print-file-name=" + name], rerun_with = tools.program, all_variables = True).stdout.strip()
    if not found.startswith("/"):
        fail("`static = True` needs {}, which is not installed".format(name))
    return found

PkgConfigInfo = provider(
    doc = "What `pkg_config` has found.",
    fields = {
        "versions": provider_field(dict[str, str], doc = "Of each module."),
        "variables": provider_field(dict[str, str], doc = "Those of the first module that were asked for."),
    },
)

def _found(ctx: Context) -> list[Provider]:
    attributes, searcher = ctx.attrs, _searcher(ctx.toolchain, ctx.attrs.search_path)
    found = _look_up(searcher, attributes.modules, attributes.static)
    if found.faults:
        _complain(found.faults)
    names = [module.name for module in attributes.modules]

    def ask(*arguments: tuple) -> str:
        return probe([searcher.command, "--static" if attributes.static else None, arguments], all_variables = True).stdout

    # One call for each module, since pkgconf merges the flags of several in ways that break pairs and order.
    flags = [split_flags(ask("--cflags", name), sysroot = searcher.sysroot) for name in names]
    link = [flag for name in names for flag in split_flags(ask("--libs", name), sysroot = searcher.sysroot)]
    directories = list({flag[2:]: None for flag in link if flag.startswith("-L/")})
    if attributes.static:
        link, directories = [_archive(flag, directories) for flag in link], []
    exact = [[module.name] + module.range.replace(" ", "").split(",") for module in attributes.modules]
    requires = [_requires(it[0], bound) for it in exact for bound in it[1:]]
    info = PkgConfigInfo(versions = found.versions, variables = {it: ask("--variable=" + it, names[0]).strip() for it in attributes.variables})
    directories = [it for it in directories if not searcher.sysroot.strip("/")]
    return system_providers(ctx, flags, link, directories, struct(requires = requires, cflags = [], libs = [])) + [info]

def _requires(name: str, bound: str) -> str:
    """As a `.pc` file has it."""
    version = bound.lstrip("<>=!")
    operator = {"": ">=", "==": "="}.get(bound.removesuffix(version), bound.removesuffix(version))
    return "{} {} {}".format(name, operator, version) if version else name

_pkg_config = rule(
    impl = _found,
    attrs = {"modules": attrs.any(), "static": attrs.any(), "search_path": attrs.any(), "variables": attrs.any()},
)

def pkg_config(
        modules: str | list[str],
        *,
        version: str | None = None,
        static: bool = False,
        search_path: str | list[str] = [],
        required: bool = True,
        variables: list[str] = [],
        host: bool = False) -> Target | None:
    """A target for one module of pkg-config, or for a list of them. All that are missing are reported together.

    It heeds `PKG_CONFIG`, `PKG_CONFIG_PATH`, `PKG_CONFIG_LIBDIR` and `PKG_CONFIG_SYSROOT_DIR`. A cross build
    does not see the host's modules.

    Args:
        modules: Each is a name, which a range may follow: `"zlib >= 1.2, < 2"`.
        version: A range for all of them, as `version_matches` takes it.
        static: Link their archives, and those of all that they need.
        search_path: Directories of `.pc` files, to search first.
        required: If not, the result is `None` when any is missing.
        variables: Those to give in `PkgConfigInfo`.
        host: In a cross build, find them for this machine, for a target with `host = True`.

    Examples:
        ```python
        zlib = pkg_config("zlib", version = ">=1.2")
        magic = pkg_config(["libmagic-x >= 5", "libmagic-y"], required = False)
        cc_binary("app", srcs = ["hello.c"], deps = [zlib] + ([magic] if magic else []), defines = {"HAVE_MAGIC": magic != None})
        ```
    """
    wanted = [_requirement(text, version) for text in ([modules] if type(modules) == "string" else modules)]
    if not wanted:
        fail("pkg_config needs a module")
    search_path = [absolute_path(it) for it in ([search_path] if type(search_path) == "string" else search_path)]
    if not required and _look_up(_searcher(toolchain(host = host), search_path), wanted, static).faults:
        return None

    # A module may be asked for any number of times, so each call has a name of its own.
    count = getattr(project_settings(), "pkg_config_calls", 0) + 1
    project_settings(pkg_config_calls = count)
    name = "pkg-config-{}-{}".format(count, wanted[0].name.split("/")[-1].replace(":", "_"))
    return _pkg_config(name, modules = wanted, static = static, search_path = search_path, variables = variables, host = host, default = False)
