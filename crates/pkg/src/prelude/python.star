"""As much of Python's paths, formats and regular expressions as recipes use."""

_Any = typing.Any
_Function = typing.Callable

def _is_sequence(value: _Any) -> bool:
    return type(value) in ("list", "tuple", "set", "Files")

def join_path(*parts: _Any) -> str:
    path = ""
    for part in map(str, parts):
        if part.startswith("/") or not path:
            path = part
        else:
            path += part if path.endswith("/") else "/" + part
    return path

def _dirname(path: _Any) -> str:
    head, slash, _ = str(path).rpartition("/")
    return head.rstrip("/") or slash

def _basename(path: _Any) -> str:
    return str(path).rpartition("/")[2]

def _split_extension(path: _Any) -> tuple:
    stem, dot, extension = _basename(path).lstrip(".").rpartition(".")
    return (str(path).removesuffix(dot + extension), dot + extension) if stem else (str(path), "")

def _normalize(path: _Any) -> str:
    root, parts = "/" if str(path).startswith("/") else "", []
    for part in str(path).split("/"):
        if part == ".." and parts and parts[-1] != "..":
            parts.pop()
        elif part not in ("", ".") and not (part == ".." and root):
            parts.append(part)
    return root + "/".join(parts) or "."

def _relative(path: _Any, start: _Any) -> str:
    own, base = [[part for part in _normalize(it).split("/") if part not in ("", ".")] for it in [path, start]]
    shared = ([at for at, pair in enumerate(zip(own, base)) if pair[0] != pair[1]] + [min(len(own), len(base))])[0]
    return "/".join([".."] * (len(base) - shared) + own[shared:]) or "."

# Regular expressions, as in Python.

def _flagged(pattern: str | struct, flags: int = 0) -> str:
    if type(pattern) == "struct":
        return pattern.pattern
    letters = "".join([letter for bit, letter in [(2, "i"), (8, "m"), (16, "s"), (64, "x")] if flags & bit])
    return "(?{}){}".format(letters, pattern) if letters else pattern

def _match(pattern: str, groups: list) -> struct:
    def group(*keys: _Any) -> _Any:
        found = [groups[key if type(key) == "int" else _group_names(pattern).index(key)] for key in keys or [0]]
        return found[0] if len(found) == 1 else tuple(found)

    return struct(group = group, groups = lambda: tuple(groups[1:]))

def _search(pattern: str | struct, text: _Any, flags: int = 0) -> struct | None:
    matches, _ = _matches(_flagged(pattern, flags), str(text))
    return _match(_flagged(pattern), matches[0][1]) if matches else None

def _match_start(pattern: str | struct, text: _Any, flags: int = 0) -> struct | None:
    matches, _ = _matches(_flagged(pattern, flags), str(text))
    return _match(_flagged(pattern), matches[0][1]) if matches and not matches[0][0] else None

def _findall(pattern: str | struct, text: _Any, flags: int = 0) -> list:
    found = [[it or "" for it in groups[1:] or groups] for _, groups in _matches(_flagged(pattern, flags), str(text))[0]]
    return [it[0] if len(it) == 1 else tuple(it) for it in found]

def _split(pattern: str | struct, text: _Any) -> list:
    matches, rest = _matches(_flagged(pattern), str(text))
    return [it for before, groups in matches for it in [before] + groups[1:]] + [rest]

def _substitute(pattern: str | struct, replacement: str, text: _Any) -> str:
    references, end = _matches(r"\\(?:(\d)|g<(\d+)>)", replacement)
    if "\\" in end + "".join([before for before, _ in references]):
        fail("a replacement can refer to groups by number, and has no other escapes")
    matches, rest = _matches(_flagged(pattern), str(text))
    result = ""
    for before, groups in matches:
        result += before + "".join([lead + (groups[int(it[1] or it[2])] or "") for lead, it in references]) + end
    return result + rest

def _compile(pattern: str | struct, flags: int = 0) -> struct:
    pattern = _flagged(pattern, flags)
    return struct(
        pattern = pattern,
        search = lambda text: _search(pattern, text),
        match = lambda text: _match_start(pattern, text),
        findall = lambda text: _findall(pattern, text),
        split = lambda text: _split(pattern, text),
        sub = lambda replacement, text: _substitute(pattern, replacement, text),
    )

re = struct(
    search = _search,
    match = _match_start,
    findall = _findall,
    split = _split,
    sub = _substitute,
    compile = _compile,
    escape = lambda text: _escape(str(text)),
    IGNORECASE = 2,
    I = 2,
    MULTILINE = 8,
    M = 8,
    DOTALL = 16,
    S = 16,
    VERBOSE = 64,
)

# Python's formats, since Starlark's have no widths or names.

def format(value: _Any, form: str = "") -> str:
    found = _search(r"^([<>]?)(0?)(\d*)[ds]?$", form) or fail("hone has nothing for the format " + repr(form))
    side, zero, width = found.groups()
    padding = (zero or " ") * (int(width or "0") - len(str(value)))
    return padding + str(value) if side == ">" or (not side and type(value) == "int") else str(value) + padding

def str_format(template: _Any, /, *values: _Any, **named: _Any) -> str:
    """Python's `template.format(…)`."""
    if type(template) not in ("string", "Prefix"):
        fail("hone has no `format` for " + str(template))
    fields, end = _matches(r"\{\{|\}\}|\{([^{}:]*):?([^{}]*)\}", str(template))
    text, count = "", 0
    for before, (whole, field, form) in fields:
        if field == None:
            text += before + whole[0]
            continue
        count += 0 if field else 1
        value = named[field] if field and not field.isdigit() else values[int(field) if field else count - 1]
        text += before + format(value, form)
    return text + end

def percent(template: _Any, given: _Any) -> _Any:
    """Python's `template % given`."""
    if type(template) not in ("string", "Prefix"):
        return template % given
    fields, end = _matches(r"%(?:\((\w+)\))?(-?)(\d*)(.)", str(template))
    text, values = "", list(given) if type(given) == "tuple" else [given]
    for before, (_, name, left, width, kind) in fields:
        form = ("<" if left else ">") + width + ("d" if kind == "i" else kind)
        text += before + ("%" if kind == "%" else format(given[name] if name else values.pop(0), form))
    return text + end
