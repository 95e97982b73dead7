"""Which of a project's tests pass, under its own runner and under `hone test`.

Names are counted, since tests in different Meson suites may share one. The runners' statuses are
ignored: a test that fails after both builds shows no difference between them.
"""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from builds import Checkout, Failure


def from_junit(report: Path) -> Counter[str]:
    return Counter(
        case.attrib["name"]
        for case in ElementTree.parse(report).iter("testcase")
        if not any(child.tag in ("failure", "error", "skipped") for child in case)
        and case.get("status") != "disabled"
    )


def from_meson_log(build: Path) -> Counter[str]:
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
    return Counter(plain(it["name"]) for it in results if it["result"] in ("OK", "EXPECTEDFAIL"))


def passing_with_runner(checkout: Checkout, ninja: Path, selection: Sequence[str]) -> Counter[str]:
    step, build, report = "ninja-tests", checkout.build, checkout.work / "ninja-tests.xml"
    try:
        if checkout.project.meson:
            checkout.attempt(step, "meson", "test", "-C", build, *selection, NINJA=str(ninja))
            passing = from_meson_log(build)
        else:
            checkout.attempt(
                step, "ctest", "--test-dir", build, "--output-junit", report, *selection
            )
            passing = from_junit(report)
    except (OSError, ElementTree.ParseError) as error:
        raise Failure(f"the tests left no report ({error}); see {checkout.log(step)}") from error
    if not passing:
        raise Failure(f"no test passes after Ninja's build; see {checkout.log(step)}")
    return passing


def passing_with_hone(
    checkout: Checkout, hone: Path, options: Sequence[str], selection: Sequence[str]
) -> Counter[str]:
    report = checkout.work / "hone-tests.xml"
    for_runner = ["--", *selection] if selection else []
    checkout.attempt("hone-tests", hone, "test", *options, "--junit", report, *for_runner)
    try:
        return from_junit(report)
    except (OSError, ElementTree.ParseError) as error:
        raise Failure(f"hone test left no report ({error})") from error


def compare_tests(ninja: Counter[str], hone: Counter[str]) -> None:
    problems = [
        f"tests that pass only with {builder}: {only.total()}, such as {min(only)}"
        for builder, only in (("Ninja", ninja - hone), ("hone", hone - ninja))
        if only
    ]
    if problems:
        raise Failure("; ".join(problems))
