"""Counts how many of Spack's C and C++ recipes that import with no mark can be planned."""

import os
from concurrent.futures import ThreadPoolExecutor

from spack_recipes import prepare, reason, recipe_options


def main() -> None:
    parser = recipe_options(__doc__)
    parser.add_argument("--sample", type=int, help="how many to plan; the default is all")
    arguments = parser.parse_args()
    recipes = prepare(arguments)
    unmarked = recipes.unmarked(arguments.seed)
    names, planned = unmarked[: arguments.sample], 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = pool.map(lambda it: recipes.ask("solve", "--plan", it), names)
        for name, result in zip(names, results, strict=True):
            planned += result.returncode == 0
            if result.returncode != 0:
                print(f"{name}: {reason(result.stderr)}", flush=True)
    print(f"\n{len(unmarked)} recipes for C or C++ have no mark.")
    print(f"Of {len(names)}, {planned} can be planned ({planned / len(names):.1%}).")


main()
