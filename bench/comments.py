"""The rebuild after a comment is reworded in a common header: hone beside Ninja with ccache."""

import itertools
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from builds import Checkout, Failure, Project, differing
from measure import options, print_header, print_row


@dataclass(frozen=True)
class Case:
    project: Project
    header: str
    word: str
    """Its first use in the header is in a comment."""


CASES = [
    Case(
        Project("googletest", defines=("-Dgtest_build_samples=ON", "-DBUILD_GMOCK=OFF")),
        "googletest/include/gtest/internal/gtest-port.h",
        "Low-level",
    ),
    Case(
        Project("double-conversion", defines=("-DBUILD_TESTING=ON",)),
        "double-conversion/utils.h",
        "Redistribution",
    ),
]


def reword(checkout: Checkout, case: Case) -> None:
    header = checkout.source / case.header
    header.write_text(header.read_text().replace(case.word, f"{case.word} (again)", 1))
    # ccache's direct mode passes over files that have only just been written.
    time.sleep(1.1)


def measure(
    case: Case, checkout: Checkout, mode: str, tools: tuple[Path, Path], rounds: int
) -> list[str]:
    ninja, hone = tools
    build_type = f"-DCMAKE_BUILD_TYPE={mode}"
    launchers = [f"-DCMAKE_{it}_COMPILER_LAUNCHER=ccache" for it in ("C", "CXX")]
    asked = [*case.project.defines, build_type, "-B", str(checkout.build)]
    theirs, own, compiles = [], [], 0

    checkout.unpack()
    checkout.build_with_ninja("ccache", ninja, build_type, *launchers)
    for _ in range(rounds):
        reword(checkout, case)
        theirs.append(checkout.run("ccache", ninja, "-C", checkout.build))
    # ccache's objects have the checksums of the old header, so the reference is a plain build.
    checkout.run("plain", ninja, "-C", checkout.build, "-t", "clean")
    checkout.run("plain", ninja, "-C", checkout.build, CCACHE_DISABLE="1")
    expected = checkout.made()
    checkout.set_aside("peers")

    checkout.unpack()
    checkout.build_with_hone("hone", hone, *asked)
    for _ in range(rounds):
        reword(checkout, case)
        cpu, actions = checkout.build_with_hone("hone", hone, *asked)
        own.append(cpu)
        compiles += sum(it.kind == "compile" and it.result == "ran" for it in actions)
    if wrong := differing(expected, checkout.made()):
        raise Failure(f"these differ from a plain build's: {', '.join(sorted(wrong))}")
    peer, mine = statistics.median(theirs), statistics.median(own)
    return [f"{peer:.2f} s", f"{mine:.2f} s", f"{peer / mine:.1f}", str(compiles)]


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--only", nargs="+", choices=[case.project.name for case in CASES])
    parser.add_argument("--rounds", type=int, default=3, help="edits for each contender")
    given = parser.parse_args()
    tools = (given.ninja, given.hone.with_name("hone"))
    compilers = {"GCC": ("gcc", "g++"), "Clang": (f"clang{given.llvm}", f"clang++{given.llvm}")}
    print_header("Project", "Build", "CPU, ccache", "hone", "ccache / hone", "Compiles by hone")
    for case, name, mode in itertools.product(CASES, compilers, ("Debug", "Release")):
        if given.only and case.project.name not in given.only:
            continue
        work = given.scratch / f"{case.project.name}-{name}-{mode}"
        cc, cxx = compilers[name]
        variables = {"HONE_CACHE_DIR": str(work / "store"), "CC": cc, "CXX": cxx}
        checkout = Checkout(case.project, work, "default", variables)
        try:
            cells = measure(case, checkout, mode, tools, given.rounds)
        except Failure as failure:
            raise SystemExit(f"{case.project.name}: {failure}") from failure
        print_row(case.project.name, f"{name}, {mode}", *cells)


if __name__ == "__main__":
    main()
