"""hone-ninja beside Ninja on large generated projects, and on a tiny one."""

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


def idle(sources: int, both: Contenders, rounds: int) -> None:
    for program, directory in both:
        run(program, directory)
    compare(f"{sources:,}: nothing to do", both, rounds, lambda _: None)
    ninja, hone = (peak_megabytes(program, directory) for program, directory in both)
    print_row(
        f"{sources:,}: its memory", f"{ninja:.0f} MB", f"{hone:.0f} MB", f"{ninja / hone:.2f}"
    )


def everything(root: Path, sources: int, ninja: Path, hone: Path, rounds: int) -> None:
    generate(str(root), sources)
    shutil.copytree(root / "build", root / "other")
    both = [(ninja, root / "other"), (hone, root / "build")]
    subprocess.run(["sync"], check=True)
    compare(f"{sources:,}: full build", both, 1, lambda _: None)
    subprocess.run(["sync"], check=True)
    idle(sources, both, rounds)
    source = root / "src" / "lib0000" / "source00.cpp"
    compare(f"{sources:,}: one file edited", both, rounds, lambda _: append(source, "//\n"))
    theirs, ours = delays(root, ninja, hone, rounds)
    label = f"{sources:,}: from a save to its compile, with --watch"
    print_row(label, f"{theirs:.4g} s", f"{ours:.4g} s", f"{theirs / ours:.0f}")
    compare(
        f"{sources:,}: manifest changed",
        both,
        rounds,
        lambda directory: append(directory / "build.ninja", "#\n"),
    )


def only_idle(root: Path, sources: int, ninja: Path, hone: Path, rounds: int) -> None:
    """One full build serves both, since Ninja takes over what hone has built."""
    generate(str(root), sources)
    run(hone, root / "build")
    subprocess.run(["sync"], check=True)
    idle(sources, [(ninja, root / "build"), (hone, root / "build")], rounds)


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
    parser.add_argument("--sources", type=int, default=50_000, help="for every measurement")
    parser.add_argument(
        "--growth",
        type=int,
        nargs="*",
        default=[10_000, 100_000],
        help="further sizes, at which only a build with nothing to do is measured",
    )
    parser.add_argument("--rounds", type=int, default=9)
    given = parser.parse_args()
    root: Path = given.scratch / "graph"

    print_header("Sources: work", "Ninja", "hone", "Ninja / hone")
    start_up(root, given.ninja, given.hone)
    for measure, sizes in ((everything, [given.sources]), (only_idle, given.growth)):
        for size in sizes:
            shutil.rmtree(root)
            measure(root, size, given.ninja, given.hone, given.rounds)


if __name__ == "__main__":
    main()
