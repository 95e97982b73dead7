"""How long after a save the compiler starts: under `hone build --watch`, and with Ninja."""

import ctypes
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from shutil import which
from typing import TypeVar

T = TypeVar("T")
IN_OPEN = 0x20


def until_start(program: str, cause: Callable[[], T]) -> tuple[float, T]:
    """The seconds until `program` is next opened, and what `cause` gave.

    Only a start opens it, since hone has its digest and the machine is idle.
    """
    libc = ctypes.CDLL(None)
    events = libc.inotify_init1(os.O_CLOEXEC)
    if libc.inotify_add_watch(events, os.fsencode(which(program) or program), IN_OPEN) < 0:
        raise SystemExit(f"cannot watch {program}")
    started = time.perf_counter()
    given = cause()
    os.read(events, 1 << 16)
    seconds = time.perf_counter() - started
    os.close(events)
    return seconds, given


def delays(
    root: Path, ninja: Path, hone: Path, rounds: int, save: Callable[[], None]
) -> tuple[float, float]:
    """Ninja's median and hone's. Ninja has built `other`, and hone `build`."""
    quiet = subprocess.DEVNULL
    command = [str(hone.with_name("hone")), "build", "--watch"]
    watch = subprocess.Popen(command, cwd=root / "build", stdout=quiet, stderr=subprocess.PIPE)

    def rest() -> None:
        if not any(b"done; watching" in line for line in watch.stderr or []):
            raise SystemExit("hone build --watch has ended")

    theirs, ours = [], []
    try:
        rest()
        for _ in range(rounds):
            ours.append(until_start("gcc", save)[0])
            rest()
            delay, process = until_start(
                "gcc", lambda: subprocess.Popen(ninja, cwd=root / "other", stdout=quiet)
            )
            theirs.append(delay)
            process.wait()
    finally:
        watch.terminate()
        watch.wait()
    return statistics.median(theirs), statistics.median(ours)
