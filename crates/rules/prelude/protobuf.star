"""Protocol Buffers, for C++ and C."""

load("@hone/cc.star", "cc_library")
load("@hone/pkg_config.star", "pkg_config")

_LANGUAGES = {
    "c": struct(flag = "--c_out=", suffixes = [".pb-c.c", ".pb-c.h"], runtime = "libprotobuf-c"),
    "c++": struct(flag = "--cpp_out=", suffixes = [".pb.cc", ".pb.h"], runtime = "protobuf"),
}

def _import_name(file: Artifact, roots: list[Artifact]) -> str:
    if not file.is_source:
        return file.short_path
    for root in roots:
        if file.path.startswith(root.path + "/"):
            return file.path.removeprefix(root.path + "/")
    return fail("'{}' is in none of the `import_paths`".format(file.short_path))

def _sources(ctx: Context) -> list[Provider]:
    attributes, language = ctx.attrs, _LANGUAGES[ctx.attrs.language]
    roots = attributes.import_paths or [source_file(".")]
    protoc = attributes.protoc[RunInfo] if isinstance(attributes.protoc, Target) else attributes.protoc
    protoc = protoc or find_program("protoc", required = False) or fail("found no protoc\nhint: on Debian or Ubuntu, `apt-get install protobuf-compiler`")
    if attributes.language == "c" and not find_program("protoc-gen-c", required = False):
        fail("found no protoc-gen-c\nhint: on Debian or Ubuntu, `apt-get install protobuf-c-compiler`")
    made = [file for file in attributes.srcs if not file.is_source]
    paths = [cmd_args(roots, format = "-I{}", ignore_artifacts = True), ["-I" + root for root in {file.root: None for file in made}]]
    outputs = []
    for file in attributes.srcs:
        stem = _import_name(file, roots).removesuffix(".proto")
        own = [ctx.actions.declare_output(stem + suffix) for suffix in language.suffixes]
        depfile = own[0].path + ".d"
        command = cmd_args(protoc, paths, language.flag + ctx.directory, "--dependency_out=" + depfile, attributes.flags, file)
        command.add(hidden = [output.as_output() for output in own])
        ctx.actions.run(command, category = "protoc", identifier = file.short_path, after = [made, [root for root in roots if not root.is_source]], depfile = depfile)
        outputs += own
    return [DefaultInfo(default_outputs = outputs)]

protobuf_sources = rule(
    impl = _sources,
    doc = "The sources and headers that `protoc` makes, for the `srcs` of another target.",
    attrs = {
        "srcs": attrs.list(attrs.source(), doc = "The `.proto` files."),
        "language": attrs.enum(list(_LANGUAGES), default = "c++", doc = "For C it takes protobuf-c's plugin."),
        "import_paths": attrs.list(attrs.directory(), default = [], doc = "Where `import` looks, and what outputs are named from. The default is the build file's directory."),
        "protoc": attrs.option(attrs.one_of(attrs.exec_dep(), attrs.string()), doc = "The default is the one on `PATH`."),
        "flags": attrs.list(attrs.arg(), default = [], doc = "For `protoc`."),
    },
)

def protobuf_library(name: str, *, srcs: list, language: str = "c++", import_paths: list = [], runtime: Target | None = None, protoc: Target | str | None = None, deps: list[Target] = [], **arguments: dict) -> Target:
    """A `cc_library` of `protobuf_sources`, whose users can include its headers. Other arguments are for `cc_library`.

    Args:
        runtime: The library that the code needs. The default is found by `pkg_config`.
        protoc: As for `protobuf_sources`. It must be of the runtime's version.

    Examples:
        ```python
        messages = protobuf_library("messages", srcs = ["proto/point.proto"], import_paths = ["proto"], language = "c")
        cc_binary("app", srcs = ["hello.c"], deps = [messages])
        ```
    """
    sources = protobuf_sources(name, srcs = srcs, language = language, import_paths = import_paths, protoc = protoc, default = False)
    headers = [file for file in sources.outputs if file.extension == ".h"]
    runtime = runtime or pkg_config(_LANGUAGES[language].runtime)
    return cc_library(name, srcs = [sources], public_headers = headers, deps = [runtime] + deps, **arguments)
