"""Settings that hold for all of a project's targets."""

Defines = dict[str, str | int | bool | None] | list[str]

_DEFAULTS = {
    "c_standard": None,
    "cflags": [],
    "cxx_standard": None,
    "cxxflags": [],
    "description": "",
    "flags": [],
    "ldflags": [],
    "macos_deployment_target": None,
    "name": None,
    "version": "",
}

def settings() -> struct:
    """The project's settings, with defaults for those that it has not given."""
    given = project_settings()
    return struct(**{name: getattr(given, name, default) for name, default in _DEFAULTS.items()})

# The names of defines that only switch something on.
_SWITCH_PREFIXES = ("_", "NDEBUG", "NO", "HAVE_", "USE_", "WITH_", "ENABLE_", "DISABLE_", "WIN32")

def define_flags(defines: Defines) -> list[str]:
    """The `-D` flags for a `defines` argument."""
    if type(defines) == "dict":
        defines = [name if value == None else "{}={}".format(name, define_value(value)) for name, value in defines.items() if value != None or _is_bare(name)]
    for define in defines:
        if not define or "\n" in define:
            fail("the define {} must be one line; for text, use `c_string`".format(repr(define)))
    return ["-D" + define for define in defines]

def _is_bare(name: str) -> bool:
    """Whether `None` asks for a define with no value. That would give a missing type the size 1."""
    if name.startswith(_SWITCH_PREFIXES) and "SIZE" not in name.upper():
        return True
    missing = missing_types()
    if missing and "SIZEOF" not in name.upper():
        fail("the define {0} is None, which may be the size of the missing type {1}\nhint: write True to define {0}, or `size_of(…) or 0`".format(name, missing[-1]))
    return not missing

def define_value(value: str | int | bool) -> str:
    """C has no `True`."""
    return str(int(value) if type(value) == "bool" else value)

def project(
        name: str,
        *,
        version: str = "",
        description: str = "",
        c_standard: str | int | None = None,
        cxx_standard: str | int | None = None,
        macos_deployment_target: str | None = None,
        defines: Defines = {},
        flags: list[str] = [],
        cflags: list[str] = [],
        cxxflags: list[str] = [],
        ldflags: list[str] = []) -> None:
    """Names the project, and sets what holds for all its targets. It comes before them.

    A standard is what follows `-std=`, such as `"c17"` or `"gnu++20"`, or a number for the ISO one.
    The defines and flags are those of `project_flags`.

    Examples:
        ```python
        project("demo", version = read_file("VERSION").strip(), c_standard = "c17", flags = ["-Wall"])
        cc_binary("app", srcs = ["hello.c"])
        ```
    """
    if settings().name != None:
        fail("this project is called '{}' already\nhint: a vendored one is entered with `subproject`".format(settings().name))
    project_settings(
        name = name,
        version = version,
        description = description,
        c_standard = c_standard,
        cxx_standard = cxx_standard,
        macos_deployment_target = macos_deployment_target,
    )
    project_flags(defines = defines, flags = flags, cflags = cflags, cxxflags = cxxflags, ldflags = ldflags)

def project_flags(
        *,
        defines: Defines = {},
        flags: list[str] = [],
        cflags: list[str] = [],
        cxxflags: list[str] = [],
        ldflags: list[str] = []) -> None:
    """Adds defines and flags for all of the project's targets and checks that follow.

    `flags` are for every compile, `cflags` for C, `cxxflags` for C++, and `ldflags` for links.

    Examples:
        ```python
        project_flags(flags = [flag for flag in ["-Wshadow", "-Wlogical-op"] if has_flag(flag)])
        ```
    """
    old = settings()
    project_settings(
        flags = old.flags + define_flags(defines) + flags,
        cflags = old.cflags + cflags,
        cxxflags = old.cxxflags + cxxflags,
        ldflags = old.ldflags + ldflags,
    )
