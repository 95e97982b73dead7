"""The verdicts of a project's tests, under its own runner and under `hone test`.

Each run has a network namespace of its own. Names are counted, since tests in different Meson
suites may share one. The runners' statuses are ignored: a test that fails after both builds shows
no difference between them.
"""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from builds import Checkout, Failure

# With its loopback interface up.
ISOLATED = ("unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")

Verdicts = Counter[tuple[str, str]]
"""How often each name has passed, failed or been skipped."""


def from_junit(report: Path) -> Verdicts:
    def verdict(case: ElementTree.Element) -> str:
        tags = {child.tag: child.get("message", "SKIP_") for child in case}
        # CTest says "skipped" also of a test that it could not start, which has failed.
        if case.get("status") == "disabled" or tags.get("skipped", "").startswith("SKIP_"):
            return "skipped"
        return "failed" if tags.keys() & {"failure", "error", "skipped"} else "passed"

    cases = ElementTree.parse(report).iter("testcase")
    return Counter((case.attrib["name"], verdict(case)) for case in cases)


def from_meson_log(build: Path) -> Verdicts:
    tests = json.loads((build / "meson-info/intro-tests.json").read_text())
    names = sorted((test["name"] for test in tests), key=len, reverse=True)

    def plain(logged: str) -> str:
        """The log has the suite and the project first, in a form that varies with the version."""
        for name in names:
            if logged == name or logged.endswith((f" / {name}", f":{name}")):
                return str(name)
        raise Failure(f"Meson logged a test that it does not list: {logged}")

    lines = (build / "meson-logs/testlog.json").read_text().splitlines()
    results = map(json.loads, lines)
    words = {"OK": "passed", "EXPECTEDFAIL": "passed", "SKIP": "skipped"}
    return Counter((plain(it["name"]), words.get(it["result"], "failed")) for it in results)


def passing_with_runner(checkout: Checkout, ninja: Path, selection: Sequence[str]) -> Verdicts:
    step, build, report = "ninja-tests", checkout.build, checkout.work / "ninja-tests.xml"
    try:
        if checkout.project.meson:
            checkout.attempt(
                step, *ISOLATED, "meson", "test", "-C", build, *selection, NINJA=str(ninja)
            )
            passing = from_meson_log(build)
        else:
            checkout.attempt(
                step, *ISOLATED, "ctest", "--test-dir", build, "--output-junit", report, *selection
            )
            passing = from_junit(report)
    except (OSError, ElementTree.ParseError) as error:
        raise Failure(f"the tests left no report ({error}); see {checkout.log(step)}") from error
    if not any(verdict == "passed" for _, verdict in passing):
        raise Failure(f"no test passes after Ninja's build; see {checkout.log(step)}")
    return passing


def passing_with_hone(
    checkout: Checkout, hone: Path, options: Sequence[str], selection: Sequence[str]
) -> tuple[Verdicts, int]:
    """Also gives how many passes were reused."""
    report, events = checkout.work / "hone-tests.xml", checkout.work / "hone-tests.events"
    report.unlink(missing_ok=True)
    events.write_text("")
    command: list[str | Path] = [*ISOLATED, hone, "test", *options, "--junit", report]
    for_runner = ["--", *selection] if selection else []
    checkout.attempt("hone-tests", *command, *for_runner, HONE_EVENTS=str(events))
    lines = map(json.loads, events.read_text().splitlines())
    reused = sum(it.get("kind") == "test" and it["result"] == "restored" for it in lines)
    try:
        return from_junit(report), reused
    except (OSError, ElementTree.ParseError) as error:
        raise Failure(f"hone test left no report ({error})") from error


def compare_tests(ninja: Verdicts, hone: Verdicts) -> None:
    problems = [
        f"verdicts only with {builder}: {only.total()}, such as {' '.join(min(only))}"
        for builder, only in (("Ninja", ninja - hone), ("hone", hone - ninja))
        if only
    ]
    if problems:
        raise Failure("; ".join(problems))
