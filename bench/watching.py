"""How long after a save the first command starts: under `hone build --watch`, and with Ninja."""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


class Starts:
    """A `cp` for PATH that says when it starts."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir()
        pipe, program = directory / "pipe", directory / "cp"
        os.mkfifo(pipe)
        program.write_text(f'#!/bin/sh\necho >{pipe}\nexec {shutil.which("cp")} "$@"\n')
        program.chmod(0o755)
        self.environment = os.environ | {"PATH": f"{directory}:{os.environ['PATH']}"}
        self.pipe = os.open(pipe, os.O_RDWR)

    def first_after(self, cause: Callable[[], T]) -> tuple[float, T]:
        """The seconds until the next start, and what `cause` gave."""
        os.write(self.pipe, b"\n")
        os.read(self.pipe, 1 << 16)
        started = time.perf_counter()
        given = cause()
        os.read(self.pipe, 1)
        return time.perf_counter() - started, given


def delays(root: Path, ninja: Path, hone: Path, rounds: int) -> tuple[float, float]:
    """Ninja's median and hone's. Ninja has built `other`, and hone `build`."""
    starts, quiet = Starts(root / "bin"), subprocess.DEVNULL
    command = [str(hone.with_name("hone")), "build", "--watch"]
    watch = subprocess.Popen(
        command, cwd=root / "build", env=starts.environment, stdout=quiet, stderr=subprocess.PIPE
    )

    def rest() -> None:
        if not any(b"done; watching" in line for line in watch.stderr or []):
            raise SystemExit("hone build --watch has ended")

    def save() -> None:
        with (root / "src" / "lib0000" / "source00.cpp").open("a") as opened:
            opened.write("//\n")

    def start_ninja() -> subprocess.Popen[bytes]:
        return subprocess.Popen(ninja, cwd=root / "other", env=starts.environment, stdout=quiet)

    theirs, ours = [], []
    try:
        rest()
        for _ in range(rounds):
            ours.append(starts.first_after(save)[0])
            rest()
            delay, process = starts.first_after(start_ninja)
            theirs.append(delay)
            process.wait()
    finally:
        watch.terminate()
        watch.wait()
    return statistics.median(theirs), statistics.median(ours)
