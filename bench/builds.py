"""Builds a checkout with Ninja or with hone, and reads what the build left.

scripts/test-same-build uses this too.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from measure import wait_for_cpu

ROOT = Path(__file__).resolve().parent.parent
MAGIC = (b"\x7fELF", b"!<arch>\n", b"!<thin>\n")
# What the generators make to try the compiler, and the state of Ninja and hone. In CMakeFiles,
# that is all but the targets' directories.
SCRATCH = re.compile(r"(^|/)(CMakeFiles/(?![^/]+\.dir/)|meson-private/|\.hone/|\.ninja_)")

Files = dict[str, str]
"""A fingerprint of each file, by its path in the checkout."""


class Failure(Exception):
    pass


@dataclass(frozen=True)
class Project:
    name: str
    """As in scripts/corpus.list."""
    source: str = "."
    defines: tuple[str, ...] = ()
    meson: bool = False
    targets: tuple[str, ...] = ()
    stubs: tuple[str, ...] = ()
    """Files that Debian took out of the archive, and that need only exist."""


@dataclass(frozen=True)
class Action:
    kind: str
    result: str
    outputs: tuple[Path, ...]


def binaries(tree: Path) -> Files:
    """The objects, archives, shared libraries and programs in a tree, and the links to them."""
    found = {}
    for path in tree.rglob("*"):
        name = str(path.relative_to(tree))
        if SCRATCH.search(name) or not path.is_file():
            continue
        with path.open("rb") as file:
            start = file.read(8)
            if not start.startswith(MAGIC):
                continue
            if path.is_symlink():
                found[name] = f"-> {path.readlink()}"
            else:
                digest = hashlib.sha256(start + file.read()).hexdigest()
                found[name] = digest + " executable" * os.access(path, os.X_OK)
    return found


def differing(one: Files, other: Files) -> set[str]:
    return {name for name in one.keys() | other.keys() if one.get(name) != other.get(name)}


def describe(names: set[str], ninja: Files, hone: Files) -> str:
    """The first few of the files that differ."""
    ordered = sorted(names)
    shown = [
        name + " (missing)" * (name not in hone) + " (extra)" * (name not in ninja)
        for name in ordered[:3]
    ]
    return ", ".join(shown + ["..."] * (len(ordered) > 3))


class Checkout:
    """A project at one path. Builds take turns there, since objects may hold the path."""

    def __init__(
        self, project: Project, work: Path, configuration: str, variables: dict[str, str]
    ) -> None:
        self.project, self.work = project, work
        self.tree = work / project.name
        self.source = self.tree / project.source
        self.build = self.source / "hone-out" / configuration
        self.shipped: Files = {}
        # The user's settings could ask for another build, or bring results from elsewhere.
        self.environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("HONE_", "CCACHE_"))
        }
        self.environment |= {
            "XDG_CONFIG_HOME": str(work / "settings"),
            "CCACHE_DIR": str(work / "ccache"),
            **variables,
        }
        work.mkdir(parents=True, exist_ok=True)

    def log(self, step: str) -> Path:
        return self.work / f"{step}.log"

    def attempt(self, step: str, *command: str | Path, **variables: str) -> tuple[bool, float]:
        """Whether the command succeeded, and its CPU seconds."""
        with self.log(step).open("a") as log:
            print("$", shlex.join(map(str, command)), file=log, flush=True)
            try:
                process = subprocess.Popen(
                    command,
                    cwd=self.source if self.source.exists() else self.work,
                    env=self.environment | variables,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
            except OSError as error:
                raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
            cpu = wait_for_cpu(process)
        return process.returncode == 0, cpu

    def run(self, step: str, *command: str | Path, **variables: str) -> float:
        succeeded, cpu = self.attempt(step, *command, **variables)
        if not succeeded:
            raise Failure(f"{Path(command[0]).name} failed; see {self.log(step)}")
        return cpu

    def unpack(self) -> None:
        """Afresh for each build, since some projects change their sources as they configure."""
        self.run("unpack", ROOT / "scripts/corpus", self.project.name, self.tree)
        for name in self.project.stubs:
            (self.tree / name).parent.mkdir(exist_ok=True)
            (self.tree / name).touch()
        self.shipped = binaries(self.tree)

    def set_aside(self, step: str) -> None:
        """Frees the path, and keeps the files for whoever looks into a difference."""
        self.tree.rename(self.work / step)

    def made(self) -> Files:
        return dict(binaries(self.tree).items() - self.shipped.items())

    def empty_ccache(self) -> None:
        """Meson uses ccache unasked, which would hand one build's objects to the next."""
        shutil.rmtree(self.environment["CCACHE_DIR"], ignore_errors=True)

    def build_with_ninja(self, step: str, ninja: Path, *defines: str) -> float:
        """Gives Ninja's CPU seconds, without the generator's."""
        self.empty_ccache()
        if self.project.meson:
            generator = ["meson", "setup", str(self.build), str(self.source)]
        else:
            generator = ["cmake", "-GNinja", "-S", str(self.source), "-B", str(self.build)]
            generator.append(f"-DCMAKE_MAKE_PROGRAM={ninja}")
        self.run(step, *generator, *self.project.defines, *defines, NINJA=str(ninja))
        jobs = self.environment.get("HONE_JOBS")
        limit = ["-j", jobs] if jobs else []
        return self.run(step, ninja, "-C", self.build, *limit, *self.project.targets)

    def build_with_hone(self, step: str, hone: Path, *options: str) -> tuple[float, list[Action]]:
        self.empty_ccache()
        events = self.work / f"{step}.events"
        events.write_text("")
        cpu = self.run(
            step, hone, "build", *options, *self.project.targets, HONE_EVENTS=str(events)
        )
        return cpu, [
            Action(it["kind"], it["result"], tuple(self.build / name for name in it["outputs"]))
            for it in map(json.loads, events.read_text().splitlines())
            if it["event"] == "action"
        ]

    def compiles(self, actions: list[Action], made: Files) -> dict[str, str]:
        """The result of each compile by its object, which leaves out the generator's trials."""
        results = {
            os.path.relpath(output, self.tree): action.result
            for action in actions
            if action.kind == "compile"
            for output in action.outputs
        }
        return {name: result for name, result in results.items() if name in made}
