"""PGO, ThinLTO and BOLT as one runs them without hone: CMake, Ninja and LLVM's own tools."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from optimize_programs import Program

BOLT_OPTIONS = (
    "-reorder-blocks=ext-tsp",
    "-reorder-functions=cdsort",
    "-split-functions",
    "-split-all-cold",
    "-split-eh",
    "-icf=safe",
)


def fill(command: str, program: Path) -> str:
    return command.replace("{}", shlex.quote(str(program)))


class Pipeline:
    def __init__(self, program: Program, tree: Path, where: Path, llvm: str, ninja: Path) -> None:
        self.program, self.tree, self.where, self.ninja = program, tree, where, ninja
        self.tools = Path(shutil.which(f"clang{llvm}") or "clang").resolve().parent

    def run(self) -> dict[str, Path]:
        """Returns the program that each step leaves."""
        shutil.rmtree(self.where, ignore_errors=True)
        plain = self.train(self.build("instrumented", "-fprofile-generate"))
        using = f"-flto=thin -fprofile-use={plain}"
        both = self.train(self.build("in-context", f"{using} -fcs-profile-generate"), plain)
        last = self.build("cs-pgo", f"-flto=thin -fprofile-use={both}")
        return {
            "lto+pgo": self.build("pgo", using),
            "lto+cs-pgo": last,
            "lto+cs-pgo+bolt": self.bolt(last),
        }

    def run_its_own(self) -> Path:
        """For CPython, whose Makefile has the pipeline."""
        self.where.mkdir(exist_ok=True)
        options = "--enable-optimizations --with-lto"
        self.call(
            *("sh", "-c", f'cd "$0" && "$1" {options} && make -j{os.cpu_count()}'),
            *(self.where, self.tree / "configure"),
            PATH=f"{self.tools}:{os.environ['PATH']}",
            CC="clang",
            CFLAGS="-g0",
            # A test that fails would otherwise stop the build.
            PROFILE_TASK="-m test --pgo || true",
            LDFLAGS="-fuse-ld=lld",
        )
        return self.where / self.program.file

    def call(self, *command: str | Path, **variables: str) -> bytes:
        environment = os.environ | variables
        done = subprocess.run(command, cwd=self.tree, env=environment, capture_output=True)
        if done.returncode != 0:
            raise SystemExit(f"{command[0]} failed:\n{(done.stdout + done.stderr).decode()}")
        return done.stdout

    def build(self, name: str, flags: str) -> Path:
        directory = self.where / name
        self.call(
            *("cmake", "-GNinja", "-S", self.program.project, "-B", str(directory)),
            *("-DCMAKE_BUILD_TYPE=Release", f"-DCMAKE_MAKE_PROGRAM={self.ninja}"),
            *(f"-DCMAKE_{tool.upper()}={self.tools}/llvm-{tool}" for tool in ("ar", "ranlib")),
            *self.program.defines(),
            CC=str(self.tools / "clang"),
            CXX=str(self.tools / "clang++"),
            CFLAGS=flags,
            CXXFLAGS=flags,
            LDFLAGS="-fuse-ld=lld -Wl,--emit-relocs",
        )
        self.call(self.ninja, "-C", directory, self.program.target)
        return directory / self.program.file

    def train(self, program: Path, *earlier: Path) -> Path:
        raw, merged = program.with_name("raw"), program.with_name("merged.profdata")
        command = fill(self.program.train, program)
        self.call("sh", "-c", command, LLVM_PROFILE_FILE=f"{raw}/%m.profraw")
        self.call(self.tools / "llvm-profdata", "merge", "-o", merged, raw, *earlier)
        return merged

    def bolt(self, program: Path) -> Path:
        raw, merged = self.where / "fdata", self.where / "merged.fdata"
        instrumented, result = self.where / "bolt-instrumented", self.where / "bolt"
        raw.mkdir()
        writing = (f"--instrumentation-file={raw}/p", "--instrumentation-file-append-pid")
        self.call(self.tools / "llvm-bolt", program, "-instrument", "-o", instrumented, *writing)
        self.call("sh", "-c", fill(self.program.train, instrumented))
        merged.write_bytes(self.call(self.tools / "merge-fdata", raw))
        self.call(self.tools / "llvm-bolt", program, "-o", result, f"-data={merged}", *BOLT_OPTIONS)
        return result
