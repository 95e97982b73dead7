"""Checks that hone leaves the same bytes as CMake or Meson and Ninja, and gives the same verdicts.

hone builds each project with an empty store, and then again from that store. CC and CXX choose the
compilers. The builds and logs of a project that fails are kept.
"""

import argparse
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "bench"))

from builds import ROOT, Checkout, Failure, Files, describe, differing
from passing import compare_tests, passing_with_hone, passing_with_runner
from projects import CASES, Case


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def hone_options(checkout: Checkout) -> list[str]:
    """None, where the project allows."""
    options = list(checkout.project.defines)
    if checkout.project.meson and (checkout.source / "CMakeLists.txt").exists():
        options += ["--generator", "meson"]
    # With options or compilers, hone would give the directory another name.
    is_bare = not options and not {"CC", "CXX"} & os.environ.keys()
    return [] if is_bare else [*options, "-B", str(checkout.build)]


def compare_files(
    checkout: Checkout, ninja: Path, expected: Files, builds: dict[str, Files]
) -> tuple[str, list[str]]:
    """A summary, and what is wrong."""
    wrong = {step: differing(expected, made) for step, made in builds.items()}
    suspects = set().union(*wrong.values())
    excused: set[str] = set()
    if suspects:
        checkout.unpack()
        checkout.build_with_ninja("ninja-again", ninja)
        excused = suspects & differing(expected, checkout.made())
        # That a file's bytes vary is no excuse for its absence.
        excused -= {name for made in builds.values() for name in expected.keys() - made.keys()}
        checkout.set_aside("ninja-again")
    problems = [
        f"{step}, {count(len(left), 'difference')}: {describe(left, expected, builds[step])}"
        for step, names in wrong.items()
        if (left := names - excused)
    ]
    compared = len(expected.keys() - excused)
    if not compared:
        problems.append("no files were compared")
    summary = count(compared, "file")
    if excused:
        summary += f" (and excused, as two Ninja builds differ too: {', '.join(sorted(excused))})"
    return summary, problems


def check(case: Case, work: Path, given: argparse.Namespace) -> tuple[str, list[str]]:
    """A summary, and what is wrong."""
    # json-c's tests would run under Valgrind, where there is one, and take far longer.
    variables = {"HONE_CACHE_DIR": str(work / "store"), "USE_VALGRIND": "0"}
    if given.jobs:
        variables |= {"HONE_JOBS": str(given.jobs), "MESON_TESTTHREADS": str(given.jobs)}
    checkout, hone = Checkout(case.project, work, "default", variables), given.programs / "hone"
    problems = []

    checkout.unpack()
    checkout.build_with_ninja("ninja", given.ninja)
    expected = checkout.made()
    passing = None if case.tests is None else passing_with_runner(checkout, given.ninja, case.tests)
    checkout.set_aside("ninja")

    checkout.unpack()
    options = hone_options(checkout)
    checkout.build_with_hone("cold", hone, *options)
    cold = checkout.made()
    if not checkout.build.is_dir():
        raise Failure(f"hone did not build in {checkout.build}; see {checkout.log('cold')}")

    def test(step: str) -> int:
        """Gives how many passes were reused."""
        if passing is None:
            return 0
        verdicts, reused = passing_with_hone(checkout, hone, options, case.tests or ())
        try:
            compare_tests(passing, verdicts)
        except Failure as failure:
            problems.append(f"{step}, {failure}; see {checkout.log('hone-tests')}")
        return reused

    test("cold")
    checkout.build.rename(work / "cold")

    _, actions = checkout.build_with_hone("warm", hone, *options)
    warm = checkout.made()
    reused = test("warm")
    checkout.set_aside("warm")
    results = list(checkout.compiles(actions, warm).values())
    if "restored" not in results:
        problems.append("warm, no compile was restored")

    files, wrong = compare_files(checkout, given.ninja, expected, {"cold": cold, "warm": warm})
    tests = (
        "no tests" if passing is None else f"{reused} of {count(passing.total(), 'test')} reused"
    )
    restored = f"{results.count('restored')} of {count(len(results), 'compile')} restored"
    return f"{files}, {tests}, {restored}", wrong + problems


def passes(case: Case, given: argparse.Namespace) -> bool:
    started = time.monotonic()
    scratch = Path(tempfile.mkdtemp(prefix=f"same-build-{case.project.name}-")).resolve()
    try:
        summary, problems = check(case, scratch, given)
    except Failure as failure:
        summary, problems = "not compared", [str(failure)]
    parts = [f"{summary}, {time.monotonic() - started:.0f} s", *problems]
    if problems:
        parts.append(f"the builds and logs are in {scratch}")
    else:
        shutil.rmtree(scratch)
    print(f"{'FAIL' if problems else 'ok':4} {case.project.name}: {'; '.join(parts)}", flush=True)
    return not problems


def main() -> int:
    cases = {case.project.name: case for case in CASES}
    parser = argparse.ArgumentParser(prog="test-same-build", description=__doc__)
    add = parser.add_argument
    add("projects", nargs="*", metavar="PROJECT", help=f"by default all of: {', '.join(cases)}")
    add("--programs", type=Path, required=True, metavar="DIR", help="where hone and hone-ninja are")
    add("--ninja", type=Path, default=ROOT / "target/tools/bin/ninja", help="the real Ninja")
    add("-j", "--jobs", type=int, metavar="N", help="run N commands at once")
    given = parser.parse_intermixed_args()
    given.programs, given.ninja = given.programs.absolute(), given.ninja.absolute()
    for program in (given.programs / "hone", given.programs / "hone-ninja", given.ninja):
        if not os.access(program, os.X_OK):
            parser.error(f"there is no program {program}")
    for name in given.projects:
        if name not in cases:
            parser.error(f"there is no project '{name}'")
    results = [passes(cases[name], given) for name in given.projects or cases]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
