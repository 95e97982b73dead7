"""What a CI.hone can call. Each function checks its arguments, and `builder` hands the whole to hone."""

# Text, a path, or what `joined` makes of those.
_Word = str | struct
_Command = str | list

def _word(value: typing.Any, what: str) -> list:
    if type(value) == "string":
        if "\0" in value:
            fail("{} cannot have a null character".format(what))
        return [{"text": value}]
    if not hasattr(value, "parts"):
        fail("{} takes strings and paths, not {}".format(what, repr(value)))
    return value.parts

def _words(values: list, what: str) -> list:
    return [_word(value, what) for value in values]

def _name(name: str, what: str) -> str:
    if not name.strip() or len(name) > 70 or any([ord(c) < 32 or ord(c) == 127 for c in name.elems()]):
        fail("{} must be one line of at most 70 characters, not {}".format(what, repr(name)))
    return name

def _inner(path: str, what: str) -> str:
    if path.startswith("/") or ".." in path.split("/"):
        fail("{} must be relative, with no `..` in it, not {}".format(what, repr(path)))
    return path

def _command(command: _Command, what: str) -> list:
    if not command:
        fail("{} is empty".format(what))
    return _words(["sh", "-ec", command] if type(command) == "string" else command, what)

def source(path: str = ".") -> struct:
    """A path among the sources, from the directory of the `CI.hone`."""
    return struct(parts = [{"source": path}])

def output(owner: struct, path: str = ".") -> struct:
    """A path in the directory of a stage, or in the checkout of a repository.

    A stage has its build in `.`, what it installs in `installed`, and what it optimises in `optimized`.
    """
    kind = getattr(owner, "kind", None)
    if kind not in ["stage", "repository"]:
        fail("`output` takes a stage or a repository")
    return struct(parts = [{kind: [owner.name, _inner(path, "the path")]}])

def joined(*parts: tuple) -> struct:
    """One word made of strings and paths, such as `joined("-B", output(first))`."""
    return struct(parts = [part for it in parts for part in _word(it, "`joined`")])

def repository(url: str, *, revision: str = "HEAD", name: str | None = None) -> struct:
    """A further git repository to check out. A `url` that is a relative path starts from the `CI.hone`.

    Args:
        revision: A branch, a tag or a commit.
        name: The default is the last part of the URL.
    """
    if not url or url.startswith("-") or not revision or revision.startswith("-"):
        fail("a repository needs a URL and a revision, and neither can start with `-`")
    name = name or url.rstrip("/").split("/")[-1].split(":")[-1].removesuffix(".git")
    return struct(kind = "repository", name = _name(name, "a repository's name"), url = url, revision = revision)

def run(command: _Command, *, name: str | None = None) -> struct:
    """A check that runs a command in the stage's directory: a line for the shell, or a list of words."""
    return struct(check = {"run": _command(command, "the command")}, name = _name(name or "run", "a check's name"))

def tests(*patterns: tuple) -> struct:
    """A check that runs `hone test`, for all tests or those named."""
    return struct(check = {"tests": _words(list(patterns), "`tests`")}, name = "test")

def identical(one: struct, other: _Word, *, name: str = "identical") -> struct:
    """A check that two files have the same bytes. A string is a path in this stage's directory."""
    return struct(check = {"identical": _words([one, other], "`identical`")}, name = _name(name, "a check's name"))

def optimized(target: str, *, train: _Word | list, measure: _Word | None = None, args: list = []) -> struct:
    """For `optimize`: the arguments of [`hone optimize`](optimizing.md). The program goes to `optimized/` in the stage's directory.
    The stage then builds with its profile, so that is the program which it installs and tests.

    Args:
        train: One command or a list of them, in which `{}` is the program. They run in the source directory.
        args: Any others.
    """
    commands = [("--train=", it) for it in (train if type(train) == "list" else [train])] + ([("--measure=", measure)] if measure else [])
    return struct(optimization = {"target": target, "arguments": [joined(*it).parts for it in commands] + _words(args, "`args`")})

def _check(check: typing.Any) -> dict:
    if type(check) == "string":
        return {"name": check, "check": {"target": check}}
    if not hasattr(check, "check"):
        fail("a check is a target to build, or what `tests`, `run` or `identical` gives; not {}".format(repr(check)))
    return {"name": check.name, "check": check.check}

def _value(value: typing.Any, name: str) -> list:
    return _word(str(value).lower() if type(value) in ["bool", "int"] else value, "the value of " + name)

def _variables(env: dict) -> dict:
    for name in env:
        if not name or "=" in name:
            fail("{} is no name of a variable".format(repr(name)))
    return {name: _value(value, name) for name, value in env.items()}

def _choice(value: str | None, name: str, choices: list[str]) -> list[str]:
    if value != None and value not in choices:
        fail("`{}` must be one of {}, not {}".format(name, ", ".join(choices), repr(value)))
    return ["--{}={}".format(name, value)] if value != None else []

def _stage(
        name: str,
        source: _Word = ".",
        compiler: _Word | list | None = None,
        cxx_compiler: _Word | list | None = None,
        env: dict = {},
        mode: str | None = None,
        lto: str | None = None,
        sanitize: list[str] = [],
        target: str | None = None,
        options: dict = {},
        configure_args: list = [],
        cache_file: _Word | None = None,
        targets: list[str] = [],
        script: _Command | None = None,
        install: bool = False,
        optimize: struct | None = None,
        checks: list | None = None,
        timeout: int = 0) -> dict:
    def path(value: _Word, what: str) -> list:
        return [{"source": value}] if type(value) == "string" else _word(value, what)

    def tool(value: typing.Any, what: str) -> list:
        return [] if value == None else _words(value if type(value) == "list" else [value], what)

    flags = _choice(mode, "mode", ["debug", "release", "release-debug", "small"]) + _choice(lto, "lto", ["off", "thin"])
    flags += (["--sanitize=" + ",".join(sanitize)] if sanitize else []) + (["--target=" + target] if target else [])
    arguments = _words(flags, "a flag") + [[{"text": "-D{}=".format(it)}] + _value(value, it) for it, value in options.items()]
    arguments += ([[{"text": "--cache-file="}] + path(cache_file, "`cache_file`")] if cache_file else []) + _words(configure_args, "`configure_args`")
    if script != None and (arguments or targets or install or optimize):
        fail("the stage '{}' has a `script`, which takes the place of all that configures, builds, installs and optimises".format(name))
    if timeout < 0 or (optimize and not hasattr(optimize, "optimization")):
        fail("`timeout` is a number of seconds, and `optimize` is what `optimized` gives")
    return {
        "name": name,
        "source": path(source, "`source`"),
        "compiler": tool(compiler, "`compiler`"),
        "cxx_compiler": tool(cxx_compiler, "`cxx_compiler`"),
        "variables": _variables(env),
        "arguments": arguments,
        "targets": targets,
        "script": _command(script, "`script`") if script != None else None,
        "installs": install,
        "optimization": optimize.optimization if optimize else None,
        "checks": [_check(it) for it in (checks if checks != None else [] if script != None else [tests()])],
        "timeout_seconds": timeout,
    }

def stage(name: str, **arguments: dict) -> struct:
    """One build of a builder, in a directory of its own. What it does not say, it takes from the builder.

    `env`, `options` and `configure_args` add to the builder's.

    - `source`: The project's directory. The default is that of the `CI.hone`.
    - `compiler`, `cxx_compiler`: For `CC` and `CXX`: a program, a path such as `output(first, "bin/cc")`, or a list of words.
    - `env`: Variables for all its steps.
    - `mode`, `lto`, `sanitize`, `target`: As the flags of `hone build`.
    - `options`: A dict for `-D`. `configure_args`: Any other arguments of `hone configure`, such as `"-DNAME=VALUE"`.
    - `cache_file`: A script that fills CMake's cache, as for `cmake -C`.
    - `targets`: What to build. The default is the project's own.
    - `install`: Also install, under `installed` in its directory.
    - `optimize`: What `optimized` gives.
    - `script`: A command that runs in its directory, in place of all from `mode` on.
    - `checks`: Each is a target to build, or what `tests`, `run` or `identical` gives. The default is `tests()`, or with a script none.
    - `timeout`: For each step, in seconds.
    """
    _stage(_name(name, "a stage's name"), **arguments)
    return struct(kind = "stage", name = name, arguments = arguments)

def _references(value: typing.Any) -> list:
    """Each `(kind, name)` that some paths in a stage refer to."""
    if type(value) == "dict":
        own = [(kind, value[kind][0]) for kind in ["stage", "repository"] if len(value) == 1 and kind in value and type(value[kind][0]) == "string"]
        return own + _references(value.values())
    return [found for item in value for found in _references(item)] if type(value) == "list" else []

def builder(
        name: str,
        *,
        description: str = "",
        tags: list[str] = [],
        workers: list[str] = [],
        directory: str | None = None,
        collapse: bool = True,
        paths: list[str] = [],
        repositories: list[struct] = [],
        clean: bool = False,
        stages: list[struct] = [],
        **arguments: dict) -> None:
    """A named recipe. It also takes every argument of `stage`, for its one build or for all its stages.

    Args:
        tags: `hone ci run --tag` chooses by them.
        workers: The machines that a CI server may run it on.
        directory: Where it builds. The default is in `hone-out/ci`.
        collapse: A CI server may merge its queued requests.
        paths: The files, directories and patterns that it depends on, for `--changed-since`. With none, or with a repository whose revision is no commit, it always runs.
        repositories: What `repository` gives.
        clean: Start each run with empty directories. The store still restores what it can.
        stages: What `stage` gives, in order.
    """
    if any([getattr(it, "kind", None) != kind for kind, items in [("stage", stages), ("repository", repositories)] for it in items]):
        fail("`stages` takes what `stage` gives, and `repositories` what `repository` gives")
    _stage(name, **arguments)
    known, described = [], []
    for it in repositories + (stages or [struct(kind = "stage", name = "build", arguments = {})]):
        if (it.kind, it.name) in known:
            fail("the builder has the {} '{}' twice".format(it.kind, it.name))
        known.append((it.kind, it.name))
        if it.kind == "stage":
            merged = arguments | it.arguments
            merged |= {key: arguments.get(key, {}) | it.arguments.get(key, {}) for key in ["env", "options"]}
            merged["configure_args"] = arguments.get("configure_args", []) + it.arguments.get("configure_args", [])
            described.append(_stage(it.name, **merged))
            for kind, other in _references(described[-1]):
                if (kind, other) not in known:
                    fail("the stage '{}' uses the {} '{}', which does not come before it in this builder".format(it.name, kind, other))
    declare(_name(name, "a builder's name"), {
        "name": name,
        "description": description,
        "tags": [_name(it, "a tag") for it in tags],
        "workers": [_name(it, "a worker's name") for it in workers],
        "directory": directory,
        "collapses": collapse,
        "paths": [it or fail("a path cannot be empty") for it in paths],
        "repositories": [{"name": it.name, "url": it.url, "revision": it.revision} for it in repositories],
        "is_clean": clean,
        "stages": described,
    })
