"""Files that are made by a command, or from text."""

load("@hone/project.star", "define_value")

def _declare(ctx: Context, name: str) -> Artifact:
    return ctx.actions.declare_output(name, dir = name.endswith("/"))

def _genrule(ctx: Context) -> list[Provider]:
    attributes = ctx.attrs
    outputs = [_declare(ctx, name) for name in attributes.outs]
    if not outputs:
        fail("a genrule needs `outs`; for a command that makes no file, use `step`")
    tools = [tool[RunInfo].args if isinstance(tool, Target) else tool for tool in attributes.tools]
    values = {"in": attributes.srcs, "out": [output.as_output() for output in outputs], "outdir": ctx.directory}
    values |= {"tool": tools} if tools else {}
    for name in attributes.vars:
        if name in ["in", "out", "outdir", "tool"]:
            fail("`vars` cannot have '{}', which a genrule sets itself".format(name))
    values |= attributes.vars
    if type(attributes.cmd) == "string":
        command = shell_command(attributes.cmd, values)
    else:
        command = cmd_args([_word(word, values) for word in attributes.cmd], hidden = values.values())
    ctx.actions.run(command, category = "generate", env = attributes.env, cache = attributes.cache, local_only = attributes.local_only)
    return [DefaultInfo(default_outputs = outputs)]

def _word(word: typing.Any, values: dict) -> typing.Any:
    if isinstance(word, Target) and RunInfo in word:
        return word[RunInfo]
    if type(word) != "string" or not word.startswith("$"):
        return word
    name, _, index = word[1:].removeprefix("{").removesuffix("}").removesuffix("]").partition("[")
    return word if name not in values else values[name][int(index)] if index else values[name]

genrule = rule(
    impl = _genrule,
    doc = """Files that a command makes, in the build directory.

    In `cmd`, `$in`, `$out` and `$tool` stand for all of `srcs`, `outs` and `tools`, `${in[0]}` for one of them,
    and `$outdir` for the directory of the outputs; see `shell_command`. In a list, each is a whole word, and a
    target that is a program is a tool. Sources that it reads without naming them are tracked, and it is cached.

    ```python
    table = genrule("table", srcs = ["table.txt"], outs = ["table.h"], cmd = "sort $in > $out")
    greeter = cc_binary("greeter", srcs = ["hello.c"])
    genrule("greeting", tools = [greeter], outs = ["greeting.txt"], vars = {"who": "it's me"}, cmd = "$tool $who > $out")
    ```
    """,
    attrs = {
        "cmd": attrs.one_of(attrs.string(), attrs.list(attrs.one_of(attrs.exec_dep(), attrs.any())), doc = "A line for the shell, or a list of words."),
        "outs": attrs.list(attrs.string(), doc = "The names of its outputs. One that ends in a slash is a directory."),
        "srcs": attrs.list(attrs.source(allow_directory = True), default = [], doc = "Its inputs."),
        "tools": attrs.list(attrs.one_of(attrs.exec_dep(), attrs.source()), default = [], doc = "Programs and scripts that it runs. In a cross build, programs are built for this machine."),
        "vars": attrs.dict(attrs.string(), attrs.any(), default = {}, doc = "Further values for `$NAME`, such as those of options. They stay text."),
        "env": attrs.dict(attrs.string(), attrs.arg(), default = {}, doc = "Variables to set. It sees few others."),
        "cache": attrs.bool(default = True, doc = "`False` if it uses the clock, chance or the network. It then sees every variable, and reruns by dates."),
        "local_only": attrs.bool(default = False, doc = "It must never run on another machine."),
    },
)

def _write_file(ctx: Context) -> list[Provider]:
    output = ctx.actions.write(ctx.attrs.out or ctx.name, ctx.attrs.content, is_executable = ctx.attrs.executable)
    return [DefaultInfo(default_output = output)] + ([RunInfo(args = output)] if ctx.attrs.executable else [])

_OUT = attrs.option(attrs.string(), doc = "The name of its file, if not the target's.")

write_file = rule(
    impl = _write_file,
    doc = """A file with this content.

    ```python
    limits = write_file("limits_config.h", content = ["#pragma once", "#define NAME " + c_string("demo")])
    cc_binary("app", srcs = ["hello.c", limits])
    ```
    """,
    attrs = {
        "content": attrs.one_of(attrs.string(), attrs.list(attrs.string()), doc = "Text, or a list of lines."),
        "out": _OUT,
        "executable": attrs.bool(default = False, doc = "It is a script."),
    },
)

def _definition(name: str, value: typing.Any, text: str = "") -> str:
    if value in [None, False] and type(value) != "int":
        return "/* #undef {} */".format(name)
    if "\n" in text:
        fail("the value of {} must be one line; for text, use `c_string`".format(name))
    return "#define {} {}".format(name, text).rstrip()

def _fill(line: str, values: dict, place: str) -> str:
    """A value is put in once, and never searched for names itself. A `${NAME}` that is not known is the file's own."""
    if "@" not in line and "${" not in line:
        return line
    filled, done = [], 0
    for start in range(len(line)):
        opening, closing = ("${", "}") if line[start:start + 2] == "${" else ("@", "@")
        if start < done or line[start] != opening[0]:
            continue
        name, found, _ = line[start + len(opening):].partition(closing)
        if not found or not name.replace("_", "a").isalnum() or (name not in values and opening != "@"):
            continue
        if name not in values:
            fail("{} has @{}@, which is not among the `values`: {}".format(place, name, ", ".join(values)))
        filled += [line[done:start], "" if values[name] == None else define_value(values[name])]
        done = start + len(opening + name + closing)
    return "".join(filled) + line[done:]

def _is_on(value: typing.Any) -> bool:
    """As CMake has it."""
    return bool(value) and str(value).upper() not in ["0", "OFF", "NO", "FALSE", "N", "IGNORE", "NOTFOUND"] and not str(value).endswith("-NOTFOUND")

def _configure_line(line: str, values: dict, place: str) -> str:
    words = line.strip().removeprefix("#").split(None, 2) if line.strip().startswith("#") else []
    if len(words) < 2 or words[0] not in ["cmakedefine", "cmakedefine01", "mesondefine"]:
        return _fill(line, values, place)
    name, value = words[1], values.get(words[1])
    if words[0] == "cmakedefine01":
        return "#define {} {}".format(name, int(_is_on(value)))
    if words[0] == "cmakedefine":
        return _definition(name, True, _fill("".join(words[2:]), values, place)) if _is_on(value) else _definition(name, None)
    return _definition(name, value, "" if value == None or type(value) == "bool" else str(value))

def _configure_file(ctx: Context) -> list[Provider]:
    values, template = ctx.attrs.values, ctx.attrs.template
    if template:
        lines = enumerate(read_file(template).split("\n"), 1)
        text = "\n".join([_configure_line(line, values, "{}:{}".format(template.short_path, number)) for number, line in lines])
    else:
        text = ["#pragma once", ""] + [_definition(name, value, "" if value == None else define_value(value)) for name, value in values.items()]
    return [DefaultInfo(default_output = ctx.actions.write(ctx.attrs.out or ctx.name, text))]

configure_file = rule(
    impl = _configure_file,
    doc = """A file made from a template, or without one a header that defines each of `values`.

    A template may have `@NAME@`, `${NAME}`, `#cmakedefine NAME …`, `#cmakedefine01 NAME` and `#mesondefine NAME`.
    `False` and `None` leave a name undefined. Strings go in as they are; see `c_string`.

    ```python
    header = configure_file("config.h", values = {"HAVE_UNISTD_H": has_header("unistd.h"), "NAME": c_string("demo")})
    cc_binary("app", srcs = ["hello.c", header])
    ```
    """,
    attrs = {
        "values": attrs.dict(attrs.string(), attrs.option(attrs.one_of(attrs.string(), attrs.int(), attrs.bool())), doc = "By name."),
        "template": attrs.option(attrs.source(), doc = "A source."),
        "out": _OUT,
    },
)
