"""Commands that are run for their effect: tests, and named steps."""

_COMMAND = attrs.one_of(attrs.string(), attrs.list(attrs.any()), doc = "A line for the shell, or a list of words. A first word that is a target runs it; any other target stands for its outputs.")
_ENV = attrs.dict(attrs.string(), attrs.arg(), default = {}, doc = "Variables to set.")
_VARS = attrs.dict(attrs.string(), attrs.any(), default = {}, doc = "Values for `$NAME` in a line for the shell. A program stands for the command that runs it.")

TEST_ATTRS = {
    "data": attrs.list(attrs.source(allow_directory = True), default = [], doc = "What is built before it runs."),
    "env": _ENV,
    "cwd": attrs.option(attrs.directory(), doc = "Where it runs. The default is its build file's directory."),
    "timeout": attrs.int(default = 300, doc = "In seconds; 0 for none."),
    "labels": attrs.list(attrs.string(), default = [], doc = "Further names by which `hone test` chooses it."),
    "should_fail": attrs.bool(default = False, doc = "It passes by failing."),
}

def _program(command: str | list) -> Provider | None:
    """The `RunInfo` of the target that a command starts with."""
    first = command[0] if command else None
    if isinstance(first, Target) and RunInfo in first:
        return first[RunInfo]
    return None

def _obstacle(ctx: Context) -> str | None:
    programs = [_program(it) for it in [ctx.attrs.cmd] + [[value] for value in ctx.attrs.vars.values()]]
    return ([it.obstacle for it in programs if it and it.obstacle] + [None])[0]

def _arguments(command: str | list, values: dict) -> cmd_args:
    if type(command) == "string":
        return shell_command(command, {name: _program([value]) or value for name, value in values.items()})
    program = _program(command)
    return cmd_args(program, command[1:]) if program else cmd_args(command)

def test_info(ctx: Context, command: typing.Any, obstacle: str | None) -> Provider:
    return TestInfo(
        args = cmd_args(command, hidden = ctx.attrs.data),
        env = ctx.attrs.env,
        cwd = ctx.attrs.cwd,
        obstacle = obstacle,
        timeout = ctx.attrs.timeout,
        labels = ctx.attrs.labels,
        should_fail = ctx.attrs.should_fail,
    )

def _test(ctx: Context) -> list[Provider]:
    return [test_info(ctx, _arguments(ctx.attrs.cmd, ctx.attrs.vars), _obstacle(ctx))]

test = rule(
    impl = _test,
    doc = """Any command as a test.

    ```python
    app = cc_binary("app", srcs = ["hello.c"])
    test("runs", cmd = [app, "--version"])
    test("greets", cmd = "$app | grep hello", vars = {"app": app})
    ```
    """,
    attrs = {"cmd": _COMMAND, "vars": _VARS} | TEST_ATTRS,
)

def _step(ctx: Context) -> list[Provider]:
    commands, seen = [], {}
    for dep in ctx.attrs.deps:
        for command in dep[StepInfo].commands if StepInfo in dep else []:
            # A step that two others come after runs once.
            if seen.setdefault(str(command), len(commands)) == len(commands):
                commands.append(command)
    if ctx.attrs.cmd:
        commands.append(RunInfo(args = _arguments(ctx.attrs.cmd, ctx.attrs.vars), env = ctx.attrs.env, cwd = ctx.attrs.cwd, obstacle = _obstacle(ctx)))
    built = [[dep[DefaultInfo].default_outputs, dep[DefaultInfo].other_outputs] for dep in ctx.attrs.deps if DefaultInfo in dep]
    return [DefaultInfo(other_outputs = built), StepInfo(commands = commands)]

step = rule(
    impl = _step,
    doc = """A name for some targets to build and a command to run, with the terminal, each time.

    `hone build NAME` and `hone run NAME -- ARG…` carry it out.

    ```python
    app = cc_binary("app", srcs = ["hello.c"])
    demo = step("demo", cmd = [app, source_file("table.txt")])
    step("everything", deps = [demo], cmd = "echo done")
    ```
    """,
    attrs = {
        "cmd": attrs.option(_COMMAND, doc = "A line for the shell, or a list of words, as for `test`."),
        "deps": attrs.list(attrs.dep(), default = [], doc = "Targets to build first, and steps to carry out first."),
        "vars": _VARS,
        "env": _ENV,
        "cwd": attrs.option(attrs.directory(), doc = "Where it runs. The default is the current directory."),
    },
)
