"""What the benchmarks of imported recipes share: the recipes, and hone set up to use only those."""

import argparse
import hashlib
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from measure import options


@dataclass(frozen=True)
class Recipes:
    hone: Path
    directory: Path

    def command(self, *arguments: str) -> list[str]:
        return [str(self.hone), "pkg", *arguments, "--offline", "--recipes", str(self.directory)]

    def ask(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = self.command(*arguments)
        return subprocess.run(command, cwd=self.directory, capture_output=True, text=True)

    def text(self, name: str) -> str:
        return (self.directory / name / "recipe.hone").read_text()

    def unmarked(self, seed: int) -> list[str]:
        """The recipes for C or C++ that have no mark, shuffled.

        The order is that of a hash, so a sample changes little when more recipes import.
        """

        def is_wanted(text: str) -> bool:
            is_c = re.search(r'^depends_on\("(c|cxx)"', text, re.MULTILINE)
            return bool(is_c) and "\nunconverted(" not in text

        names = [it.parent.name for it in self.directory.glob("*/recipe.hone")]
        names = [it for it in names if is_wanted(self.text(it))]
        return sorted(names, key=lambda it: hashlib.sha256(f"{seed} {it}".encode()).digest())


def recipe_options(description: str | None) -> argparse.ArgumentParser:
    parser = options(description)
    parser.add_argument("spack", type=Path, help="a checkout of Spack's packages")
    parser.add_argument("--seed", type=int, default=1, help="decides the sample")
    return parser


def prepare(arguments: argparse.Namespace) -> Recipes:
    """Imports the checkout, without its tests' mock packages, and finds the system's packages."""
    recipes = Recipes(arguments.hone.with_name("hone"), arguments.scratch / "recipes")
    os.environ["HONE_PKG_DIR"] = str(arguments.scratch / "packages")
    directories = [str(arguments.spack / "repos"), str(recipes.directory)]
    command = [str(recipes.hone), "pkg", "import", *directories]
    print(subprocess.check_output(command, text=True).splitlines()[-1])
    found = recipes.ask("find")
    found.check_returncode()
    print("Of the system:", *(it.split()[0] for it in found.stdout.splitlines()), flush=True)
    return recipes


def reason(errors: str) -> str:
    """The start of hone's error, on one line."""
    lines = errors.partition("hone: error: ")[2].splitlines()
    return " ".join(it.strip() for it in lines[:2])[:300]
