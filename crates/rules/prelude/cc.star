"""The rules for libraries, programs and tests."""

load("@hone/cmake_package.star", "library_file")
load("@hone/compile.star", "compile_sources", "generated", "include_flags")
load("@hone/install.star", "pkg_config_file", "requirements")
load("@hone/link.star", "archive", "has_bitcode_to_lower", "installed_in", "link", "shared_library", "system_flags")
load("@hone/modules.star", "MODULE_SUFFIXES")
load("@hone/project.star", "define_flags", "settings")
load("@hone/providers.star", "CcInfo", "InstallInfo", "cc_info")
load("@hone/steps.star", "TEST_ATTRS", "test_info")

def defines_attr(doc: str) -> typing.Any:
    value = attrs.option(attrs.one_of(attrs.string(), attrs.int(), attrs.bool()))
    return attrs.one_of(attrs.dict(attrs.string(), value), attrs.list(attrs.string()), default = {}, doc = doc)

def strings_attr(doc: str) -> typing.Any:
    return attrs.list(attrs.string(), default = [], doc = doc)

def deps_attr(doc: str) -> typing.Any:
    return attrs.list(attrs.dep([CcInfo]), default = [], doc = doc)

def directories_attr(doc: str) -> typing.Any:
    return attrs.list(attrs.directory(), default = [], doc = doc)

def _flags_attr(doc: str) -> typing.Any:
    return attrs.list(attrs.arg(), default = [], doc = doc)

_COMMON = {
    "srcs": attrs.list(attrs.source(allow_directory = True), default = [], doc = "C, C++ and its [modules](build-files.md#c-modules), Objective-C and assembly, and objects. A generated header here can be included by its name; a generated directory is only searched for headers."),
    "deps": deps_attr("Libraries. A library's users get them too."),
    "private_deps": deps_attr("Libraries whose includes, defines and flags its users do not get."),
    "includes": directories_attr("Directories to search for headers."),
    "defines": defines_attr("A string is used as it is, a bool is 1 or 0, and `None` gives no value. See `c_string`."),
    "flags": _flags_attr("For every compile."),
    "cflags": _flags_attr("For compiles of C."),
    "cxxflags": _flags_attr("For compiles of C++."),
    "ldflags": _flags_attr("For its own link, which a static library has not. Name a file with `cmd_args(source_file(path), format = \"-Wl,--version-script={}\")`."),
    "libs": strings_attr("Libraries of the system, as for `-l`."),
    "frameworks": strings_attr("Apple's frameworks. Other targets ignore them."),
    "c_standard": attrs.option(attrs.one_of(attrs.string(), attrs.int()), doc = "In place of the project's."),
    "cxx_standard": attrs.option(attrs.one_of(attrs.string(), attrs.int()), doc = "In place of the project's."),
    "modules": attrs.bool(default = False, doc = "Its sources provide C++ modules, though none has a suffix such as `.cppm`."),
    "pch": attrs.option(attrs.source(), doc = "A header to precompile, and to put before each C++ source, or if there is none before each C source."),
    "lto": attrs.bool(default = True, doc = "`False` compiles its sources to machine code even with `--lto thin`."),
    "lto_backend_flags": strings_attr("For `clang -cc1` in each ThinLTO backend of its link."),
    "output_name": attrs.option(attrs.string(), doc = "What its file is named after, if not the target."),
    "linker_map": attrs.bool(default = False, doc = "Also write `FILE.map`."),
    "separate_debug": attrs.bool(default = False, doc = "Also write its debug info to `FILE.debug`, or `FILE.dSYM`."),
    "stripped_copy": attrs.bool(default = False, doc = "Also write `FILE.stripped`, which is then what is installed."),
}

def _kind(ctx: Context) -> str:
    kind, shared = ctx.attrs.kind, ctx.attrs.shared
    if kind and shared:
        fail("give `kind` or `shared`, not both")
    kind = kind or ("shared" if shared else "static")
    for name in ["linker_map", "separate_debug", "stripped_copy", "lto_backend_flags"]:
        if ctx.attrs.kind in ["static", "object"] and getattr(ctx.attrs, name):
            fail("`{}` is for a link, and a library of the kind \"{}\" has none".format(name, kind))
    return kind

def _library(ctx: Context) -> list[Provider]:
    attributes, name, kind = ctx.attrs, ctx.attrs.output_name or ctx.name, _kind(ctx)
    defines = define_flags(attributes.public_defines)
    flags = [include_flags(attributes.public_includes, attributes.public_headers), defines, attributes.public_flags]
    only_for_users = define_flags(attributes.interface_defines) + attributes.interface_flags
    headers = generated(attributes.public_headers + attributes.public_includes)
    compiled = compile_sources(ctx, flags, headers, is_pic = attributes.pic or kind == "shared")
    system = system_flags(ctx.toolchain, attributes.libs, attributes.frameworks)
    public_link = [[flag] for flag in attributes.public_ldflags]
    every = attributes.deps + attributes.private_deps

    outputs, others, arguments, runtime, install, files, links = [], [], [], [], {}, {}, {}
    cmake_kind, imported, archives, libdir = "INTERFACE", {}, {}, install_directory("libdir")
    is_shared = kind == "shared" and bool(compiled.objects or every)
    if is_shared:
        made = shared_library(ctx, name, compiled, system + public_link)
        outputs, others, arguments, runtime = [made.file], made.others, made.link, made.runtime
        install, files, links = made.install, dict(made.development_files), made.development_links
        cmake_kind, imported = "SHARED", made.imported
    elif kind == "object":
        outputs, arguments = compiled.objects, compiled.objects
    elif compiled.objects:
        outputs = [archive(ctx, name, compiled.objects)]

        # Its objects themselves are what every linker takes whole.
        arguments = compiled.objects if attributes.whole_archive else outputs
    if compiled.objects and not is_shared:
        # A static library that uses an object library cannot be installed without it.
        file = "lib{}.a".format(name)
        if kind == "object" or has_bitcode_to_lower(ctx.toolchain):
            archives = {libdir + "/" + file: compiled.objects}
        else:
            files = {libdir + "/" + file: outputs[0]}
        cmake_kind = "WHOLE" if attributes.whole_archive and ctx.toolchain.target.os != "macos" else "STATIC"
        imported = {"LOCATION": ("libdir", file)}

    own = struct(requires = [], cflags = [[flag] for flag in defines] + [attributes.public_flags, only_for_users], libs = public_link)
    module, (public, private) = attributes.pkg_config_name or ctx.name, requirements(ctx, own, system, compiled.is_cxx)
    files["{}/pkgconfig/{}.pc".format(libdir, module)] = pkg_config_file(ctx, module, name, public, private, bool(imported), is_shared)
    files.update({installed_in("includedir", _header_name(ctx, file)): file for file in attributes.public_headers})
    interfaces = [_header_name(ctx, file) for file in attributes.public_headers if file.extension in MODULE_SUFFIXES]
    names_headers = any([file.is_source and file.extension not in MODULE_SUFFIXES for file in attributes.public_headers])
    return [
        DefaultInfo(default_outputs = outputs, other_outputs = others + headers),
        cc_info(
            ctx,
            flags = flags + only_for_users,
            modules = compiled.modules,
            headers = headers,
            link = arguments + public_link + ([] if is_shared else system),
            runtime = runtime,
            deps = attributes.deps,
            private_deps = attributes.private_deps,
            is_cxx = compiled.is_cxx,
            kind = "shared" if is_shared else "objects" if kind == "object" or attributes.whole_archive else "static",
            pkg_config = struct(requires = [module], cflags = [], libs = []),
        ),
        InstallInfo(
            development_files = files,
            archives = archives,
            development_links = links,
            header_directories = [] if names_headers else attributes.public_includes,
            cmake_files = {module: library_file(ctx, module, cmake_kind, imported, public, private, interfaces, _module_flags(ctx, private) if interfaces else [])},
            deps = attributes.deps,
            private_deps = [] if is_shared else attributes.private_deps,
            runtime_deps = every,
            **install
        ),
    ]

def _module_flags(ctx: Context, private: struct) -> list[list[str]]:
    """Its users compile its modules again, and with other defines would get other types."""
    project, attributes = settings(), ctx.attrs
    flags = project.flags + project.cxxflags + define_flags(attributes.defines) + attributes.flags + attributes.cxxflags + ctx.toolchain.cxxflags
    flags += [it for it in ctx.toolchain.mode_flags if it.startswith("-D")]
    return [[it] for it in flags if type(it) == "string" and len(it) > 2 and it.startswith(("-D", "-U"))] + private.cflags

def _header_name(ctx: Context, header: Artifact) -> str:
    """As its users include it."""
    for directory in ctx.attrs.public_includes:
        if header.path.startswith(directory.path + "/"):
            return header.path.removeprefix(directory.path + "/")
    return header.basename if header.is_source else header.short_path

cc_library = rule(
    impl = _library,
    doc = """A library, in `lib/`. One with no sources is only headers and flags.

    Its users get all that is public, and link what it needs. A shared one holds its static dependencies.

    ```python
    core = cc_library(
        "core",
        srcs = glob(["src/*.c"]),
        public_includes = ["include"],
        defines = {"INTERVAL_MS": 6000},
        shared = True,
        version = "1.2.3",
        libs = ["m"],
    )
    cc_binary("app", srcs = ["main.c"], deps = [core])
    ```
    """,
    attrs = _COMMON | {
        "shared": attrs.bool(default = False, doc = "Short for `kind = \"shared\"`."),
        "kind": attrs.option(attrs.enum(["static", "shared", "object"]), doc = "The default is static. The objects of an object library go straight into its users' links."),
        "version": attrs.option(attrs.string(), doc = "Of a shared library's file, such as `\"1.2.3\"`; also of its `.pc` file, in place of the project's."),
        "soversion": attrs.option(attrs.one_of(attrs.string(), attrs.int()), doc = "Of its soname. The default is the first number of `version`."),
        "pkg_config_name": attrs.option(attrs.string(), doc = "Of its `.pc` file, if not the target's."),
        "whole_archive": attrs.bool(default = False, doc = "Link all of a static library, not only what is referred to."),
        "pic": attrs.bool(default = True, doc = "`False` is a little faster, for a static library that no shared one uses."),
        "public_includes": directories_attr("As `includes`, for it and its users. Their headers are installed, unless `public_headers` names sources."),
        "public_headers": attrs.list(attrs.source(), default = [], doc = "The headers to install, and the sources of the modules that an installed copy offers. Its users can include a generated one by its name."),
        "public_defines": defines_attr("For it and its users."),
        "public_flags": strings_attr("For its compiles and its users'."),
        "interface_defines": defines_attr("For its users alone."),
        "interface_flags": strings_attr("For its users' compiles alone."),
        "public_ldflags": strings_attr("For its link and its users'."),
    },
)

def _program(ctx: Context) -> struct:
    tools = ctx.toolchain
    name = (ctx.attrs.output_name or ctx.name) + (".exe" if tools.target.os == "windows" else "")
    output = ctx.actions.declare_output("//{}bin/{}".format(ctx.root, name))
    compiled = compile_sources(ctx, [], [], is_pic = False)
    every = ctx.attrs.deps + ctx.attrs.private_deps
    if not compiled.objects and not every:
        fail("the program '{}' has no sources; does a `glob` match nothing?".format(ctx.name))
    linked = link(ctx, output, compiled, [], system_flags(tools, ctx.attrs.libs, ctx.attrs.frameworks))
    run = RunInfo(args = cmd_args(tools.emulator, output, hidden = linked.runtime), obstacle = tools.obstacle)
    return struct(run = run, providers = [
        DefaultInfo(default_output = output, other_outputs = linked.others),
        InstallInfo(files = {installed_in("bindir", output.basename): linked.install}, loads_libraries = linked.loads_libraries, runtime_deps = every),
        run,
    ])

def _binary(ctx: Context) -> list[Provider]:
    return _program(ctx).providers

def _test(ctx: Context) -> list[Provider]:
    program = _program(ctx)
    return program.providers + [test_info(ctx, [program.run, ctx.attrs.args], program.run.obstacle)]

cc_binary = rule(
    impl = _binary,
    doc = """A program, in `bin/`.

    ```python
    cc_binary("app", srcs = ["hello.c"], stripped_copy = True, separate_debug = True, linker_map = True)
    ```
    """,
    attrs = _COMMON,
)

cc_test = rule(
    impl = _test,
    doc = """A program that `hone test` runs. It passes with the status 0, and is skipped with 77.

    ```python
    cc_test("hello_test", srcs = ["hello.c"], args = ["--quick"], timeout = 10, labels = ["unit"])
    ```
    """,
    attrs = _COMMON | {"args": attrs.list(attrs.any(), default = [], doc = "Its arguments: anything that `cmd_args` takes.")} | TEST_ATTRS,
)
