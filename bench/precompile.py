"""Cold builds and edits with --precompile: hone beside Ninja, and Ninja with ccache."""

import hashlib
import itertools
import shutil
import statistics
import struct
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from builds import Checkout, Failure, Project
from measure import options, print_header, print_row

OLD_CMAKE = "-DCMAKE_POLICY_VERSION_MINIMUM=3.5"
LLVM = (
    "-DLLVM_TARGETS_TO_BUILD=X86",
    *(f"-DLLVM_INCLUDE_{it}=OFF" for it in ("TESTS", "BENCHMARKS", "EXAMPLES", "DOCS")),
)
EDITED_SOURCES = 3
EDITS = 3


@dataclass(frozen=True)
class Case:
    project: Project
    has_tests: bool = False


MAIN = [
    Case(Project("googletest", defines=("-Dgtest_build_tests=ON", "-Dgmock_build_tests=ON")), True),
    Case(Project("protobuf", defines=("-Dprotobuf_BUILD_TESTS=OFF",))),
    Case(Project("spdlog", defines=("-DSPDLOG_FMT_EXTERNAL=ON",))),
    Case(Project("llvm", "llvm", LLVM, targets=("llvm-tblgen",))),
]
MORE = [
    Case(
        Project("leveldb", defines=("-DLEVELDB_BUILD_TESTS=OFF", "-DLEVELDB_BUILD_BENCHMARKS=OFF"))
    ),
    Case(Project("yaml-cpp", defines=("-DYAML_CPP_BUILD_TESTS=OFF", OLD_CMAKE))),
    Case(Project("jsoncpp", defines=("-DJSONCPP_WITH_POST_BUILD_UNITTEST=OFF",)), True),
    Case(Project("ninja"), True),
    Case(Project("benchmark", defines=("-DBENCHMARK_ENABLE_GTEST_TESTS=OFF",)), True),
]


def machine_code(data: bytes) -> list[tuple[bytes, bytes]]:
    """The name and the digest of each executable section of a 64-bit ELF object, sorted."""
    if not data.startswith(b"\x7fELF"):
        return [(b"bitcode", data)]
    (table,), (count, names) = (
        struct.unpack_from("<Q", data, 40),
        struct.unpack_from("<HH", data, 60),
    )

    def header(index: int) -> tuple[int, ...]:
        return struct.unpack_from("<IIQQQQI", data, table + 64 * index)

    # An object with very many sections has these numbers in its first header.
    count, names = count or header(0)[5], header(0)[6] if names == 0xFFFF else names
    found = []
    for name, _, flags, _, start, size, _ in map(header, range(count)):
        if flags & 4:
            at = header(names)[4] + name
            found.append(
                (data[at : data.index(0, at)], hashlib.sha256(data[start : start + size]).digest())
            )
    return sorted(found)


class Contest:
    """One configured build directory, in which the contenders take turns."""

    def __init__(self, checkout: Checkout, ninja: Path, hone: Path) -> None:
        self.checkout, self.ninja, self.hone = checkout, ninja, hone

    def configure(self, mode: str, launcher: str) -> None:
        checkout = self.checkout
        defines = [f"-DCMAKE_{it}_COMPILER_LAUNCHER={launcher}" for it in ("C", "CXX")]
        defines += [f"-DCMAKE_BUILD_TYPE={mode}", f"-DCMAKE_MAKE_PROGRAM={self.ninja}"]
        places = ["-S", str(checkout.source), "-B", str(checkout.build)]
        checkout.run("cmake", "cmake", "-GNinja", *places, *checkout.project.defines, *defines)

    def build(self, program: Path, *targets: str) -> float:
        checkout = self.checkout
        wanted = targets or checkout.project.targets
        return checkout.run(program.name, program, "-C", checkout.build, *wanted)

    def cold(self, program: Path) -> float:
        self.checkout.run("clean", self.ninja, "-C", self.checkout.build, "-t", "clean")
        return self.build(program)

    def objects(self) -> dict[Path, tuple[bytes, int]]:
        """For each, a digest of its bytes and a hash of its machine code."""
        found = self.checkout.build.rglob("*.dir/**/*.o")
        texts = ((it, it.read_bytes()) for it in found if "_CMakeLTOTest" not in str(it))
        return {
            it: (hashlib.sha256(data).digest(), hash(tuple(machine_code(data))))
            for it, data in texts
        }

    def edit_costs(self, program: Path, sources: dict[Path, str]) -> list[list[float]]:
        """For each source, the CPU seconds of its compile after each of several edits."""
        costs = []
        for source, output in sources.items():
            text = source.read_text()
            costs.append([0.0] * EDITS)
            for edit in range(EDITS):
                source.write_text(f"{text}\nint edited_function() {{ return {edit}; }}\n")
                costs[-1][edit] = self.build(program, output)
            time.sleep(0.05)
            source.write_text(text)
            self.build(program, output)
        return costs

    def typical_sources(self) -> dict[Path, str]:
        """Some C++ sources, spread evenly over those of the build by size, and their objects."""
        checkout, found = self.checkout, {}
        checkout.log("commands").write_text("")
        listing = ["-C", str(checkout.build), "-t", "commands", *checkout.project.targets]
        checkout.run("commands", self.ninja, *listing)
        for words in map(str.split, checkout.log("commands").read_text().splitlines()):
            if words[-2:-1] == ["-c"] and words[-1].endswith((".cc", ".cpp")):
                found[Path(words[-1])] = words[-3]
        by_size = sorted(found, key=lambda it: it.stat().st_size)
        steps = range(1, 2 * EDITED_SOURCES, 2)
        chosen = [by_size[len(by_size) * it // (2 * EDITED_SOURCES)] for it in steps]
        return {source: found[source] for source in chosen}


def gain(theirs: list[list[float]], own: list[list[float]], edits: slice) -> str:
    ratios = (
        statistics.median(one[edits]) / statistics.median(other[edits])
        for one, other in zip(theirs, own, strict=True)
    )
    return f"{statistics.geometric_mean(ratios):.2f}"


def measure(case: Case, contest: Contest, mode: str, parts: list[str]) -> list[str]:
    checkout, ninja = contest.checkout, contest.ninja
    checkout.unpack()
    cached = None
    if "ccache" in parts:
        contest.configure(mode, "ccache")
        cached = contest.cold(ninja)
    contest.configure(mode, "")
    plain = contest.cold(ninja)
    expected = contest.objects()
    sources = contest.typical_sources() if "edits" in parts else {}
    their_edits = contest.edit_costs(ninja, sources)
    own = contest.cold(contest.hone)
    made = contest.objects()
    same = [sum(made[it][part] == expected[it][part] for it in expected) for part in (0, 1)]
    for name in (it for it in expected if made[it][1] != expected[it][1]):
        print(f"other machine code: {name.relative_to(checkout.build)}", file=sys.stderr)
    own_edits = contest.edit_costs(contest.hone, sources)
    hone: list[str | Path] = [contest.hone.with_name("hone"), "build", "-B", checkout.build]
    if "check" in parts:
        checkout.run("check", *hone, "--check", *checkout.project.targets)
    if "tests" in parts and case.has_tests:
        contest.build(contest.hone)
        checkout.run("tests", "ctest", "--test-dir", checkout.build)
    edits = [slice(1), slice(1, None)]
    return [
        f"{plain:.1f} s",
        f"{plain / cached:.2f}" if cached else "",
        f"{plain / own:.2f}",
        *(gain(their_edits, own_edits, it) if sources else "" for it in edits),
        f"{same[0]}, {same[1]} of {len(expected)}",
    ]


def main() -> None:
    parser = options(__doc__)
    names = [case.project.name for case in MAIN + MORE]
    parser.add_argument("--only", nargs="+", choices=names, default=["spdlog", "leveldb"])
    parser.add_argument("--compilers", nargs="+", default=["Clang", "GCC"])
    parser.add_argument("--modes", nargs="+", default=["Debug", "Release"])
    parts = ["ccache", "edits", "check", "tests"]
    parser.add_argument("--parts", nargs="*", choices=parts, default=parts)
    given = parser.parse_args()
    compilers = {"GCC": ("gcc", "g++"), "Clang": (f"clang{given.llvm}", f"clang++{given.llvm}")}
    print_header(
        "Project",
        "Build",
        "Ninja's CPU",
        "Gain, ccache",
        "hone",
        "First edit",
        "Later",
        "Same bytes, code",
    )
    for case, name, mode in itertools.product(MAIN + MORE, given.compilers, given.modes):
        if case.project.name not in given.only:
            continue
        work = given.scratch / f"{case.project.name}-{name}-{mode}"
        cc, cxx = compilers[name]
        variables = {"HONE_CACHE_DIR": str(work / "store"), "HONE_PRECOMPILE": "on"}
        checkout = Checkout(case.project, work, "default", variables | {"CC": cc, "CXX": cxx})
        try:
            cells = measure(case, Contest(checkout, given.ninja, given.hone), mode, given.parts)
        except Failure as failure:
            raise SystemExit(f"{case.project.name}: {failure}") from failure
        print_row(case.project.name, f"{name}, {mode}", *cells)
        shutil.rmtree(work)


if __name__ == "__main__":
    main()
