"""Checks what `hone pkg solve --json` printed against the recipes. It shares no code with hone.

    hone pkg solve --json --recipes DIR SPEC | python3 bench/check_solution.py DIR SPEC

It runs each recipe as Python, which it nearly is, so give it only recipes that you trust.
"""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

BRANCHES = ["stable", "trunk", "head", "master", "main", "develop"]
STAGES = ["alpha", "beta", "rc", ""]
LANGUAGES = {"c", "cxx", "fortran"}
COMPILERS = set(
    """acfl aocc apple-clang arm cce clang dpcpp fj gcc intel intel-oneapi-compilers llvm msvc nag
    intel-oneapi-compilers-classic llvm-amdgpu nvhpc oneapi pgi rocmcc xl xl_r zig""".split()
)
DIRECTIVES = "version variant depends_on conflicts requires provides build_system".split()
TOKEN = re.compile(
    r"""\s*(?: (?P<sigil>[\^%])\s*(?:\[(?P<edge>[^]]*)\]\s*)?(?:(?P<for>[\w,-]+)=)?(?P<dep>[\w-]+)
    | @\s*(?P<versions>[\w.:=-]+(?:\s*,\s*[\w.:=-]+)*) | (?P<sign>[+~-])\s*(?P<switch>[\w.-]+)
    | (?P<key>[\w-]+)(?P<exact>:?)=(?P<value>'[^']*'|"[^"]*"|[^\s^%]+) | (?P<name>[\w.-]+) )""",
    re.VERBOSE,
)
Key = tuple[list[tuple[int, Any]], int, int]
Call = tuple[tuple[Any, ...], dict[str, Any]]


def key(version: str) -> Key:
    found = re.fullmatch(r"(.*?[\d._-])(alpha|beta|rc)[._-]?(\d*)", version)
    release, stage, number = found.groups() if found else (version, "", "")
    parts: list[tuple[int, Any]] = [
        (1, int(it)) if it.isdigit() else (2, BRANCHES.index(it)) if it in BRANCHES else (0, it)
        for it in re.findall(r"\d+|[a-zA-Z]+", release)
    ]
    return parts, STAGES.index(stage), int(number or -1)


def is_in(version: str, ranges: str) -> bool:
    def is_in_one(text: str) -> bool:
        if text.startswith("="):
            return key(version) == key(text[1:])
        low, high = text.split(":") if ":" in text else (text, text)
        own, limit = key(version), key(high)
        starts = limit[1] == STAGES.index("") and own[0][: len(limit[0])] == limit[0]
        return (not low or key(low) <= own) and (not high or own <= limit or starts)

    return not ranges or any(is_in_one(it.strip()) for it in ranges.split(","))


def overlap(one: str, other: str) -> bool:
    ends = [it for it in re.split("[,:=]", f"{one},{other},0") if it]
    return any(is_in(it, one) and is_in(it, other) for it in ends)


def words(value: object) -> set[str]:
    values = map(str, value) if isinstance(value, list | tuple) else str(value).split(",")
    return {it.lower() if it.lower() in ("true", "false") else it.strip() for it in values}


def flat(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return [inner for it in value for inner in flat(it)]
    return [] if value is None else [value]


@dataclass
class Node:
    name: str = ""
    versions: str = ""
    settings: list[tuple[str, bool, str]] = field(default_factory=list)
    virtuals: list[str] = field(default_factory=list)
    direct: list["Node"] = field(default_factory=list)


def parse(text: str) -> list[Node]:
    """The first is the package itself, and the others are below it."""
    nodes = [last := Node()]
    assert not TOKEN.sub("", text).strip(), f"cannot parse {text!r}"
    for it in TOKEN.finditer(text):
        owner = nodes[-1] if last.name in COMPILERS and last is not nodes[-1] else last
        if it["sigil"]:
            edge = re.search(r"virtuals=(\S+)", it["edge"] or "")
            provided = edge[1] if edge else it["for"]
            last = Node(it["dep"], virtuals=provided.split(",") if provided else [])
            (nodes if it["sigil"] == "^" else nodes[-1].direct).append(last)
        elif it["versions"]:
            last.versions = it["versions"]
        elif it["sign"]:
            owner.settings.append((it["switch"], False, str(it["sign"] == "+")))
        elif it["key"]:
            owner.settings.append((it["key"], bool(it["exact"]), it["value"].strip("'\"")))
        else:
            last.name = it["name"]
    return nodes


def read_recipe(file: Path) -> dict[str, list[Call]]:
    calls: dict[str, list[Call]] = {name: [] for name in DIRECTIVES}

    def record(directive: str, /, *given: Any, **named: Any) -> None:
        calls.get(directive, []).append((given, named))

    others = ["patch", "resource", "license", "maintainers", "unconverted"]
    names: dict[str, Any] = {it: partial(record, it) for it in DIRECTIVES + others}
    names["conditional"] = lambda *values, when=None: [{"value": it, "when": when} for it in values]
    exec(file.read_text(encoding="utf-8-sig"), names)
    for given, named in calls["build_system"]:
        calls["variant"].append((("build_system",), {"values": given, **named}))
    return calls


class Checker:
    def __init__(self, recipes: Path, solution: dict[str, Any]) -> None:
        self.machine = solution["machine"]
        self.packages = {it["name"]: it for it in solution["packages"]}
        self.recipes = {it: read_recipe(recipes / it / "recipe.hone") for it in self.packages}
        edges = [edge for it in self.packages.values() for edge in it["dependencies"]]
        self.provided = {(name, it["name"]) for it in edges for name in it.get("virtuals", [])}
        self.providers = dict(self.provided)

    def variants(self, name: str) -> dict[str, Any]:
        system = self.packages[name].get("build_system")
        return ({"build_system": system} if system else {}) | dict(self.packages[name]["variants"])

    def direct(self, name: str) -> set[str]:
        names = set(self.packages[name].get("languages", []))
        for edge in self.packages[name]["dependencies"]:
            names |= {edge["name"], *edge.get("virtuals", [])}
        return names

    def below(self, name: str) -> set[str]:
        found: set[str] = set()
        pending = [name]
        while pending:
            new = self.direct(pending.pop()) - found
            found |= new
            pending += new & self.packages.keys()
        return found

    def has_setting(self, name: str, setting: str, is_exact: bool, value: str) -> bool:
        if setting == "arch" and "-" in value:
            parts = zip(["platform", "os", "target"], value.split("-"), strict=False)
            return all(it == "None" or self.has_setting(name, at, False, it) for at, it in parts)
        if setting in ("platform", "os", "target"):
            own = self.machine.get(setting)
            # The target is a whole family, which a range has if it starts there or has no start.
            is_family = own == "x86_64" and setting == "target"
            starts = [it.split(":")[0] for it in value.split(",")]
            return own in starts or (is_family and "" in starts)
        if setting not in self.variants(name):
            return False
        own = words(self.variants(name)[setting])
        return value == "*" or (words(value) == own if is_exact else words(value) <= own)

    def compiles(self, node: Node) -> bool:
        compiler, version = self.machine["compiler"], self.machine["compiler_version"]
        if node.virtuals == ["fortran"] and compiler == "clang":
            return node.name == "gcc" and not node.versions
        is_named: bool = {"llvm": "clang"}.get(node.name, node.name) == compiler
        return is_named and is_in(version, node.versions)

    def matches(self, name: str, node: Node) -> bool:
        if name in LANGUAGES and name not in self.packages:
            return True
        if name in self.providers:
            provider = self.providers[name]
            has_version = any(
                it.name == name and overlap(it.versions, node.versions)
                for given, named in self.recipes[provider]["provides"]
                if self.holds(provider, named.get("when"))
                for it in (parse(text)[0] for text in flat(given))
            )
            name = provider
        else:
            has_version = is_in(self.packages[name]["version"], node.versions)
        return (
            has_version
            and all(self.has_setting(name, *it) for it in node.settings)
            and all(self.providers.get(it) == name for it in node.virtuals)
            and all(
                self.compiles(it)
                if it.name in COMPILERS and LANGUAGES.issuperset(it.virtuals)
                else it.name in self.direct(name) and self.matches(it.name, it)
                for it in node.direct
            )
        )

    def holds(self, name: str, specs: Any) -> bool:
        for first, *others in map(parse, flat(specs)):
            if first.name not in ("", name):
                first, others = Node(), [first, *others]
            below = self.below(self.providers.get(name, name)) if others else set()
            if not self.matches(name, first):
                return False
            if not all(it.name in below and self.matches(it.name, it) for it in others):
                return False
        return True

    def applying(self, name: str, directive: str) -> list[Call]:
        return [it for it in self.recipes[name][directive] if self.holds(name, it[1].get("when"))]

    def variant_faults(self, name: str) -> Iterator[str]:
        definitions = {
            given[0]: dict(zip(["name", "default"], given, strict=False)) | named
            for given, named in self.applying(name, "variant")
        }
        if definitions.keys() != self.variants(name).keys():
            yield f"it should have the variants {sorted(definitions)}"
            return
        for variant, definition in definitions.items():
            own, groups = words(self.variants(name)[variant]), definition.get("groups", [])
            listed = flat(definition.get("values")) + flat(groups)
            if not listed and isinstance(definition.get("default", False), bool):
                listed = [True, False]
            kept = [it for it in listed if not isinstance(it, dict) or self.holds(name, it["when"])]
            if listed and not own <= self.values_of(kept):
                yield f"{variant} has a value that is not allowed"
            if not own or (len(own) > 1 and not groups and not definition.get("multi")):
                yield f"{variant} has a wrong number of values"
            if groups and not any(own <= self.values_of(flat(it)) for it in groups):
                yield f"{variant} mixes its groups"

    @staticmethod
    def values_of(listed: list[Any]) -> set[str]:
        return words([it["value"] if isinstance(it, dict) else it for it in listed])

    def package_faults(self, name: str) -> Iterator[str]:
        package = self.packages[name]
        if package["version"] not in [given[0] for given, _ in self.recipes[name]["version"]]:
            yield "its version is not in its recipe"
        if name in self.below(name):
            yield "it depends on itself"
        yield from self.variant_faults(name)
        expected: dict[str, set[str]] = {}
        for (spec, *_), named in self.applying(name, "depends_on"):
            target, types = parse(spec)[0].name, set(flat(named.get("type", ["build", "link"])))
            if types == {"test"}:
                continue
            if target not in self.direct(name) or not self.holds(target, spec):
                yield f"it lacks {spec}"
            if target not in package.get("languages", []):
                expected.setdefault(self.providers.get(target, target), set()).update(types)
        if expected != {it["name"]: set(it["types"]) for it in package["dependencies"]}:
            yield f"its dependencies should be {sorted(expected)}"
        for (spec, *_), _ in self.applying(name, "conflicts"):
            if self.holds(name, spec):
                yield f"it conflicts with {spec}"
        for given, named in self.applying(name, "requires"):
            count = sum(self.holds(name, it) for it in flat(given))
            if count == 0 or (count > 1 and named.get("policy") != "any_of"):
                yield f"it requires {given}"
        for given, _ in self.applying(name, "provides"):
            used = {self.providers.get(parse(it)[0].name) for it in flat(given)} - {None}
            if name in used and len(used) > 1:
                yield f"it provides {given} only together"

    def faults(self, spec: str) -> Iterator[str]:
        root = parse(spec)[0].name
        if root not in self.packages or not self.holds(root, spec):
            yield f"the solution is no {spec}"
            return
        if len(self.provided) != len(self.providers):
            yield "a virtual package has two providers"
        for name in sorted(self.packages.keys() - self.below(root) - {root}):
            yield f"nothing needs {name}"
        for name in self.packages:
            yield from (f"{name}: {fault}" for fault in self.package_faults(name))


if __name__ == "__main__":
    found_faults = list(Checker(Path(sys.argv[1]), json.load(sys.stdin)).faults(sys.argv[2]))
    sys.exit("\n".join(found_faults) if found_faults else 0)
