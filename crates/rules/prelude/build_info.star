"""Facts about a build, as a source file."""

load("@hone/cc.star", "cc_library")
load("@hone/generate.star", "write_file")
load("@hone/project.star", "settings")

def _git(*arguments: tuple) -> str | None:
    """`None` outside a repository, or without git."""
    if not find_program("git", required = False):
        return None
    said = probe(["git", arguments], cwd = "//")
    return said.stdout.strip() if said.status == 0 else None

def build_info(
        name: str = "build_info",
        *,
        prefix: str | None = None,
        version: str | None = None,
        commit: str | None = None,
        build_number: int | None = None,
        names: dict[str, str] = {},
        const: bool = True) -> Target:
    """A library of one generated source and its header, `NAME.h`. A new commit recompiles only that source.

    It has the strings `PREFIX_version`, `_commit`, `_compiler`, `_target` and `_mode`, and the integer `_number`.
    Outside git the commit is `"unknown"` and the number 0.

    Args:
        prefix: The default is the name.
        version: The default is the project's.
        commit: The default is git's.
        build_number: The default is the count of commits.
        names: Whole names for any of the six, such as `{"commit": "APP_COMMIT"}`.
        const: `False` for code that declares them itself, as `int` and `const char *`.

    Examples:
        ```python
        project("demo", version = "1.2.0")
        cc_binary("app", srcs = ["hello.c"], deps = [build_info(prefix = "demo")])
        ```
    """
    tools = toolchain()
    values = {
        "version": version or settings().version,
        "commit": commit or _git("rev-parse", "--verify", "HEAD") or "unknown",
        "number": build_number if build_number != None else int(_git("rev-list", "--count", "HEAD") or "0"),
        "compiler": "{} {}".format("zig clang" if tools.family == "zig" else tools.family, tools.version),
        "target": tools.target.triple,
        "mode": tools.mode,
    }
    for field in names:
        if field not in values:
            fail("`names` has '{}', which is none of {}".format(field, ", ".join(values)))
    declarations, definitions = [], []
    for field, value in values.items():
        symbol = names.get(field, "{}_{}".format(prefix or name.replace("-", "_"), field))
        if not symbol.replace("_", "a").isalnum() or symbol[0].isdigit():
            fail("{} is no name in C; give another `prefix`".format(repr(symbol)))
        declaration = "{}{}{}".format("int " if field == "number" else "const char *", "const " if const else "", symbol)
        declarations.append("extern {};".format(declaration))
        definitions.append("{} = {};".format(declaration, value if field == "number" else c_string(value)))
    for_cxx = ["#ifdef __cplusplus", "{}", "#endif"]
    lines = ["#pragma once"] + [it.format('extern "C" {') for it in for_cxx] + declarations + [it.format("}") for it in for_cxx]
    header = write_file(name + ".h", content = lines, default = False)
    source = write_file(name + ".c", content = declarations + definitions, default = False)

    # As bitcode, its values would be imported into the modules that use them, which would then be generated again.
    return cc_library(name, kind = "object", srcs = [source], public_headers = [header], lto = False)
