"""One program of the ThinLTO benchmark: compiled once, and linked by lld and by hone."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from edit_series import Program
from measure import run_command

CORPUS = Path(__file__).parent.parent / "scripts" / "corpus"


@dataclass(frozen=True)
class Link:
    cpu: float
    backends: int


def count_backends(events: Path) -> int:
    actions = [json.loads(line) for line in events.read_text().splitlines()]
    done = [(action.get("kind"), action.get("result")) for action in actions]
    if not any(kind == "lto-link" for kind, _ in done):
        raise SystemExit("hone did not stage the link")
    return done.count(("lto-codegen", "ran"))


class Build:
    def __init__(self, program: Program, debug: bool, llvm: str, ninja: Path, where: Path) -> None:
        self.program, self.ninja, self.directory = program, ninja, where
        self.sources = where / "sources"
        subprocess.run([CORPUS, program.corpus, self.sources], check=True)
        driver = f"{program.driver}{llvm} {program.flags} -flto=thin" + " -g" * debug
        own, archived = (
            [str(source.relative_to(self.sources)) for source in find(self.sources)]
            for find in (program.own, program.archived)
        )
        compiles = "".join(f"build {name}.o: cc sources/{name}\n" for name in own + archived)
        (where / "build.ninja").write_text(f"""\
rule cc
  command = ccache {driver} -ffile-compilation-dir=. -MD -MF $out.d -c $in -o $out
  depfile = $out.d
  deps = gcc
rule ar
  command = rm -f $out && llvm-ar{llvm} qcs $out $in
{compiles}build library.a: ar {" ".join(f"{name}.o" for name in archived)}
""")
        inputs = [f"{name}.o" for name in own] + ["library.a", *program.libraries.split()]
        self.command = [*driver.split(), "-fuse-ld=lld", *inputs, "-o", "program"]

    def compile(self) -> None:
        # Going by the preprocessed text, ccache would keep the checksums of old headers.
        environment = os.environ | {"CCACHE_NOHASHDIR": "1", "CCACHE_DEPEND": "1"}
        environment.setdefault("CCACHE_DIR", str(self.directory / "ccache"))
        done = subprocess.run(self.ninja, cwd=self.directory, env=environment, capture_output=True)
        if done.returncode != 0:
            raise SystemExit(done.stdout.decode())

    def forget_links(self) -> None:
        for name in ("cache", "store", ".hone"):
            shutil.rmtree(self.directory / name, ignore_errors=True)

    def link_with_lld(self) -> Link:
        def entries() -> int:
            return len(list((self.directory / "cache").glob("llvmcache-*")))

        before = entries()
        cpu = self.link([*self.command, "-Wl,--thinlto-cache-dir=cache"], {})
        return Link(cpu, entries() - before)

    def link_with_hone(self, hone: Path) -> Link:
        events = self.directory / "events"
        events.write_text("")
        variables = {"HONE_EVENTS": str(events), "HONE_CACHE_DIR": str(self.directory / "store")}
        cpu = self.link([str(hone), "link", "--", *self.command], variables)
        return Link(cpu, count_backends(events))

    def check_against_a_clean_link(self, hone: Path) -> None:
        """The last link must have been hone's."""
        incremental = (self.directory / "program").read_bytes()
        self.forget_links()
        self.link_with_hone(hone)
        if (self.directory / "program").read_bytes() != incremental:
            raise SystemExit("hone's incremental link differs from its clean one")

    def link(self, command: list[str], variables: dict[str, str]) -> float:
        cost = run_command(command, self.directory, variables)
        subprocess.run(self.program.check, shell=True, cwd=self.directory, check=True)
        return cost.cpu
