"""Cold builds, cache hits and idle builds of real projects: hone beside Ninja and ccache."""

import json
import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from builds import Project
from measure import Cost, median, options, print_header, print_row, run

TOOLS = {"compile", "archive", "link", "lto-link"}


PROJECTS = [
    Project("json-c", ".", ("-DDISABLE_WERROR=ON",)),
    Project("zstd", "build/cmake", ("-DZSTD_BUILD_TESTS=ON",)),
    Project("libevent", ".", ("-DEVENT__DISABLE_OPENSSL=ON",)),
    # Its own tests take half an hour on two cores; the samples are programs of the same kind.
    Project("googletest", ".", ("-Dgtest_build_samples=ON",)),
]


@dataclass(frozen=True)
class Contender:
    program: Path
    build: Path
    cache: Path | None

    def clean(self, empties_cache: bool) -> None:
        quietly(self.program, "-C", self.build, "-t", "clean")
        if empties_cache and self.cache:
            shutil.rmtree(self.cache, ignore_errors=True)


def quietly(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{command} failed:\n{done.stdout}{done.stderr}")


def tool_results(scratch: Path, build: Callable[[], object]) -> Counter[str]:
    """What became of the compiles, archives and links of a build by hone."""
    events = scratch / "events"
    events.write_text("")
    os.environ["HONE_EVENTS"] = str(events)
    build()
    del os.environ["HONE_EVENTS"]
    lines = [json.loads(line) for line in events.read_text().splitlines()]
    return Counter(line["result"] for line in lines if line.get("kind") in TOOLS)


def timed(contenders: list[Contender], rounds: int, empties_cache: bool) -> list[Cost]:
    """The order turns with each round, so that no contender always follows the same one."""
    costs: dict[Contender, list[Cost]] = {contender: [] for contender in contenders}
    for number in range(rounds):
        turn = number % len(contenders)
        for contender in contenders[turn:] + contenders[:turn]:
            contender.clean(empties_cache)
            costs[contender].append(run(contender.program, contender.build))
    return [median(costs[contender]) for contender in contenders]


def measure(project: Project, scratch: Path, ninja: Path, hone_ninja: Path, rounds: int) -> None:
    tree = scratch / project.name
    quietly(Path(__file__).parent.parent / "scripts/corpus", project.name, tree)

    def hone_build(build: Path) -> None:
        place: list[str | Path] = ["-C", tree / project.source, "-B", build]
        quietly(hone_ninja.with_name("hone"), "build", "--mode=release", *place, *project.defines)

    def peer(name: str, cache: Path | None) -> Contender:
        build = scratch / f"{project.name}-{name}"
        launchers = [f"-DCMAKE_{it}_COMPILER_LAUNCHER=ccache" for it in ("C", "CXX") if cache]
        settings = [f"-DCMAKE_MAKE_PROGRAM={ninja}", "-DCMAKE_BUILD_TYPE=Release", *launchers]
        # The same archiver as hone's build has.
        settings += [line.replace("CMAKE", "-DCMAKE", 1) for line in tools]
        quietly(
            "cmake",
            "-GNinja",
            "-S",
            tree / project.source,
            "-B",
            build,
            *settings,
            *project.defines,
        )
        return Contender(ninja, build, cache)

    ours = Contender(
        hone_ninja, scratch / f"{project.name}-hone", Path(os.environ["HONE_CACHE_DIR"])
    )
    hone_build(ours.build)
    cached = (ours.build / "CMakeCache.txt").read_text().splitlines()
    tools = [line for line in cached if line.startswith(("CMAKE_AR:", "CMAKE_RANLIB:"))]
    alone, with_ccache = peer("ninja", None), peer("ccache", Path(os.environ["CCACHE_DIR"]))

    base, theirs, mine = timed([alone, with_ccache, ours], rounds, empties_cache=True)
    their_hit, my_hit = timed([with_ccache, ours], 7, empties_cache=False)
    idle = [[run(it.program, it.build) for it in (alone, ours)] for _ in range(41)]
    their_idle, my_idle = (median(costs).wall for costs in zip(*idle, strict=True))
    for path in tree.rglob("*"):
        os.utime(path, follow_symlinks=False)
    touched = tool_results(scratch, lambda: hone_build(ours.build))
    print_row(
        project.name,
        f"{base.cpu:.1f} s",
        f"{theirs.cpu / base.cpu:.2f}",
        f"{mine.cpu / base.cpu:.2f}",
        f"{their_hit.wall:.3f} s",
        f"{my_hit.wall:.3f} s ({their_hit.wall / my_hit.wall:.1f} times faster)",
        f"{their_idle * 1e3:.1f} ms",
        f"{my_idle * 1e3:.1f} ms",
        str(touched["ran"]),
    )


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--rounds", type=int, default=1, help="cold builds by each contender")
    parser.add_argument("--gcc", action="store_true", help="use GCC and GNU ld, not Clang and lld")
    parser.add_argument("--only", choices=[project.name for project in PROJECTS], action="append")
    arguments = parser.parse_args()
    clang = {"CC": f"clang{arguments.llvm}", "CXX": f"clang++{arguments.llvm}"}
    clang["LDFLAGS"] = "-fuse-ld=lld -Wl,--undefined-version"
    os.environ.update({"CC": "gcc", "CXX": "g++"} if arguments.gcc else clang)
    os.environ["CCACHE_DIR"] = str(arguments.scratch / "ccache")
    print_header(
        "Project",
        "Cold: Ninja's CPU",
        "With ccache",
        "hone",
        "After `clean`: ccache",
        "hone",
        "Nothing to do: Ninja",
        "hone",
        "Tools run after a touch",
    )
    for project in PROJECTS:
        if project.name in (arguments.only or [project.name]):
            measure(project, arguments.scratch, arguments.ninja, arguments.hone, arguments.rounds)


if __name__ == "__main__":
    main()
