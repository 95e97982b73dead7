"""Questions to the compiler, and to other programs."""

load("@hone/compile.star", "language_flags", "platform_flags")
load("@hone/project.star", "settings")
load("@hone/providers.star", "CcInfo")

_SCRATCH = "@hone-scratch@"
_SEARCH_PATHS = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "SDKROOT"]
# What GCC says when it lacks the compiler for a language, and ccache when it lacks any.
_NO_COMPILER = ["cannot execute", "error trying to exec", "Could not find compiler"]
_SIZE_MARK = "hone-size="

def _try(code: str, steps: list[str], language: str, flags: list[str], deps: list[Target], host: bool, links: bool = False, wrapper: list[str] = []) -> struct:
    if language not in ["c", "c++"]:
        fail("`language` must be \"c\" or \"c++\", not " + repr(language))
    tools, infos = toolchain(host = host), [dep[CcInfo] for dep in deps]
    libraries = [info.link.project_as_args("arguments", ordering = "topological") for info in infos]

    # A project's -Werror would fail code that only a check would write.
    own = [flag for flag in language_flags(language) if not flag.startswith("-Werror")]
    users = tools.cxxflags if language == "c++" else tools.cflags
    command = [
        wrapper,
        tools.cxx if language == "c++" else tools.cc,
        platform_flags(tools),
        own,
        [info.usage.project_as_args("flags") for info in infos],
        [flag for flag in users if not flag.startswith(("-Werror", "-flto"))],
        [tools.linker_flags, settings().ldflags, tools.ldflags] if links else None,
        ["-x", language, "-"],
        # What follows would otherwise be taken for source too. With nothing to follow, Clang warns of it.
        ["-x", "none", libraries] if links and cmd_args(libraries).words() else None,
        flags,
        steps,
    ]

    # Named here, they count without a trace too.
    variables = {name: getenv(name) for name in _SEARCH_PATHS if getenv(name)}

    # What the compiler says is searched for English words.
    variables["LC_ALL"] = "C"

    # With a cache that goes when it ends, Zig can be traced. To link, it needs the C library that it keeps there.
    is_zig = tools.family == "zig"
    variables |= {name: _SCRATCH for name in ["ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"] if is_zig and not links}
    said = probe(command, stdin = code + "\n", env = variables, all_variables = True, scratch = _SCRATCH, cache = not (is_zig and links), rerun_with = tools.program)
    if said.status in [126, 127] or (said.status != 0 and any([sign in said.stderr for sign in _NO_COMPILER])):
        variable = "CXX" if language == "c++" else "CC"
        fail("a check needs the {} compiler {}, which cannot be run:\n{}\nhint: install it, or name another in {}".format(language.upper(), " ".join(command[1]), said.stderr.rstrip(), variable))
    return said

def _includes(headers: str | list[str]) -> str:
    headers = [headers] if type(headers) == "string" else headers
    for header in headers:
        if not header or ">" in header or "\n" in header:
            fail("{} is no name of a header".format(repr(header)))
    return "".join(["#include <{}>\n".format(header) for header in headers])

def compiles(code: str, *, link: bool = False, language: str = "c", flags: list[str] = [], deps: list[Target] = [], host: bool = False) -> bool:
    """Whether some code compiles, or with `link` also links, for the target. Nothing is run, so checks work in a cross build.

    Every check has the project's standard and flags, then those of `deps`, which must need nothing built, and then
    `flags`. Its `language` is `"c"` or `"c++"`. With `host` it is for this machine, not the target.

    Examples:
        ```python
        has_int128 = compiles("__int128 wide;")
        ```
    """
    return _try(code, ([] if link else ["-c"]) + ["-o", _SCRATCH + "/out"], language, flags, deps, host, link).status == 0

def has_header(header: str, *, headers: str | list[str] = [], language: str = "c", flags: list[str] = [], deps: list[Target] = [], host: bool = False) -> bool:
    """Whether a header can be included, after `headers`.

    Examples:
        ```python
        cc_binary("app", srcs = ["hello.c"], defines = {"HAVE_EPOLL": has_header("sys/epoll.h")})
        ```
    """
    return compiles(_includes(headers) + _includes(header) + "extern int hone_check;", language = language, flags = flags, deps = deps, host = host)

def has_function(name: str, *, headers: str | list[str] = [], libs: list[str] = [], language: str = "c", flags: list[str] = [], deps: list[Target] = [], host: bool = False) -> bool:
    """Whether a function can be linked, with `libs`. With `headers` it must be declared there, or be a macro.

    Examples:
        ```python
        has_cos = has_function("cos", headers = "math.h", libs = ["m"])
        ```
    """
    if not name or not name.replace("_", "a").replace("::", "a").isalnum():
        fail("{} is no name of a function".format(repr(name)))

    # glibc has functions that do nothing but fail, and marks them so.
    stub = "" if "::" in name else "#include <limits.h>\n#if defined __stub_{0} || defined __stub___{0}\n#error\n#endif\n".format(name)
    use = "void (*volatile pointer)(void) = (void (*)(void))&{}; return !pointer;".format(name)
    if headers:
        code = _includes(headers) + stub + "int main(void) {{\n#ifdef {}\nreturn 0;\n#else\n{}\n#endif\n}}".format(name.split("::")[-1], use)
    else:
        code = stub + "#undef {0}\n#ifdef __cplusplus\nextern \"C\"\n#endif\nchar {0}(void);\nint main(void) {{ {1} }}".format(name, use)
    return compiles(code, link = True, language = language, flags = ["-fno-builtin", "-w"] + flags + ["-l" + it for it in libs], deps = deps, host = host)

def has_flag(flag: str, *, link: bool = False, language: str = "c", host: bool = False) -> bool:
    """Whether the compiler, or with `link` the linker, takes a flag without complaint."""

    # GCC takes any -Wno-X in silence.
    flags = ["-Werror", flag] + (["-W" + flag.removeprefix("-Wno-")] if flag.startswith("-Wno-") and toolchain(host = host).family == "gcc" else [])
    steps = ([] if link else ["-c"]) + ["-o", _SCRATCH + "/out"]
    said = _try("int main(void) { return 0; }", steps, language, flags, [], host, link)
    return said.status == 0 and not any([sign in said.stderr for sign in ["is valid for", "unknown -z", "ignored"]])

def size_of(name: str, *, headers: str | list[str] = [], language: str = "c", flags: list[str] = [], deps: list[Target] = [], host: bool = False) -> int | None:
    """The size of a type on the target, or `None` if there is no such type.

    From then on, `None` in `defines` leaves a name with `SIZEOF` undefined, and is an error for any other name.

    Examples:
        ```python
        cc_binary("app", srcs = ["hello.c"], defines = {"SIZEOF_LONG": size_of("long")})
        ```
    """
    digits = ["(char)('0' + sizeof({}) / 1{} % 10)".format(name, "0" * place) for place in range(9, -1, -1)]
    code = _includes("stddef.h") + _includes(headers) + "char hone_check[] = {{{}}};".format(", ".join(["'{}'".format(c) for c in _SIZE_MARK.elems()] + digits))

    # The object spells the size out, so that nothing has to run.
    reader = ["sh", "-c", '"$@" && LC_ALL=C grep -ao "{}[0-9]*" {}/out'.format(_SIZE_MARK, _SCRATCH), "sh"]
    said = _try(code, ["-fno-lto", "-c", "-o", _SCRATCH + "/out"], language, flags, deps, host, wrapper = reader)
    if said.status != 0:
        missing_types(add = name)
        return None
    return int(said.stdout.removeprefix(_SIZE_MARK)[:10], 10)

def command_output(command: str | list, *, env: dict[str, str] = {}, required: bool = True) -> str | None:
    """What a command prints, less the white space around it. It runs in the build file's directory, as a `probe`.

    A string is a line for the shell. Pass it any variable that it needs, with `env` and `getenv`. If the command fails and is not `required`, the result is `None`.

    Examples:
        ```python
        rows = int(command_output("wc -l < table.txt"))
        ```
    """
    said = probe(shell_command(command) if type(command) == "string" else command, env = env, cwd = ".")
    if said.status != 0 and required:
        fail("the command {} failed with the status {}:\n{}".format(repr(command), said.status, said.stderr.rstrip()))
    return said.stdout.strip() if said.status == 0 else None
