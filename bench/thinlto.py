"""ThinLTO links over a fixed series of edits: hone beside lld with --thinlto-cache-dir."""

import os
import shutil
from pathlib import Path

from edit_series import PROGRAMS
from lto_build import Build, Link
from measure import options, print_header, print_row


def both(build: Build, hone: Path, turn: int) -> tuple[Link, Link]:
    if turn % 2:
        second = build.link_with_hone(hone)
        return build.link_with_lld(), second
    return build.link_with_lld(), build.link_with_hone(hone)


def print_links(label: str, lld: Link, hone: Link) -> None:
    times = (f"{lld.cpu:.2f}", f"{hone.cpu:.2f}", f"{lld.cpu / hone.cpu:.2f}")
    print_row(label, str(lld.backends), str(hone.backends), *times)


def total(links: list[Link]) -> Link:
    return Link(sum(link.cpu for link in links), sum(link.backends for link in links))


def series(title: str, build: Build, hone: Path, verify: bool) -> None:
    build.compile()
    print_header(title, "lld's backends", "hone's", "lld, CPU s", "hone, CPU s", "lld / hone")
    print_links("Cold", *both(build, hone, 0))
    results = []
    for turn, edit in enumerate(build.program.edits, 1):
        edit.apply(build.sources)
        build.compile()
        results.append(both(build, hone, turn))
        print_links(edit.label, *results[-1])
    print_links("All edits", total([lld for lld, _ in results]), total([own for _, own in results]))
    if verify:
        build.link_with_hone(hone)
        build.check_against_a_clean_link(hone)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--programs", nargs="+", choices=list(PROGRAMS), default=["lua", "zstd"])
    parser.add_argument("--debug", choices=["off", "on", "both"], default="both", help="use -g")
    parser.add_argument("--ccache", type=Path, help="keep the compiles here, for the next run")
    parser.add_argument(
        "--no-verify", action="store_true", help="do not compare the last link with a clean one"
    )
    given = parser.parse_args()
    if given.ccache:
        os.environ["CCACHE_DIR"] = str(given.ccache.absolute())
    for name in given.programs:
        for debug in {"off": [False], "on": [True], "both": [False, True]}[given.debug]:
            where = given.scratch / name
            build = Build(PROGRAMS[name], debug, given.llvm, given.ninja, where)
            series(name + " `-g`" * debug, build, given.hone.with_name("hone"), not given.no_verify)
            shutil.rmtree(where)


if __name__ == "__main__":
    main()
