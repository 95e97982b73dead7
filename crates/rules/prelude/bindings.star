"""The declarations of a C header, for other languages."""

load("@hone/cc.star", "defines_attr", "deps_attr", "directories_attr", "strings_attr")
load("@hone/compile.star", "generated", "include_flags")
load("@hone/project.star", "define_flags", "settings")
load("@hone/providers.star", "usage_of")

_ATTRS = {
    "header": attrs.source(doc = "The header."),
    "deps": deps_attr("Libraries whose public includes, defines and flags it is read with."),
    "includes": directories_attr("Further directories."),
    "defines": defines_attr("Further defines, besides the project's."),
    "flags": strings_attr("For the program that translates it."),
    "out": attrs.option(attrs.string(), doc = "The name of its file, if not the target's with the language's suffix."),
}

def _reading(ctx: Context) -> struct:
    """The `flags` with which the header is read, and the files that must come before."""
    usage = usage_of(ctx, ctx.attrs.deps, generated(ctx.attrs.includes))
    project = [flag for flag in settings().flags + settings().cflags if flag.startswith(("-D", "-U", "-I"))]
    return struct(
        flags = [project, include_flags(ctx.attrs.includes, []), define_flags(ctx.attrs.defines), usage.project_as_args("flags")],
        headers = usage.project_as_args("headers"),
    )

def _older_libclang(bindgen: str) -> str | None:
    """Before 0.62, as on Debian 12, bindgen takes the newest libclang and then crashes on any after 15."""
    version = probe([bindgen, "--version"]).stdout.split()
    if not version or not version_matches(version[-1], "<0.62"):
        return None
    found = glob(["/usr/lib/llvm-1[345]/lib/libclang.so*"])
    if not found:
        print("warning: bindgen {} fails on some headers without a libclang of at most 15, such as libclang1-14".format(version[-1]))
    return found[-1].rpartition("/")[0] if found else None

def _rust(ctx: Context) -> list[Provider]:
    bindgen = find_program("bindgen", required = False) or fail("found no bindgen\nhint: `cargo install bindgen-cli`, or `apt-get install bindgen`")
    output, reading = ctx.actions.declare_output(ctx.attrs.out or ctx.name + ".rs"), _reading(ctx)
    platform = ["--target=" + ctx.toolchain.target.gnu_triple] if ctx.toolchain.is_cross else []
    variables = {name: getenv(name) for name in ["LIBCLANG_PATH", "CLANG_PATH", "BINDGEN_EXTRA_CLANG_ARGS", "RUSTUP_HOME"] if getenv(name)}
    older = None if "LIBCLANG_PATH" in variables else _older_libclang(bindgen)
    flags = ctx.attrs.flags + (["--no-include-path-detection"] if older else [])
    ctx.actions.run(
        [bindgen, flags, ctx.attrs.header, "-o", output.as_output(), "--", platform, reading.flags],
        category = "bindings",
        after = reading.headers,
        env = variables | ({"LIBCLANG_PATH": older} if older else {}),
    )
    return [DefaultInfo(default_output = output)]

rust_bindings = rule(
    impl = _rust,
    doc = """A Rust module for a header, from `bindgen`.

    ```python
    core = cc_library("core", srcs = glob(["src/*.c"]), public_includes = ["include"], public_defines = {"CORE_WIDE": 1})
    rust_bindings("core_sys", header = "include/core.h", deps = [core])
    ```
    """,
    attrs = _ATTRS,
)

def _preprocessor_flags(flags: list) -> list[str]:
    """Zig refuses the other flags of a compiler, such as `-pthread`."""
    words = cmd_args(flags).words()
    pairs = zip([""] + words, words)
    return [word for before, word in pairs if word.startswith(("-D", "-I", "-isystem", "-F")) or before in ["-D", "-I", "-isystem", "-F"]]

def _zig(ctx: Context) -> list[Provider]:
    zig = find_program(["zig", "python-zig"], required = False) or fail("found no zig\nhint: `pip install ziglang`")
    output, reading = ctx.actions.declare_output(ctx.attrs.out or ctx.name + ".zig"), _reading(ctx)
    platform = ["-target", ctx.toolchain.target.zig_triple] if ctx.toolchain.is_cross else ["-mcpu=baseline"]
    values = {
        "cache": ctx.directory + "/cache",
        "command": [zig, "translate-c", "-lc", platform, ctx.attrs.flags, _preprocessor_flags(reading.flags), ctx.attrs.header],
        "out": output.as_output(),
    }

    # With a cache that goes when it ends, it reads the headers each time, and is traced to.
    line = "rm -rf $cache; ZIG_GLOBAL_CACHE_DIR=$cache ZIG_LOCAL_CACHE_DIR=$cache $command > $out; rm -rf $cache"
    ctx.actions.run(shell_command(line, values), category = "bindings", after = reading.headers)
    return [DefaultInfo(default_output = output)]

zig_bindings = rule(
    impl = _zig,
    doc = """A Zig module for a header, from `zig translate-c`.

    ```python
    zig_bindings("core", header = "include/core.h", defines = {"CORE_WIDE": 1})
    ```
    """,
    attrs = _ATTRS,
)
