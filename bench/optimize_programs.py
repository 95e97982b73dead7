"""The programs of the optimisation benchmark, each with work to train on and other work to time."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

CORPUS = Path(__file__).parent.parent / "scripts" / "corpus"
WORKLOADS = Path(__file__).parent / "workloads"
LEVEL = tuple(f"-DCMAKE_{language}_FLAGS_RELEASE=-O2 -DNDEBUG" for language in ("C", "CXX"))
# Context-sensitive counts take two more builds, which is a quarter of an hour for a large program.
FEWER_STAGES = "lto,pgo,bolt"


@dataclass(frozen=True)
class Program:
    """Commands run at the top of the sources, and `{}` in them is the program."""

    corpus: str
    target: str
    file: str
    train: str
    measure: str
    project: str = "."
    options: tuple[str, ...] = ()
    prepare: str = ":"
    is_autoconf: bool = False
    """Its peer is then its own optimised build, and its flags are left as they are."""
    is_built_by_hand: bool = True
    stages: str = "lto,pgo,cs-pgo,bolt"

    def unpack(self, tree: Path) -> None:
        if tree.exists():
            return
        subprocess.run([CORPUS, self.corpus, tree], check=True)
        if (WORKLOADS / self.corpus).exists():
            shutil.copytree(WORKLOADS / self.corpus, tree, dirs_exist_ok=True)
        subprocess.run(self.prepare, shell=True, cwd=tree, check=True, stdout=subprocess.DEVNULL)

    def defines(self) -> list[str]:
        return [*(() if self.is_autoconf else LEVEL), *self.options]


def generate(protos: str) -> str:
    """Prints a checksum of what protoc makes of these files."""
    return (
        f"out=$(mktemp -d) && {{}} -Isrc --cpp_out=$out --java_out=$out {protos} 2>/dev/null"
        " && (cd $out && find . -type f | sort | xargs cat | cksum) && rm -r $out"
    )


def tablegen(targets: str, backends: str) -> str:
    """Prints a checksum of each table that these backends make for each of these targets."""
    return (
        f"for target in {targets}; do for backend in {backends}; do"
        " {} -gen-$backend -Illvm/include -Illvm/lib/Target/$target"
        " llvm/lib/Target/$target/$target.td | cksum; done; done"
    )


PROGRAMS = {
    "lua": Program("lua", "lua", "lua", "{} train.lua", "{} measure.lua"),
    "sqlite": Program(
        "sqlite",
        "sqlite",
        "sqlite",
        "{} speedtest --memdb --size 15",
        "{} sql measure.sql",
        prepare="CFLAGS=-O0 ./configure --disable-tcl && make sqlite3.c",
    ),
    "zstd": Program(
        "zstd",
        "zstd",
        "programs/zstd",
        "for level in 1 3 9; do {} -q --single-thread -$level -c train.tar | {} -dc | cksum; done",
        "{} -q --single-thread -12 -c measure.tar | cksum",
        project="build/cmake",
        options=("-DZSTD_BUILD_SHARED=OFF", "-DZSTD_LEGACY_SUPPORT=OFF"),
        prepare="tar cf train.tar lib programs && tar cf measure.tar contrib doc tests zlibWrapper",
    ),
    "protoc": Program(
        "protobuf",
        "protoc",
        "protoc",
        generate("src/google/protobuf/descriptor.proto src/google/protobuf/test_messages_*.proto"),
        generate("src/google/protobuf/unittest.proto src/google/protobuf/map_unittest.proto"),
        options=("-Dprotobuf_BUILD_TESTS=OFF", "-Dprotobuf_WITH_ZLIB=OFF"),
        is_built_by_hand=False,
    ),
    "cpython": Program(
        "cpython",
        "python",
        "python",
        # What CPython's own build trains with, and like that it lets a test fail.
        "{} -m test --pgo >/dev/null 2>&1 || true",
        "{} mixed.py",
        # Importing its debug information would be most of each build.
        options=("-DCFLAGS=-g0",),
        is_autoconf=True,
        is_built_by_hand=False,
        stages=FEWER_STAGES,
    ),
    "llvm-tblgen": Program(
        "llvm",
        "llvm-tblgen",
        "bin/llvm-tblgen",
        tablegen("ARM", "instr-info dag-isel asm-matcher subtarget register-info"),
        tablegen("Mips SystemZ", "instr-info dag-isel"),
        project="llvm",
        options=(
            "-DLLVM_TARGETS_TO_BUILD=X86",
            *(f"-DLLVM_INCLUDE_{part}=OFF" for part in ("TESTS", "BENCHMARKS", "EXAMPLES")),
        ),
        is_built_by_hand=False,
        stages=FEWER_STAGES,
    ),
}
