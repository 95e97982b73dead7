"""The steps of a build. Calling one only adds it to the plan."""

_PHASES = ["autoreconf", "configure", "build", "test", "install"]

def _planning() -> tuple:
    return _recording() or fail("only a method that plans a build can have a step")

def _add(kind: str, details: _Any) -> None:
    steps, directories = _planning()
    steps.append({"directory": join_path(*directories), "task": {kind: details}})

def _texts(words: _Any) -> list[str]:
    for word in words:
        if type(word) not in ("string", "Prefix", "Version"):
            fail("a step takes strings, and not " + repr(word))
    return list(map(str, words))

def _command(*words: _Any) -> None:
    _add("Run", _texts(words))

def phase(name: str) -> None:
    if name not in _PHASES:
        fail("there is no phase '{}', but only {}".format(name, ", ".join(_PHASES)))
    _add("Phase", name)

def Executable(path: _Any) -> _Function:
    """A function that runs a program. Outside a build, `output = str` or `error = str` returns that stream."""

    def run(*arguments: _Any, output: _Any = None, error: _Any = None, fail_on_error: bool = True) -> str | None:
        if _recording() and not output and not error and fail_on_error:
            return _command(path, *arguments)
        has_succeeded, text = _run([str(path)] + list(map(str, arguments)), output == str, error == str)
        if fail_on_error and not has_succeeded:
            fail("{} has failed".format(path))
        return text

    return run

def configure(*arguments: _Any) -> None:
    _add("Configure", _texts(arguments))

def make(*arguments: _Any, parallel: bool = True) -> None:
    _add("Make", {"arguments": _texts(arguments), "parallel": parallel})

def enter_directory(path: _Any, create: bool = False) -> None:
    if create:
        mkdirp(path)
    _planning()[1].append(str(path))

def leave_directory() -> None:
    _planning()[1].pop()

def mkdirp(*paths: _Any) -> None:
    _command("mkdir", "-p", "--", *paths)

def install(source: _Any, destination: _Any) -> None:
    _add("Copy", {"pattern": str(source), "to": str(destination), "is_tree": False})

def install_tree(source: _Any, destination: _Any) -> None:
    _add("Copy", {"pattern": str(source), "to": str(destination), "is_tree": True})

def symlink(target: _Any, link: _Any) -> None:
    _command("ln", "-sfT", "--", target, link)

def rename(old: _Any, new: _Any) -> None:
    _command("mv", "-fT", "--", old, new)

def remove(*paths: _Any) -> None:
    _command("rm", "-rf", "--", *paths)

def touch(path: _Any) -> None:
    _command("touch", "--", path)

def set_executable(path: _Any) -> None:
    _command("chmod", "a+x", "--", path)

def filter_file(regex: str, replacement: _Any, *files: _Any, string: bool = False, ignore_absent: bool = False) -> None:
    pattern, text = _escape(regex) if string else regex, _texts([replacement])[0]

    # A wrong pattern should fail at its line, and before anything is built.
    _group_names(pattern)
    for file in _texts(files):
        _add("Filter", {"file": file, "may_be_absent": ignore_absent, "pattern": pattern, "replacement": text})

def FileFilter(*files: _Any) -> struct:
    return struct(filter = lambda regex, replacement, **options: filter_file(regex, replacement, *files, **options))
