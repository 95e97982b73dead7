"""The steps of a build. Calling one only adds it to the plan."""

_PHASES = ["autoreconf", "configure", "build", "test", "install"]

def _planning() -> dict:
    return _recording() or fail("only a method that plans a build can have a step")

def _add(kind: str, details: _Any) -> None:
    _planning()["steps"].append({"directory": join_path(*_planning()["directories"]), "task": {kind: details}})

def _is_stepping() -> bool:
    return "answers" in (_recording() or {})

def _ask_build(question: dict) -> _Any:
    """With no answer yet, the plan ends here. The build gets that far, and runs the method again."""
    if not _is_stepping():
        fail("only `steps` can read a variable of the build, or the output of a program")
    if _planning()["answers"]:
        return _planning()["answers"].pop()
    _add("Ask", question)
    return _wait()

def _texts(words: _Any) -> list[str]:
    for word in words:
        if type(word) not in ("string", "Prefix", "Version", "Executable"):
            fail("a step takes strings, and not " + repr(word))
    return list(map(str, words))

def _command(*words: _Any) -> None:
    _add("Run", _texts(words))

def phase(name: str) -> None:
    if name not in _PHASES:
        fail("there is no phase '{}', but only {}".format(name, ", ".join(_PHASES)))
    _add("Phase", name)

def _execute(program: _Any, *arguments: _Any, output: _Any = None, error: _Any = None, fail_on_error: bool = True) -> str | None:
    """A call of an `Executable`. `output = str` or `error = str` returns that stream."""
    if _recording() and not output and not error and fail_on_error:
        return _command(program, *arguments)
    line = [str(program)] + list(map(str, arguments))
    if _recording():
        return _ask_build({"Output": {"line": line, "output": output == str, "error": error == str, "may_fail": not fail_on_error}})
    has_succeeded, text = _run(line, output == str, error == str)
    if fail_on_error and not has_succeeded:
        fail("{} has failed".format(program))
    return text

def which(*names: _Any) -> _Any:
    for name in names:
        path = _ask_build({"Program": str(name)})
        if path:
            return Executable(path)
    return None

def _getenv(name: str, default: _Any = None) -> _Any:
    value = _ask_build({"Variable": name})
    return default if value == None else value

def setenv(name: str, value: _Any) -> None:
    """`None` unsets it."""
    _add("Change", {"Unset": {"name": name}} if value == None else {"Set": {"name": name, "value": str(value)}})

def configure(*arguments: _Any) -> None:
    _add("Configure", _texts(arguments))

def make(*arguments: _Any, parallel: bool = True) -> None:
    _add("Make", {"arguments": _texts(arguments), "parallel": parallel})

def enter_directory(path: _Any, create: bool = False) -> None:
    if create:
        mkdirp(path)
    _planning()["directories"].append(str(path))

def leave_directory() -> None:
    _planning()["directories"].pop()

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

def move(source: _Any, destination: _Any) -> None:
    _command("mv", "-f", "--", source, destination)

def rmdir(path: _Any) -> None:
    _command("rmdir", "--", path)

def chmod(path: _Any, mode: int) -> None:
    _command("chmod", "%o" % mode, "--", path)

def remove(*paths: _Any) -> None:
    _command("rm", "-rf", "--", *paths)

def touch(path: _Any) -> None:
    _command("touch", "--", path)

def set_executable(path: _Any) -> None:
    _command("chmod", "a+x", "--", path)

def filter_file(regex: _Any, replacement: _Any, *files: _Any, string: bool = False, ignore_absent: bool = False) -> None:
    pattern, text = _escape(str(regex)) if string else str(regex), _texts([replacement])[0]

    # A wrong pattern should fail at its line, and before anything is built.
    _group_names(pattern)
    for file in _texts(files):
        _add("Filter", {"file": file, "may_be_absent": ignore_absent, "pattern": pattern, "replacement": text})

def FileFilter(*files: _Any) -> struct:
    return struct(filter = lambda regex, replacement, **options: filter_file(regex, replacement, *files, **options))
