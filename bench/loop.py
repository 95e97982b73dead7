"""From a fresh checkout to finished tests: hone beside the generator, Ninja or Make, and ccache."""

import json
import shutil
import statistics
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from builds import Checkout, Failure, Project
from measure import options, print_header, print_row


@dataclass(frozen=True)
class Case:
    project: Project
    autotools: tuple[str, ...] | None = None
    """The options of `configure`, for a project that is built with it."""


CASES = [
    Case(Project("jansson", defines=("-DJANSSON_BUILD_DOCS=OFF",))),
    Case(Project("json-c", defines=("-DDISABLE_WERROR=ON",))),
    Case(
        Project(
            "libxkbcommon",
            defines=tuple(
                f"-Denable-{it}=false" for it in ("x11", "wayland", "docs", "xkbregistry")
            ),
            meson=True,
        )
    ),
    Case(Project("jq"), ("--without-oniguruma", "--disable-docs", "--disable-valgrind")),
    Case(Project("libyaml"), ()),
]


def with_peers(case: Case, checkout: Checkout, ninja: Path) -> tuple[bool, float]:
    """Whether the tests passed, and the CPU seconds of the whole loop."""
    build, defines = checkout.source / "build", case.project.defines
    steps: list[list[str | Path]]
    if case.autotools is not None:
        steps = [["autoreconf", "-fi"], ["./configure", *case.autotools], ["make", "-j3"]]
        tests: list[str | Path] = ["make", "-j3", "check"]
    elif case.project.meson:
        steps = [["meson", "setup", build, *defines], [ninja, "-C", build]]
        tests = ["meson", "test", "-C", build]
    else:
        launchers = [f"-DCMAKE_{it}_COMPILER_LAUNCHER=ccache" for it in ("C", "CXX")]
        steps = [
            [
                "cmake",
                "-GNinja",
                "-B",
                build,
                f"-DCMAKE_MAKE_PROGRAM={ninja}",
                *launchers,
                *defines,
            ],
            [ninja, "-C", build],
        ]
        tests = ["ctest", "--test-dir", build]
    variables = {"NINJA": str(ninja)}
    if case.autotools is not None or case.project.meson:
        variables |= {"CC": "ccache cc", "CXX": "ccache c++"}
    cpu = sum(checkout.run("peers", *step, **variables) for step in steps)
    passed, testing = checkout.attempt("peers", *tests, **variables)
    return passed, cpu + testing


def with_hone(case: Case, checkout: Checkout, hone: Path) -> tuple[bool, float]:
    asked = list(case.project.defines)
    if case.autotools is not None:
        asked = ["--generator=autotools", *(f"--generator-argument={it}" for it in case.autotools)]
    events = checkout.work / "events"
    events.write_text("")
    # With a compiler named, Meson does not add ccache.
    variables = {"HONE_EVENTS": str(events), "CC": "cc", "CXX": "c++"}
    cpu = checkout.run("hone", hone, "build", *asked, **variables)
    passed, testing = checkout.attempt("hone", hone, "test", *asked, **variables)
    return passed, cpu + testing


def reused_tests(events: Path) -> str:
    lines = map(json.loads, events.read_text().splitlines())
    results = Counter(line["result"] for line in lines if line.get("kind") == "test")
    return f"{results['restored']} of {results.total()}"


def measure(case: Case, scratch: Path, ninja: Path, hone: Path, rounds: tuple[int, int]) -> None:
    work = scratch / case.project.name
    # json-c's tests would run under Valgrind, where there is one.
    variables = {"HONE_CACHE_DIR": str(work / "store"), "USE_VALGRIND": "0"}
    checkout = Checkout(case.project, work, "default", variables)
    cells = []
    for is_cold, count in zip((True, False), rounds, strict=True):
        costs: dict[str, list[float]] = {"peers": [], "hone": []}
        verdicts = set()
        for number in range(count):
            if is_cold:
                checkout.empty_ccache()
                shutil.rmtree(work / "store", ignore_errors=True)
            # The order turns with each round.
            for name in sorted(costs, reverse=number % 2 == 1):
                shutil.rmtree(checkout.tree, ignore_errors=True)
                checkout.unpack()
                if name == "hone":
                    passed, cpu = with_hone(case, checkout, hone)
                else:
                    passed, cpu = with_peers(case, checkout, ninja)
                costs[name].append(cpu)
                verdicts.add(passed)
        if len(verdicts) > 1:
            raise Failure(f"the tests pass only with one of hone and its peers; see {work}")
        peers, own = (statistics.median(it) for it in costs.values())
        ratio = own / peers if is_cold else peers / own
        cells += [f"{peers:.2f} s", f"{own:.2f} s", f"{ratio:.2f}"]
    print_row(case.project.name, *cells, reused_tests(work / "events"))


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--only", nargs="+", choices=[case.project.name for case in CASES])
    parser.add_argument("--cold-rounds", type=int, default=2)
    parser.add_argument("--warm-rounds", type=int, default=3)
    given = parser.parse_args()
    print_header(
        "Project",
        *("Cold CPU, peers", "hone", "hone / peers"),
        *("Warm CPU, peers", "hone", "peers / hone"),
        "Tests reused",
    )
    hone, rounds = given.hone.with_name("hone"), (given.cold_rounds, given.warm_rounds)
    for case in CASES:
        if not given.only or case.project.name in given.only:
            try:
                measure(case, given.scratch, given.ninja, hone, rounds)
            except Failure as failure:
                raise SystemExit(f"{case.project.name}: {failure}") from failure


if __name__ == "__main__":
    main()
