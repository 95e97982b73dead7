"""A cache hit through `hone compile`, beside ccache's, for each object of hiredis."""

import os
import subprocess
import time
from pathlib import Path

from measure import Cost, median, options, print_header, print_row, run_command

CORPUS = Path(__file__).parent.parent / "scripts/corpus"
UNITS = ["alloc", "async", "hiredis", "net", "read", "sds"]


def compile_all(start: list[str], directory: Path) -> Cost:
    """The mean cost of one compile."""
    costs = []
    for unit in UNITS:
        (directory / f"{unit}.o").unlink(missing_ok=True)
        command = [*start, "-O2", "-g", "-MD", "-c", f"{unit}.c", "-o", f"{unit}.o"]
        costs.append(run_command(command, directory, {}))
    count = len(costs)
    return Cost(sum(it.wall for it in costs) / count, sum(it.cpu for it in costs) / count)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--rounds", type=int, default=30, help="hits by each contender")
    arguments = parser.parse_args()
    source, link = arguments.scratch / "hiredis", arguments.scratch / "links/gcc"
    subprocess.run([CORPUS, "hiredis", source], check=True)
    link.parent.mkdir()
    link.symlink_to(arguments.hone)
    os.environ["CCACHE_DIR"] = str(arguments.scratch / "ccache")
    os.environ["HONE_CACHE_DIR"] = str(arguments.scratch / "store")
    contenders = {
        "ccache": ["ccache", "gcc"],
        "`hone compile`": [str(arguments.hone.with_name("hone")), "compile", "gcc"],
        "A link to `hone-ninja`": [str(link)],
    }
    # ccache's direct mode passes over files that have only just been written.
    time.sleep(2)
    for start in 2 * list(contenders.values()):
        compile_all(start, source)
    costs: dict[str, list[Cost]] = {name: [] for name in contenders}
    for _ in range(arguments.rounds):
        for name, start in contenders.items():
            costs[name].append(compile_all(start, source))
    print_header("Launcher", "A hit: CPU", "Wall", "CPU beside ccache's")
    peer = median(costs["ccache"])
    for name, all_costs in costs.items():
        cost = median(all_costs)
        times = (f"{it * 1000:.2f} ms" for it in (cost.cpu, cost.wall))
        print_row(name, *times, f"{cost.cpu / peer.cpu:.2f}")


if __name__ == "__main__":
    main()
