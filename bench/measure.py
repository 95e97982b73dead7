"""What the benchmarks share: their options, timing a command, and printing a table."""

import argparse
import os
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    """User and system seconds of the command and all that it waited for."""


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    for name in ("--hone", "--ninja", "--scratch"):
        parser.add_argument(name, type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--llvm", default="", help=argparse.SUPPRESS)
    return parser


def run(program: Path, directory: Path) -> Cost:
    return run_command([str(program)], directory, {})


def run_command(command: Sequence[str], directory: Path, variables: dict[str, str]) -> Cost:
    environment = os.environ | variables if variables else None
    started = time.perf_counter()
    process = subprocess.Popen(command, cwd=directory, env=environment, stdout=subprocess.DEVNULL)
    cpu = wait_for_cpu(process)
    wall = time.perf_counter() - started
    if process.returncode != 0:
        raise SystemExit(f"{command[0]} failed in {directory}")
    return Cost(wall, cpu)


def wait_for_cpu(process: subprocess.Popen[bytes]) -> float:
    """Waits for the process to end, and gives its user and system seconds."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_utime + usage.ru_stime


def peak_megabytes(program: Path, directory: Path) -> float:
    """Through GNU time, because a child of this process would report Python's own peak."""
    command = ["/usr/bin/time", "-f", "%M", str(program)]
    report = subprocess.run(command, cwd=directory, capture_output=True, check=True).stderr
    return int(report.split()[-1]) / 1024


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(
        statistics.median(cost.wall for cost in costs),
        statistics.median(cost.cpu for cost in costs),
    )


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells), flush=True)
