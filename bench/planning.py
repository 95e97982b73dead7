"""What planning a large ThinLTO link costs hone itself, apart from the linker and the backends."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import options, print_header, print_row

STAGES = ["lto-unpack", "lto-index", "lto-import", "lto-plan"]
TARGET = 'target triple = "x86_64-pc-linux-gnu"\n'
LAYOUT = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"


def module(number: int, count: int, imports: int) -> str:
    """Defines one small function, and a large one that calls those of other modules."""
    others = [
        (number + step) % count for step in random.Random(number).sample(range(1, count), imports)
    ]
    calls = "".join(
        f"  %v{n + 1} = call i32 @small{other}(i32 %v{n})\n" for n, other in enumerate(others)
    )
    return (
        f'source_filename = "m{number}.c"\ntarget datalayout = "{LAYOUT}"\n{TARGET}'
        + "".join(f"declare i32 @small{other}(i32)\n" for other in others)
        + f"define i32 @small{number}(i32 %x) {{\n  %y = xor i32 %x, {number}\n  ret i32 %y\n}}\n"
        + f"define i32 @large{number}(i32 %v0) {{\n{calls}  ret i32 %v{imports}\n}}\n"
    )


def generate(directory: Path, count: int, imports: int, llvm: str) -> None:
    def write(number: int) -> None:
        output = directory / f"m{number}.o"
        command = [f"opt{llvm}", "-module-summary", "-module-hash", "-o", str(output)]
        if not output.exists():
            subprocess.run(command, input=module(number, count, imports).encode(), check=True)

    directory.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(write, range(count)))


def own_cost(pid: int) -> tuple[float, float]:
    """The CPU seconds of a process without its children, and its peak megabytes."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    status = dict(
        line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines()
    )
    ticks = int(fields[11]) + int(fields[12])
    return ticks / os.sysconf("SC_CLK_TCK"), int(status["VmHWM"].split()[0]) / 1024


def until_first_object(hone: Path, directory: Path, trace: str) -> list[str]:
    events = directory / "events"
    events.write_text("")
    environment = os.environ | {
        "HONE_EVENTS": str(events),
        "HONE_CACHE": "off",
        "HONE_TRACE": trace,
    }
    process = subprocess.Popen([hone], cwd=directory, env=environment, stdout=subprocess.DEVNULL)
    while '"lto-codegen"' not in events.read_text():
        if process.poll() is not None:
            raise SystemExit("the link was not staged")
        time.sleep(0.05)
    cpu, megabytes = own_cost(process.pid)
    process.send_signal(signal.SIGINT)
    process.wait()
    actions = [json.loads(line) for line in events.read_text().splitlines()]
    seconds = (sum(a["ms"] for a in actions if a.get("kind") == kind) / 1000 for kind in STAGES)
    return [*(f"{each:.1f}" for each in seconds), f"{cpu:.1f}", f"{megabytes:.0f}"]


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--modules", type=int, default=10_000)
    parser.add_argument("--imports", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="keep the modules here, for the next run")
    given = parser.parse_args()
    directory: Path = given.scratch / "link"
    modules = (given.keep or given.scratch).absolute() / f"{given.modules}-{given.imports}"
    generate(modules, given.modules, given.imports, given.llvm)
    directory.mkdir()
    (directory / "o").symlink_to(modules)
    (directory / "build.ninja").write_text(f"""\
rule link
  command = clang{given.llvm} -O2 -flto=thin -fuse-ld=lld -shared @objects -o $out
  rspfile = objects
  rspfile_content = $in
build all.so: link {" ".join(f"o/m{number}.o" for number in range(given.modules))}
""")
    stages = (f"`{kind}`, s" for kind in STAGES)
    print_header("Tracer", "Imports", *stages, "hone's own CPU, s", "Its peak, MB")
    for trace in ("off", "on"):
        shutil.rmtree(directory / ".hone", ignore_errors=True)
        cells = until_first_object(given.hone, directory, trace)
        plan = next(directory.glob(".hone/stages/*/plan.txt")).read_text()
        print_row(trace, f"{plan.count('imports from'):,}", *cells)


if __name__ == "__main__":
    main()
