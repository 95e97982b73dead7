"""hone-ninja beside Ninja on a growing project of real compiles, and on a tiny one."""

import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from gen_graph import generate
from measure import Cost, median, options, peak_megabytes, print_header, print_row, run
from watching import delays

Contenders = list[tuple[Path, Path]]
"""Ninja and then hone, each with a build directory of its own."""


def compare(label: str, both: Contenders, rounds: int, change: Callable[[Path], object]) -> None:
    costs: list[list[Cost]] = [[], []]
    for number in range(rounds):
        for index in (number % 2, 1 - number % 2):
            program, directory = both[index]
            change(directory)
            costs[index].append(run(program, directory))
    ninja, hone = (median(cost).wall for cost in costs)
    print_row(label, f"{ninja:.4g} s", f"{hone:.4g} s", f"{ninja / hone:.2f}")


def append(file: Path, text: str) -> None:
    with file.open("a") as opened:
        opened.write(text)


def edit(source: Path) -> None:
    """Adds a function that no cache has seen, so that the compile, the archive and the link run."""
    append(source, f"int added_{time.time_ns()}(void) {{ return 0; }}\n")


def grow(root: Path, sources: int, ninja: Path, hone: Path, rounds: int) -> None:
    """One build serves both, since Ninja takes over a copy of what hone has built."""
    generate(root, sources, "gcc")
    run(hone, root / "build")
    shutil.rmtree(root / "other", ignore_errors=True)
    subprocess.run(["cp", "-a", root / "build", root / "other"], check=True)
    subprocess.run(["sync"], check=True)
    both = [(ninja, root / "other"), (hone, root / "build")]
    compare(f"{sources:,}: nothing to do", both, rounds, lambda _: None)
    theirs, ours = (peak_megabytes(program, directory) for program, directory in both)
    print_row(
        f"{sources:,}: its memory", f"{theirs:.0f} MB", f"{ours:.0f} MB", f"{theirs / ours:.2f}"
    )
    journal = (root / "build/.ninja_hone_journal").stat().st_size
    print_row(f"{sources:,}: the journal", "", f"{journal / 1e6:.1f} MB", "")

    source = root / "src/lib0000/source00.c"
    compare(f"{sources:,}: one file edited", both, rounds, lambda _: edit(source))
    theirs, ours = delays(root, ninja, hone, rounds, lambda: edit(source))
    label = f"{sources:,}: from a save to its compile, with --watch"
    print_row(label, f"{theirs:.4g} s", f"{ours:.4g} s", f"{theirs / ours:.0f}")
    compare(
        f"{sources:,}: manifest changed",
        both,
        rounds,
        lambda directory: append(directory / "build.ninja", "#\n"),
    )


def start_up(root: Path, ninja: Path, hone: Path) -> None:
    both = [(ninja, root / "ninja"), (hone, root / "hone")]
    edges = "".join(f"build out{number}: touch\n" for number in range(10))
    for program, directory in both:
        directory.mkdir(parents=True)
        (directory / "build.ninja").write_text(f"rule touch\n  command = touch $out\n{edges}")
        time.sleep(0.1)
        run(program, directory)
    compare("Ten edges: nothing to do", both, 300, lambda _: None)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--sources", type=int, nargs="+", default=[10_000, 50_000, 100_000])
    parser.add_argument("--rounds", type=int, default=9)
    given = parser.parse_args()
    print_header("Sources: work", "Ninja", "hone", "Ninja / hone")
    start_up(given.scratch / "tiny", given.ninja, given.hone)
    for sources in sorted(given.sources):
        grow(given.scratch / "graph", sources, given.ninja, given.hone, given.rounds)


if __name__ == "__main__":
    main()
