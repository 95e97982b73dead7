"""C++20 modules: finding what each source provides and imports, and ordering compiles by that.

A compile's command is fixed. It names a *map*, the file that says where each module's interface is, and the
action that writes the map waits for the compiles of those modules.
"""

MODULE_SUFFIXES = [".cppm", ".ccm", ".cxxm", ".c++m", ".ixx", ".mpp"]

_OLDEST = {"clang": 16, "gcc": 11, "zig": 16}

# After preprocessing, each of these directives starts a line. That holds for every compiler, and needs no scanner of its own.
# The lines of a raw string are skipped.
_DIRECTIVES = """/^[[:space:]]*(export[[:space:]]+)?(__preprocessed_)?(module|import)[[:space:]:]/p
/(^|[^[:alnum:]_"])(u8|[uUL])?R"[[:alnum:]_]*\\(/{
:string
/\\)[[:alnum:]_]*"/b
n
b string
}"""

def _language_flags(tools: struct) -> list[str]:
    return ["-fmodules-ts", "-Mno-modules", "-x", "c++"] if tools.family == "gcc" else ["-x", "c++"]

def scan(ctx: Context, command: cmd_args, source: Artifact, object: Artifact, after: cmd_args) -> struct:
    """Returns the source's unit."""
    tools = ctx.toolchain
    if int(tools.version.split(".")[0]) < _OLDEST[tools.family]:
        fail("C++ modules need Clang {clang} or GCC {gcc}, and {} is of version {}".format(tools.program, tools.version, **_OLDEST))
    name = object.short_path.removesuffix(".o")
    found = ctx.actions.declare_output(name + ".scan")
    depfile = found.path + ".d"
    preprocess = cmd_args(command, _language_flags(tools), "-w", "-E", "-P", "-MD", "-MF", depfile, "-MQ", found.path, source)
    ctx.actions.run(
        shell_command("$preprocess | sed -n -E $pattern > $out", {"preprocess": preprocess, "pattern": _DIRECTIVES, "out": found.as_output()}),
        category = "scan",
        identifier = source.short_path,
        after = after,
        depfile = depfile,
        cache = tools.family != "zig",
    )

    # Whether another source provides a module is not known yet, so its interface is a file that its compile also writes.
    suffix = ".gcm" if tools.family == "gcc" else ".pcm"
    declared = ctx.actions.declare_output(name + suffix) if source.extension in MODULE_SUFFIXES else None
    interface = object.path.removesuffix(".o") + suffix
    return struct(source = source.short_path, scan = found, map = ctx.actions.declare_output(name + ".modmap"), object = object, interface = interface, declared = declared)

def module_flags(tools: struct, unit: struct) -> list:
    return _language_flags(tools) + [cmd_args(unit.map, format = "-fmodule-mapper={}" if tools.family == "gcc" else "@{}")]

def _is_name(name: str) -> bool:
    return bool(name) and not name[0].isdigit() and all([c.isalnum() or c in "_.:" for c in name.elems()])

def _parse(text: str) -> struct:
    """Gives the module that a source `provides`, if any, and its `imports`."""
    provides, own, imports = None, "", []
    for line in text.splitlines():
        for statement in line.split(";")[:-1]:
            words = statement.replace("__preprocessed_", "").partition("[[")[0].replace(":", " : ").split()
            is_exported = words[:1] == ["export"]
            words = words[1:] if is_exported else words
            keyword, name = "".join(words[:1]), "".join(words[1:])
            if keyword not in ["module", "import"] or (name and not _is_name(name)):
                break
            if keyword == "import" and name:
                imports.append(own + name if name.startswith(":") else name)
            elif name and name != ":private":
                own = name.partition(":")[0]
                if is_exported or ":" in name:
                    provides = name
                else:
                    imports.append(name)
    return struct(provides = provides, imports = imports)

def _needed(start: struct, providers: dict) -> dict:
    """The modules that a unit imports, directly or not, each with its importer. The compiler reports one that nothing provides."""
    reached = {name: start.provides for name in start.imports if name in providers}

    # A list that grows as it is walked, since Starlark has no `while`.
    pending = list(reached)
    for index in range(len(providers) + 1):
        if index == len(pending):
            break
        for name in providers[pending[index]].imports:
            if name in providers and name not in reached:
                reached[name] = pending[index]
                pending.append(name)
    if start.provides in reached:
        cycle = [start.provides]
        for _ in reached:
            cycle.insert(0, reached[cycle[0]])
            if cycle[0] == start.provides:
                break
        steps = ["{} ({}) imports {}".format(name, providers[name].unit.source, next) for name, next in zip(cycle, cycle[1:])]
        fail("these modules import each other in a cycle:\n  " + "\n  ".join(steps))
    return reached

def _quoted(word: str) -> str:
    return "\"{}\"".format(word.replace("\\", "\\\\").replace("\"", "\\\""))

def _map_lines(family: str, own: struct, interfaces: dict[str, str]) -> list[str]:
    if family == "gcc":
        every = interfaces | ({own.provides: own.unit.interface} if own.provides else {})
        return ["$root ."] + ["{} {}".format(name, file) for name, file in every.items()]
    lines = ["-x c++-module", _quoted("-fmodule-output=" + own.unit.interface)] if own.provides else []
    return lines + [_quoted("-fmodule-file={}={}".format(name, file)) for name, file in interfaces.items()]

def write_maps(ctx: Context, units: list[struct], others: list[struct]) -> None:
    """Makes the maps of `units`, once they and the units of the target's dependencies are scanned."""

    def write(ctx: Context, contents: dict, outputs: dict) -> None:
        parsed, providers = {}, {}
        for unit in units + others:
            found = _parse(contents[unit.scan].read_string())
            parsed[unit.scan] = struct(unit = unit, provides = found.provides, imports = found.imports)
            if found.provides in providers:
                fail("both {} and {} provide the module {}".format(providers[found.provides].unit.source, unit.source, found.provides))
            if found.provides:
                providers[found.provides] = parsed[unit.scan]
        for unit in units:
            own = parsed[unit.scan]
            interfaces = {name: providers[name].unit.interface for name in sorted(_needed(own, providers))}
            text = ctx.actions.write(unit.map.short_path + ".in", _map_lines(ctx.toolchain.family, own, interfaces))
            earlier = [providers[name].unit.object for name in own.imports if name in providers]
            ctx.actions.run(cmd_args("cp", "--", text, outputs[unit.map].as_output(), hidden = earlier), category = "module-map", identifier = unit.source, local_only = True)

    ctx.actions.dynamic_output(dynamic = [unit.scan for unit in units + others], outputs = [unit.map for unit in units], f = write)
