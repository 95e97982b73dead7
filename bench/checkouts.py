"""What hone restores in a second checkout, at a path of another length and depth.

The parts `release` and `debug` have default settings and the generator's choice of compiler, and
fail if hone's files are not Ninja's. `portable` has HONE_CACHE_PORTABLE=on, Clang and ThinLTO.
"""

import argparse
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from builds import Action, Checkout, Failure, Files, Project, describe, differing
from cache import PROJECTS
from measure import options, print_header, print_row

BUILD_TYPES = {"release": "Release", "debug": "Debug"}
PORTABLE = "portable"


def two_checkouts(project: Project, work: Path, part: str, **variables: str) -> list[Checkout]:
    variables["HONE_CACHE_DIR"] = str(work / "store")
    places = ("first", "second/at/a/longer/path")
    return [Checkout(project, work / place, part, variables) for place in places]


def with_ninja(checkout: Checkout, step: str, ninja: Path, mode: str) -> tuple[float, Files]:
    checkout.unpack()
    cpu = checkout.build_with_ninja(step, ninja, f"-DCMAKE_BUILD_TYPE={BUILD_TYPES[mode]}")
    made = checkout.made()
    checkout.set_aside(step)
    return cpu, made


def with_hone(checkout: Checkout, hone: Path, *choices: str) -> tuple[float, list[Action], Files]:
    """Configures first, so that the CPU seconds and the actions are the build's alone."""
    checkout.unpack()
    place = ("-B", str(checkout.build))
    checkout.run("hone", hone, "configure", *place, *choices, *checkout.project.defines)
    cpu, actions = checkout.build_with_hone("hone", hone, *place)
    made = checkout.made()
    checkout.set_aside("hone")
    return cpu, actions, made


def by_default(project: Project, work: Path, ninja: Path, hone: Path, mode: str) -> None:
    first, second = two_checkouts(project, work, mode)
    _, ninja_first = with_ninja(first, "ninja", ninja, mode)
    ninja_cpu, expected = with_ninja(second, "ninja", ninja, mode)
    with_hone(first, hone, "--mode", mode)
    cpu, actions, made = with_hone(second, hone, "--mode", mode)

    compiles = second.compiles(actions, made)
    if not compiles:
        raise Failure("hone's events name no compile")
    # The object of a source outside the source directory is named by the source's whole path.
    counterpart = {name: name.replace(str(second.tree), str(first.tree)) for name in compiles}
    if unmatched := [name for name in compiles if counterpart[name] not in ninja_first]:
        raise Failure(f"Ninja's first checkout has no object for {unmatched[0]}")
    same = [name for name in compiles if ninja_first[counterpart[name]] == expected.get(name)]

    wrong = differing(expected, made)
    unsteady: set[str] = set()
    if wrong:
        unsteady = wrong & differing(expected, with_ninja(second, "ninja-again", ninja, mode)[1])
        wrong -= unsteady
    print_row(
        project.name,
        mode,
        str(len(compiles)),
        str(len(same)),
        str(sum(compiles[name] == "restored" for name in same)),
        f"{cpu / ninja_cpu:.2f} ({cpu:.1f} s to {ninja_cpu:.1f} s)",
        f"{len(wrong)} of {len(expected)}"
        + f", and {len(unsteady)} that Ninja does not repeat" * bool(unsteady),
    )
    if wrong:
        raise Failure(f"these differ from Ninja's: {describe(wrong, expected, made)}")


def portably(project: Project, work: Path, hone: Path, llvm: str) -> None:
    variables = {"HONE_CACHE_PORTABLE": "on", "CC": f"clang{llvm}", "CXX": f"clang++{llvm}"}
    first, second = two_checkouts(project, work, PORTABLE, **variables)
    choices = ("--mode", "release-debug", "--lto", "thin")
    with_hone(first, hone, *choices)
    tools = [
        action
        for action in with_hone(second, hone, *choices)[1]
        if action.kind in ("compile", "archive", "link") or action.kind.startswith("lto-")
    ]
    if not tools:
        raise Failure("hone's events name no compile, archive or link")
    ran = Counter(action.kind for action in tools if action.result != "restored")
    print_row(
        project.name,
        f"{len(tools) - ran.total()} of {len(tools)}",
        ", ".join(f"{count} `{kind}`" for kind, count in sorted(ran.items())) or "none",
    )


def measure(project: Project, part: str, given: argparse.Namespace) -> list[str]:
    """What went wrong, if anything."""
    # Not under --scratch, which goes when the run ends, and with it a failure's logs.
    work, hone = Path(tempfile.mkdtemp(prefix="checkouts-")).resolve(), given.hone.with_name("hone")
    try:
        if part == PORTABLE:
            portably(project, work, hone, given.llvm)
        else:
            by_default(project, work, given.ninja, hone, part)
    except Failure as failure:
        return [f"{project.name}, {part}: {failure}; the builds are in {work}"]
    shutil.rmtree(work)
    return []


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--only", choices=[project.name for project in PROJECTS], action="append")
    parser.add_argument("--part", choices=[*BUILD_TYPES, PORTABLE], action="append")
    given = parser.parse_args()
    projects = [project for project in PROJECTS if project.name in (given.only or [project.name])]
    parts = given.part or [*BUILD_TYPES, PORTABLE]
    failures = []
    if modes := [mode for mode in BUILD_TYPES if mode in parts]:
        print_header(
            "Project",
            "Mode",
            "Compiles",
            "The same in both with Ninja",
            "Of those, restored",
            "CPU, as a ratio to Ninja's",
            "Files unlike Ninja's",
        )
        for mode in modes:
            for project in projects:
                failures += measure(project, mode, given)
    if PORTABLE in parts:
        print_header("Project", "Portable: restored", "Run")
        for project in projects:
            failures += measure(project, PORTABLE, given)
    if failures:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
