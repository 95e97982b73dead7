"""What a recipe's methods are given, and the entries through which hone calls them."""

def conditional(*values: _Any, when: _Any = None) -> list:
    """Values of a variant that exist only under a condition."""
    return [{"value": value, "when": when} for value in values]

# `self`.

_BY_MAKE = ["autotools", "makefile", "generic"]

def _define(name: str, value: _Any) -> str:
    if type(value) == "bool":
        return "-D{}:BOOL={}".format(name, "ON" if value else "OFF")
    return "-D{}:STRING={}".format(name, ";".join(map(str, value)) if _is_sequence(value) else value)

def _compiler(spec: _Any, given: dict) -> struct:
    flags = {language + "_pic_flag": "-fPIC" for language in ["cc", "cxx", "f77", "fc"]}
    flags |= {"cxx{}_flag".format(year): "-std=c++" + year for year in ["98", "11", "14", "17", "20", "23"]}
    flags |= {"c{}_flag".format(year): "-std=c" + year for year in ["99", "11", "17"]}
    fortran = "gfortran" if spec.has_virtual_dependency("fortran") else None
    flags |= {language + "_rpath_arg": "-Wl,-rpath," for language in ["cc", "cxx", "f77", "fc"]}
    return struct(
        name = spec.compiler.name,
        version = spec.compiler.version,
        cc = given["cc"],
        cxx = given["cxx"],
        fc = fortran,
        f77 = fortran,
        fortran = fortran,
        pic_flag = "-fPIC",
        openmp_flag = "-fopenmp",
        standard_flag = lambda language, standard: "-std={}{}".format(language.replace("xx", "++"), standard),
        **flags
    )

def _compiler_variables(spec: _Any, compiler: struct) -> struct:
    """Spack gives a recipe these globals, for the languages that it depends on."""
    names = {"spack_cc": ("c", compiler.cc), "spack_cxx": ("cxx", compiler.cxx)}
    names |= {"spack_fc": ("fortran", compiler.fc), "spack_f77": ("fortran", compiler.fc)}
    return struct(**{name: it[1] for name, it in names.items() if spec.has_virtual_dependency(it[0])})

def has_feature(spec: _Any, feature: str) -> bool:
    """hone builds for a family of processors, which has only what all of them have."""
    families = {"x86_64": [], "x86": [], "aarch64": ["neon"], "ppc64": ["altivec"], "ppc64le": ["altivec", "vsx"]}
    if spec.target not in families:
        fail("hone does not know the features of the target " + spec.target)
    return feature in families[spec.target]

def package_of(spec: _Any) -> struct:
    """The `self` of any package of the build."""
    given = _given(spec)
    compiler = _compiler(spec, given)

    def value_of(variant: str) -> _Any:
        """None if the recipe has the variant only under a condition that does not hold."""
        if variant not in given["values"]:
            fail("{} has no variant '{}'".format(spec.name, variant))
        return spec.variants[variant].value if variant in spec.variants else None

    def define_from_variant(name: str, variant: str | None = None) -> str:
        value = value_of(variant or name.lower())
        return "" if value == None else _define(name, value)

    def switches(on: str, off: str) -> _Function:
        def arguments(name: str, activation_value: _Any = None, variant: str | None = None, overrides: dict = {}) -> list[str]:
            value = value_of(variant or name)
            if value == None:
                return []
            chosen = value if _is_sequence(value) else [value]
            states = [(it, it in chosen) for it in given["values"][variant or name]]
            result = []
            for option, is_on in [(name, value)] if type(value) == "bool" else states:
                if option in overrides:
                    result.append(overrides[option](is_on))
                    continue
                detail = is_on and activation_value and (spec[option].prefix if activation_value == "prefix" else activation_value(option))
                result.append("--{}-{}".format(on if is_on else off, option) + ("={}".format(detail) if detail else ""))
            return result

        return arguments

    return struct(
        name = spec.name,
        version = spec.version,
        spec = spec,
        prefix = spec.prefix,
        dso_suffix = "dylib" if spec.platform == "darwin" else "so",
        stage = struct(
            path = _dirname(given["source"]),
            source_path = given["source"],
            build_path = None if given["system"] in _BY_MAKE else given["directory"],
        ),
        run_tests = given["run_tests"],
        make_jobs = given["jobs"],
        compiler = compiler,
        module = _compiler_variables(spec, compiler),
        is_extension = bool(spec.extended),
        extends = lambda other: other in spec.extended,
        define = _define,
        define_from_variant = define_from_variant,
        with_or_without = switches("with", "without"),
        enable_or_disable = switches("enable", "disable"),
    )

def _environment(changes: list) -> struct:
    def setter(kind: str, default: str) -> _Function:
        def change(name: str, value: _Any, separator: str = default, sep: str | None = None) -> None:
            changes.append({kind: {"name": name, "value": str(value), "separator": sep or separator}})

        return change

    def set_path(name: str, paths: _Any, separator: str = ":") -> None:
        setter("Set", "")(name, separator.join(map(str, paths)))

    return struct(
        set = setter("Set", ""),
        set_path = set_path,
        unset = lambda name: changes.append({"Unset": {"name": name}}),
        prepend_path = setter("Prepend", ":"),
        append_path = setter("Append", ":"),
        append_flags = setter("Append", " "),
        # A repeated directory does no harm.
        prune_duplicate_paths = lambda name: None,
    )

# The entries.

def _ask(methods: dict, name: str, builder: struct, default: _Any) -> _Any:
    method = methods.get(name, default)
    return method(builder) if type(method) == "function" else method

def _words(methods: dict, name: str, builder: struct, default: list[str]) -> list[str]:
    words = _ask(methods, name, builder, default)
    if not _is_sequence(words) or any([type(it) not in ("string", "Prefix", "Version") for it in words]):
        fail("`{}` must give a list of strings, and gave {}".format(name, repr(words)))
    return [it for it in map(str, words) if it]

_ARGUMENTS = {"cmake": "cmake_args", "meson": "meson_args", "autotools": "configure_args", "hone": "hone_args"}
_DIRECTORIES = {
    "cmake": "root_cmakelists_dir",
    "meson": "root_mesonlists_dir",
    "autotools": "configure_directory",
    "makefile": "build_directory",
}

def _standard_arguments(spec: _Any, system: str) -> list[str]:
    """For the variants that Spack gives every package of a build system. A release leaves the mode to hone."""
    values = {name: variant.value for name, variant in spec.variants.items()}
    arguments = []
    if system == "cmake":
        if values.get("build_type", "Release") != "Release":
            arguments.append(_define("CMAKE_BUILD_TYPE", values["build_type"]))
        if values.get("ipo") == True:
            arguments.append(_define("CMAKE_INTERPROCEDURAL_OPTIMIZATION", True))
    elif system == "meson":
        if values.get("buildtype", "release") != "release":
            arguments.append("-Dbuildtype=" + values["buildtype"])
        if _is_sequence(values.get("default_library")):
            kinds = values["default_library"]
            arguments.append("-Ddefault_library=" + (kinds[0] if len(kinds) == 1 else "both"))
        if values.get("strip") == True:
            arguments.append("-Dstrip=true")
    return arguments

# By Spack's name for a kind of flags: the variables that take it, each with the argument that would hide it.
_FLAGS = {
    "cmake": {
        "cflags": {"CFLAGS": "-DCMAKE_C_FLAGS"},
        "cxxflags": {"CXXFLAGS": "-DCMAKE_CXX_FLAGS"},
        "fflags": {"FFLAGS": "-DCMAKE_Fortran_FLAGS"},
        "cppflags": {"CFLAGS": "-DCMAKE_C_FLAGS", "CXXFLAGS": "-DCMAKE_CXX_FLAGS"},
        "ldflags": {"LDFLAGS": "-DCMAKE_(EXE|SHARED|MODULE)_LINKER_FLAGS"},
        "ldlibs": {},
    },
    "meson": {
        "cflags": {"CFLAGS": "-Dc_args"},
        "cxxflags": {"CXXFLAGS": "-Dcpp_args"},
        "fflags": {"FFLAGS": "-Dfortran_args"},
        "cppflags": {"CFLAGS": "-Dc_args", "CXXFLAGS": "-Dcpp_args"},
        "ldflags": {"LDFLAGS": "-D(c|cpp)_link_args"},
        "ldlibs": {"LDFLAGS": "-D(c|cpp)_link_args"},
    },
    "autotools": {
        "cflags": {"CFLAGS": "CFLAGS"},
        "cxxflags": {"CXXFLAGS": "CXXFLAGS"},
        "fflags": {"FFLAGS": "FFLAGS", "FCFLAGS": "FCFLAGS"},
        "cppflags": {"CPPFLAGS": "CPPFLAGS"},
        "ldflags": {"LDFLAGS": "LDFLAGS"},
        "ldlibs": {"LIBS": "LIBS"},
    },
}

def _add_flags(handler: _Function, builder: struct, system: str, arguments: list[str], changes: list) -> dict[str, str]:
    """Spack's three ways to pass a flag are one here. It returns those that no variable is sure to pass."""
    injected = {}
    for kind in _FLAGS["cmake"]:
        flags = " ".join([str(flag) for way in handler(builder, kind, []) for flag in way or []])
        if not flags:
            continue
        if system not in _FLAGS:
            if system not in _BY_MAKE or kind == "fflags":
                fail("`flag_handler` cannot pass {} to the build system {}".format(kind, system))
            injected[kind] = flags
            continue
        for variable, argument in _FLAGS[system][kind].items():
            _environment(changes).append_flags(variable, flags)
            for at in range(len(arguments)):
                if re.match(argument + r"(:\w+)?=", arguments[at]):
                    arguments[at] += " " + flags
        if not _FLAGS[system][kind]:
            arguments.extend([_define("CMAKE_{}_STANDARD_LIBRARIES".format(it), flags) for it in ["C", "CXX", "Fortran"]])
    return injected

def _path(methods: dict, name: str, builder: struct, default: str) -> str:
    path = _ask(methods, name, builder, None)
    if path == None and (name not in methods or name == "build_directory"):
        return default
    if type(path) not in ("string", "Prefix"):
        fail("`{}` must give a path, and gave {}".format(name, repr(path)))
    return str(path)

def _taken() -> list:
    steps = _planning()["steps"]
    _planning()["steps"] = []
    return steps

def _planned() -> dict:
    before = _planning()["before"]
    steps = [it for step in _taken() for it in before.pop(step["task"].get("Phase"), []) + [step]]
    return _planning()["plan"] | {"steps": steps}

def _plan(methods: dict, spec: _Any, hints: list, answers: list) -> dict:
    builder, system, changes, planning = package_of(spec), _given(spec)["system"], [], _recording()
    planning.update(steps = [], directories = [], source = builder.stage.source_path)
    if "setup_build_environment" in methods:
        methods["setup_build_environment"](builder, _environment(changes))
    name = _DIRECTORIES[system] if _DIRECTORIES.get(system) in methods else "source_directory"
    directory = _path(methods, name, builder, ".")
    unwanted = [spec[it] for it in _words(methods, "disable_cmake_hints_from", builder, []) if it in spec]
    arguments = [it for dependency, words in hints if dependency not in unwanted for it in words]
    arguments += _standard_arguments(spec, system) + _words(methods, _ARGUMENTS.get(system, ""), builder, [])
    injected = _add_flags(methods["flag_handler"], builder, system, arguments, changes) if "flag_handler" in methods else {}
    planning["plan"] = {
        "system": system,
        "subdirectory": directory,
        "make_directory": _path(methods, "build_directory" if system == "autotools" else "", builder, directory),
        "arguments": arguments,
        "build_targets": _words(methods, "build_targets", builder, []),
        "install_targets": _words(methods, "install_targets", builder, ["install"]),
        "parallel": bool(_ask(methods, "parallel", builder, True)),
        "environment": changes,
        "injected_flags": injected,
    }

    # Spack would call the methods that have named these just before configuring.
    planning["before"] = {"configure": _taken()}
    if _ask(methods, "force_autoreconf", builder, False):
        remove(join_path(directory, "configure"))
        planning["before"]["autoreconf"] = _taken()
    planning["answers"] = reversed(answers)
    if "steps" in methods:
        methods["steps"](builder)
    else:
        map(phase, _PHASES)
    return _planned()

def _files(methods: dict, spec: _Any, name: str) -> _Any:
    """With no method, all its headers, or the library that is named after it."""
    found = _ask(methods, name, package_of(spec), None)
    if found != None:
        return found if type(found) == "Files" else FileList(found)
    if name == "headers":
        found = find_all_headers(spec.prefix.include)
    else:
        stem = "lib" + spec.name.removeprefix("lib").replace("-", "?")
        for is_shared in [it for it in [True, False] if not spec.satisfies("~shared" if it else "+shared")]:
            found = found or find_libraries(stem, spec.prefix, is_shared, recursive = True)
    return found or fail("found no {0} of {1} in {2}; its recipe needs a method `{0}`".format(name, spec.name, spec.prefix))

def _for_dependent(methods: dict, spec: _Any, dependent: _Any, wanted: list[str]) -> dict:
    own, changes, arguments = package_of(spec), [], []
    if "cmake_prefix_paths" in wanted:
        for path in reversed(_words(methods, "cmake_prefix_paths", own, [])):
            _environment(changes).prepend_path("CMAKE_PREFIX_PATH", path)
    if "setup_dependent_build_environment" in wanted:
        methods["setup_dependent_build_environment"](own, _environment(changes), dependent)
    if "dependent_cmake_args" in wanted:
        arguments = _texts(methods["dependent_cmake_args"](own, dependent) or [])
    return {"environment": changes, "cmake_arguments": arguments}

def _for_running(methods: dict, spec: _Any, dependents: list) -> list:
    """As in Spack, a compiler among the tools of a build does not become that build's compiler."""
    changes = []
    for dependent in dependents if "setup_dependent_run_environment" in methods else []:
        methods["setup_dependent_run_environment"](package_of(spec), _environment(changes), dependent)
    if "setup_run_environment" in methods:
        methods["setup_run_environment"](package_of(spec), _environment(changes))
    return [it for it in changes if it.values()[0]["name"] not in ("CC", "CXX", "F77", "FC")]

def _url(methods: dict, spec: _Any) -> str | None:
    url = methods["url_for_version"](package_of(spec), spec.version)
    if url != None and type(url) != "string":
        fail("`url_for_version` must give a string, and gave " + repr(url))
    return url

def _detect(methods: dict, name: str, path: str) -> list[str] | None:
    package = struct(name = name)
    version = methods["determine_version"](package, path) if "determine_version" in methods else None
    if not version:
        return None
    variants = methods["determine_variants"](package, [path], str(version)) if "determine_variants" in methods else ""

    # Spack's may give several, each with attributes that hone has no use for.
    for _ in range(2):
        variants = variants[0] if variants and _is_sequence(variants) else variants
    return [str(version), variants or ""]
