"""Looking at files. A step sees what the steps before it have made, and other methods see dependencies."""

def _about(about: _Any, path: _Any) -> _Any:
    question = {"path": str(path), "about": about}
    return _ask_build({"File": question}) if _is_stepping() else _look(question)

def _find(root: _Any, names: _Any, suffixes: list[str], usual: list[str], recursive: bool) -> list[str]:
    names = list(map(str, names)) if _is_sequence(names) else [str(names)]
    return list(_about({"Find": {"names": names, "suffixes": suffixes, "usual": usual, "is_recursive": recursive}}, root))

def find(root: _Any, files: _Any, recursive: bool = True) -> list[str]:
    return _find(root, files, [""], [], recursive)

def find_libraries(libraries: _Any, root: _Any, shared: _Any = True, recursive: bool = False, runtime: bool = True) -> _Any:
    """In Spack, `runtime` picks a DLL or its import library, and only the latter can be linked with."""
    usual = ["lib", "lib64", "lib/" + _host_triple()] if recursive else []
    return FileList(_find(root, libraries, [".so", ".dylib", ".dll.a"] if shared else [".a"], usual, recursive))

_HEADERS = [".h", ".hpp", ".hh", ".hxx", ".H", ".txx", ".tcc", ".icc", ".mod", ".inc"]

def find_headers(headers: _Any, root: _Any, recursive: bool = False) -> _Any:
    return FileList(_find(root, headers, _HEADERS, [], recursive))

def find_all_headers(root: _Any) -> _Any:
    return find_headers("*", root, recursive = True)

def glob(pattern: _Any, recursive: bool = False) -> list[str]:
    return list(_about("Glob", pattern if recursive else str(pattern).replace("**", "*")))

def is_exe(path: _Any) -> bool:
    return _about("IsExecutable", path)

def open(path: _Any, mode: str = "r") -> struct:
    """What is written becomes a step."""
    if mode == "r":
        text = _about("Text", path)
        return struct(read = lambda: text, readlines = lambda: text.splitlines(True), close = lambda: None)
    if mode not in ("w", "a"):
        fail("a file cannot be opened with the mode " + repr(mode))
    file = _absolute(path)
    last = [_write(file, mode == "a"), _progress()]

    def write(text: _Any) -> None:
        # A step that came before another, or before a question, may have run already.
        if last[1] != _progress():
            last[0] = _write(file, True)
            last[1] = _progress()
        last[0]["text"] += str(text)

    return struct(write = write, writelines = lambda lines: write("".join(map(str, lines))), close = lambda: None)

def _progress() -> tuple:
    return (len(_planning()["steps"]), len(_planning().get("answers", [])))

def _write(file: str, appends: bool) -> dict:
    details = {"file": file, "text": "", "appends": appends}
    _add("Write", details)
    return details

def _absolute(path: _Any) -> str:
    return _normalize(join_path(*([_planning()["source"]] + _planning()["directories"] + [path])))

os = struct(
    sep = "/",
    pathsep = ":",
    curdir = ".",
    getcwd = lambda: _absolute("."),
    getenv = _getenv,
    listdir = lambda path = ".": list(_about("Entries", path)),
    readlink = lambda path: _about("Target", path),
    # Tuples, since removing a directory from its list would not keep the walk out of it.
    walk = lambda top: [(it[0], tuple(it[1]), it[2]) for it in _about("Walk", top)],
    path = struct(
        join = join_path,
        dirname = _dirname,
        basename = _basename,
        split = lambda path: (_dirname(path), _basename(path)),
        splitext = _split_extension,
        relpath = _relative,
        normpath = _normalize,
        isabs = lambda path: str(path).startswith("/"),
        abspath = _absolute,
        realpath = lambda path: _about("RealPath", path),
        exists = lambda path: _about("Exists", path),
        isfile = lambda path: _about("IsFile", path),
        isdir = lambda path: _about("IsDirectory", path),
        islink = lambda path: _about("IsLink", path),
    ),
)
