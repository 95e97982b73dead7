"""Installs a random sample of Spack's unmarked C and C++ recipes, from Debian's sources."""

import json
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

from debian_sources import Archive, archives
from measure import print_header, print_row
from spack_recipes import Recipes, prepare, reason, recipe_options

RELEASE = re.compile(r'^version\("([^"]+)", sha256 = "(\w{64})"', re.MULTILINE)
EXTRA = re.compile(r'^(?:resource|patch)\(.*sha256 = "(\w{64})"', re.MULTILINE)
TIMED_OUT = 124


def releases(recipes: Recipes, name: str, debian: dict[str, Archive]) -> dict[str, Archive]:
    found = RELEASE.findall(recipes.text(name))
    return {version: debian[sha256] for version, sha256 in found if sha256 in debian}


def request(
    recipes: Recipes, name: str, debian: dict[str, Archive]
) -> tuple[str, dict[str, Archive]] | None:
    """A spec that keeps the packages to be built to Debian's versions, and their archives."""
    specs = [name + "@=" + ",=".join(releases(recipes, name, debian))]
    while (solved := recipes.ask("solve", "--json", " ^".join(specs))).returncode == 0:
        packages = json.loads(solved.stdout)["packages"]
        built = [it for it in packages if "external" not in it and it["build_system"] != "bundle"]
        offers = {it["name"]: releases(recipes, it["name"], debian) for it in built}
        if not all(offers.values()):
            return None
        others = [it["name"] for it in built if it["version"] not in offers[it["name"]]]
        if not others:
            return " ^".join(specs), {it["name"]: offers[it["name"]][it["version"]] for it in built}
        specs += [it + "@=" + ",=".join(offers[it]) for it in others]
    return None


def can_fetch(
    recipes: Recipes,
    spec: str,
    sources: dict[str, Archive],
    debian: dict[str, Archive],
    mirror: Path,
) -> bool:
    """Fills the mirror. Any failure but a missing file is left for the installation to show."""
    extras = [it for name in sources for it in EXTRA.findall(recipes.text(name)) if it in debian]
    for archive in [*sources.values(), *(debian[it] for it in extras)]:
        archive.download(mirror)
    return "cannot download" not in recipes.ask("fetch", "--mirror", str(mirror), spec).stderr


def main() -> None:
    parser = recipe_options(__doc__)
    parser.add_argument("--sample", type=int, default=40, help="how many to install")
    parser.add_argument("--seconds", type=int, default=300, help="the time limit for each")
    parser.add_argument("--megabytes", type=int, default=10, help="the limit on a graph's archives")
    parser.add_argument("--jobs", default="1", help="for each build")
    arguments = parser.parse_args()
    recipes, debian = prepare(arguments), archives(arguments.scratch / "apt")
    mirror: Path = arguments.scratch / "mirror"
    mirror.mkdir(exist_ok=True)
    pool = [it for it in recipes.unmarked(arguments.seed) if releases(recipes, it, debian)]
    print(f"Debian has a version of {len(pool)} recipes for C or C++ that have no mark.")
    install = ["install", "--mode", "debug", "--mirror", str(mirror), "-j", arguments.jobs]
    outcomes, passed_over = Counter[str](), Counter[str]()
    print_header("Recipe", "Packages to build", "Seconds", "Outcome", "Error")
    for name in pool:
        if outcomes.total() == arguments.sample:
            break
        spec, sources = request(recipes, name, debian) or ("", {})
        if not spec:
            passed_over["Debian's versions make no graph"] += 1
        elif not sources:
            passed_over["the system has it"] += 1
        elif sum(it.size for it in sources.values()) > arguments.megabytes * 1_000_000:
            passed_over["too large"] += 1
        elif not can_fetch(recipes, spec, sources, debian, mirror):
            passed_over["Debian lacks a patch or a resource"] += 1
        else:
            command = ["timeout", str(arguments.seconds), *recipes.command(*install, spec)]
            started = time.perf_counter()
            result = subprocess.run(command, cwd=mirror, capture_output=True, text=True)
            seconds = f"{time.perf_counter() - started:.0f}"
            outcome = {0: "installed", TIMED_OUT: "out of time"}.get(result.returncode, "failed")
            outcomes[outcome] += 1
            print_row(name, str(len(sources)), seconds, outcome, reason(result.stderr))
    print(f"\nOf {outcomes.total()}: {dict(outcomes)}\nPassed over: {dict(passed_over)}")


main()
