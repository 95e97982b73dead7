"""What the two options of staged links do to a cold link: merging modules, and ordering inputs."""

import shutil
import subprocess
from pathlib import Path

from edit_series import PROGRAMS
from lto_build import Build, count_backends
from measure import options, print_header, print_row, run_command

TINY_MODULES = 200


def compare(label: str, setting: str, hone: Path, directory: Path, command: list[str]) -> None:
    cells = []
    for value in ("off", "on"):
        shutil.rmtree(directory / ".hone", ignore_errors=True)
        events = directory / "events"
        events.write_text("")
        variables = {setting: value, "HONE_CACHE": "off", "HONE_EVENTS": str(events)}
        cost = run_command([str(hone), "link", "--", *command], directory, variables)
        cells += [str(count_backends(events)), f"{cost.cpu:.2f}"]
    print_row(label, f"`{setting}`", *cells)


def tiny_modules(directory: Path, clang: str) -> list[str]:
    """One function in each, as generated code often has."""
    directory.mkdir()
    for number in range(TINY_MODULES):
        text = f"int f{number}(int x) {{ return x * {number} + x / {number + 3}; }}\n"
        (directory / f"m{number}.c").write_text(text)
    names = [f"m{number}" for number in range(TINY_MODULES)]
    flags = [clang, "-O2", "-flto=thin", "-fPIC"]
    subprocess.run([*flags, "-c", *(f"{name}.c" for name in names)], cwd=directory, check=True)
    return [*flags, "-fuse-ld=lld", "-shared", *(f"{name}.o" for name in names), "-o", "all.so"]


def main() -> None:
    given = options(__doc__).parse_args()
    hone, scratch = given.hone.with_name("hone"), given.scratch
    merge, order = "HONE_LTO_MERGE_MODULES", "HONE_LTO_ORDER_INPUTS"
    print_header("Link", "Option", "Backends, off", "CPU s, off", "Backends, on", "CPU s, on")
    tiny = tiny_modules(scratch / "tiny", f"clang{given.llvm}")
    compare(f"{TINY_MODULES} one-line modules", merge, hone, scratch / "tiny", tiny)

    lua = Build(PROGRAMS["lua"], False, given.llvm, given.ninja, scratch / "lua")
    lua.compile()
    compare("Lua", merge, hone, lua.directory, lua.command)
    compare("Lua", order, hone, lua.directory, lua.command)

    # A program that names a library twice, static first, as chains of dependencies often do.
    start = [word for word in lua.command if not word.endswith((".o", ".a"))][:-2]
    main_object = "src/lua.c.o"
    library = [word for word in lua.command if word.endswith(".o") and word != main_object]
    subprocess.run([f"llvm-ar{given.llvm}", "rc", "lua.a", *library], cwd=lua.directory, check=True)
    shared = [*start, "-fPIC", "-fno-lto", "-shared", "-o", "lua.so"]
    sources = [f"sources/{word.removesuffix('.o')}" for word in library]
    subprocess.run([*shared, "-O0", *sources], cwd=lua.directory, check=True)
    both = [*start, main_object, "lua.a", "./lua.so", "-o", "program"]
    compare("Lua, an archive before the same shared library", order, hone, lua.directory, both)


if __name__ == "__main__":
    main()
