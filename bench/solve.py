"""Imports a checkout of Spack's packages, times solves, and checks each solution independently."""

import json
import os
import random
import statistics
import subprocess
import time
from pathlib import Path

from check_solution import Checker
from measure import median, options, print_header, print_row, run_command

SPECS = ["comgr@6.3.3 +asan", "llvm@17 +clang", "hdf5+mpi", "python", "trilinos"]


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("spack", type=Path, help="a directory with Spack's package.py files")
    parser.add_argument("--sample", type=int, default=200, help="how many others to solve")
    arguments = parser.parse_args()
    hone, recipes = str(arguments.hone.with_name("hone")), arguments.scratch / "recipes"

    # What this user has installed or found would change the solutions.
    os.environ["HONE_PKG_DIR"] = str(arguments.scratch / "packages")

    started = time.perf_counter()
    command = [hone, "pkg", "import", "--json", str(arguments.spack), str(recipes)]
    counts = json.loads(subprocess.check_output(command))["counts"]
    print(f"Imported in {time.perf_counter() - started:.1f} s: {counts}")
    solve = [hone, "pkg", "solve", "--json", "--fresh", "--recipes", str(recipes)]

    def checked(spec: str) -> tuple[float, int]:
        """The seconds, and how many packages the solution has."""
        started = time.perf_counter()
        result = subprocess.run([*solve, spec], capture_output=True, cwd=arguments.scratch)
        seconds = time.perf_counter() - started
        if b"there is no solution" in result.stderr:
            return seconds, 0
        result.check_returncode()
        checker = Checker(recipes, json.loads(result.stdout))
        if faults := list(checker.faults(spec)):
            raise SystemExit(f"the solution of {spec} is wrong: {faults}")
        return seconds, len(checker.packages)

    print_header("Spec", "Packages", "Seconds", "CPU seconds")
    for spec in SPECS:
        size = checked(spec)[1]
        cost = median([run_command([*solve, spec], arguments.scratch, {}) for _ in range(7)])
        print_row(f"`{spec}`", str(size), f"{cost.wall:.2f}", f"{cost.cpu:.2f}")

    names = sorted(it.parent.name for it in recipes.glob("*/recipe.hone"))
    names = [it for it in names if "\nversion(" in (recipes / it / "recipe.hone").read_text()]
    results = {it: checked(it) for it in random.Random(1).sample(names, arguments.sample)}
    times = sorted((seconds, name) for name, (seconds, _) in results.items())
    unsolved = [name for name, (_, size) in results.items() if not size]
    print(f"\n{len(results)} at random: median {statistics.median(it[0] for it in times):.2f} s")
    print(f"{sum(it[0] >= 1 for it in times)} took a second or more; the slowest: {times[-5:]}")
    print(f"{len(unsolved)} have no solution: {unsolved}")


main()
