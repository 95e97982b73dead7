"""Rebuilds of Lua with ThinLTO: hone beside Ninja with lld's --thinlto-cache-dir."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from measure import Cost, median, options, print_header, print_row, run

# Each edit adds a store at the start of a function. The first four are too large to be imported.
EDITS = [
    ("lapi.c", "lua_gc", "large"),
    ("ldo.c", "lua_resume", "large"),
    ("lgc.c", "luaC_fullgc", "large"),
    ("ltable.c", "luaH_resize", "large"),
    ("lapi.c", "lua_gettop", "small"),
]

CHECK = "local t = {} for i = 1, 1000 do t[i] = i end collectgarbage() assert(#t == 1000)"


@dataclass(frozen=True)
class Contender:
    program: Path
    build: Path
    link_flags: str
    count_backends: Callable[[], int]
    """How many backends have run so far."""


def manifest(sources: Path, clang: str, link_flags: str) -> str:
    names = sorted(path.stem for path in sources.glob("*.c") if path.stem != "luac")
    compiles = "".join(f"build {name}.o: cc {sources / name}.c\n" for name in names)
    return f"""\
rule cc
  command = {clang} -O3 -flto=thin -DLUA_USE_LINUX -MD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
rule link
  command = {clang} -O3 -flto=thin -fuse-ld=lld {link_flags} $in -lm -o $out
{compiles}build lua: link {" ".join(f"{name}.o" for name in names)}
"""


def edit(file: Path, function: str, serial: int) -> None:
    """Makes the function do something new, on the line that opens it."""
    lines = file.read_text().splitlines(keepends=True)
    start = next(n for n, text in enumerate(lines) if f" {function} (" in text and text[0] != " ")
    opening = next(n for n in range(start, len(lines)) if "{" in lines[n])
    store = f"{{ {{ volatile int edit = {serial}; (void)edit; }}"
    lines[opening] = lines[opening].replace("{", store, 1)
    file.write_text("".join(lines))


def build(contender: Contender) -> tuple[Cost, int]:
    before = contender.count_backends()
    cost = run(contender.program, contender.build)
    subprocess.run([contender.build / "lua", "-e", CHECK], check=True)
    return cost, contender.count_backends() - before


def compare(label: str, contenders: list[Contender], rounds: int, step: Callable[[], None]) -> None:
    results: list[list[tuple[Cost, int]]] = [[], []]
    for number in range(rounds):
        step()
        for index in (number % 2, 1 - number % 2):
            results[index].append(build(contenders[index]))
    lld, hone = (median([cost for cost, _ in result]).cpu for result in results)
    backends = (str(result[-1][1]) for result in results)
    print_row(label, *backends, f"{lld:.2f}", f"{hone:.2f}", f"{lld / hone:.2f}")


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    scratch: Path = given.scratch
    corpus = Path(__file__).parent.parent / "scripts" / "corpus"
    subprocess.run([corpus, "lua", scratch / "lua"], check=True)
    sources, events, store = scratch / "lua" / "src", scratch / "events", scratch / "store"
    os.environ.update(HONE_EVENTS=str(events), HONE_CACHE_DIR=str(store))

    def lld_backends() -> int:
        return len(list((scratch / "ninja" / "cache").glob("llvmcache-*")))

    def hone_backends() -> int:
        actions = map(json.loads, events.read_text().splitlines() if events.exists() else [])
        return sum((a.get("kind"), a.get("result")) == ("lto-codegen", "ran") for a in actions)

    contenders = [
        Contender(given.ninja, scratch / "ninja", "-Wl,--thinlto-cache-dir=cache", lld_backends),
        Contender(given.hone, scratch / "hone", "", hone_backends),
    ]

    def start_afresh() -> None:
        shutil.rmtree(store, ignore_errors=True)
        for contender in contenders:
            shutil.rmtree(contender.build, ignore_errors=True)
            contender.build.mkdir()
            text = manifest(sources, f"clang{given.llvm}", contender.link_flags)
            (contender.build / "build.ninja").write_text(text)

    print_header("Build", "lld's backends", "hone's", "Ninja, CPU s", "hone, CPU s", "Ninja / hone")
    compare("Cold", contenders, given.rounds, start_afresh)
    serials = iter(range(1, 1 << 30))
    for file, function, size in EDITS:

        def step(file: str = file, function: str = function) -> None:
            edit(sources / file, function, next(serials))

        compare(f"Edit to `{function}` ({size})", contenders, given.rounds, step)


if __name__ == "__main__":
    main()
