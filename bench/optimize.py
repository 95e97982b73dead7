"""What `hone optimize` delivers, beside the same pipeline run by hand, on untrained work.

The programs are timed here, apart from hone's own measurement: all at once on one core, by CPU
time, so that they share every disturbance.
"""

import json
import os
import statistics
import subprocess
from collections.abc import Sequence
from pathlib import Path

from measure import options, print_header, print_row
from optimize_by_hand import Pipeline, fill
from optimize_programs import PROGRAMS, Program

PLAIN, HONE = "Plain", "hone"


def optimize(hone: Path, llvm: str, program: Program, tree: Path) -> tuple[dict[str, Path], str]:
    """The baseline, each variant and the delivered one again, and a sentence on hone's findings."""
    delivered = tree.parent / "delivered" / program.target
    command = [str(hone), "optimize", program.target, "-o", str(delivered), "--json"]
    command += ["-C", program.project, "-B", str(tree.parent / "hone"), *program.defines()]
    command += ["--train", program.train, "--measure", program.measure, "--stages", program.stages]
    environment = os.environ | {"CC": f"clang{llvm}", "CXX": f"clang++{llvm}"}
    log = tree.parent / "hone.log"
    with log.open("w") as errors:
        done = subprocess.run(
            command, cwd=tree, env=environment, stdout=subprocess.PIPE, stderr=errors
        )
    if done.returncode != 0:
        raise SystemExit(log.read_text()[-4000:])
    report = json.loads(done.stdout)
    baseline, *variants = report["variants"]
    # CPython finds its library from its build directory.
    files = {PLAIN: Path(baseline["program"])}
    files |= {f"hone: {it['name']}": Path(it["program"]) for it in variants if it["speedup"]}
    findings = ", ".join(
        "{} {estimate:.2f} ({low:.2f}-{high:.2f})".format(it["name"], **it["speedup"])
        if it["speedup"]
        else f"{it['name']} {it['verdict']}"
        for it in variants
    )
    name = report["delivered"]["variant"]
    files[HONE] = files.get(f"hone: {name}", files[PLAIN])
    shares = ", ".join(f"{it['place']} {it['share']:.0%}" for it in report.get("time_spent") or [])
    return files, f"hone delivered {name}, having found {findings}. Time spent: {shares}."


def run_together(commands: Sequence[str], tree: Path) -> list[float]:
    """The CPU seconds of each. All must print the same."""
    core = {max(os.sched_getaffinity(0))}
    processes = [
        subprocess.Popen(
            ["sh", "-c", command],
            cwd=tree,
            stdout=subprocess.PIPE,
            preexec_fn=lambda: os.sched_setaffinity(0, core),
        )
        for command in commands
    ]
    seconds, outputs = [], set()
    for process in processes:
        outputs.add(process.stdout.read() if process.stdout else b"")
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0 or len(outputs) > 1:
            raise SystemExit(f"{process.args!r} failed, or printed something else")
        seconds.append(usage.ru_utime + usage.ru_stime)
    return seconds


def speedup(reference: Sequence[float], own: Sequence[float]) -> str:
    ratios = [theirs / ours for theirs, ours in zip(reference, own, strict=True)]
    low, middle, high = statistics.quantiles(ratios)
    return f"{middle:.2f} ({low:.2f}-{high:.2f})"


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=["lua"])
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    for name in arguments.programs:
        program, tree = PROGRAMS[name], arguments.scratch.resolve() / name / "sources"
        program.unpack(tree)
        files, sentence = optimize(arguments.hone.with_name("hone"), arguments.llvm, program, tree)
        files["Plain again"] = files[PLAIN]
        by_hand = Pipeline(program, tree, tree.parent / "hand", arguments.llvm, arguments.ninja)
        if program.is_built_by_hand:
            files |= {f"By hand: {step}": file for step, file in by_hand.run().items()}
        if program.is_autoconf:
            files["Its own optimised build"] = by_hand.run_its_own()

        commands = [fill(program.measure, file) for file in files.values()]
        rounds = [run_together(commands, tree) for _ in range(arguments.rounds)]
        times = dict(zip(files, zip(*rounds, strict=True), strict=True))
        print_header(name, "Speed-up (quartiles)", "hone over it", "Size")
        for label in [*(it for it in files if it not in (PLAIN, HONE)), HONE]:
            over = speedup(times[label], times[HONE]) if label != HONE else ""
            size = f"{files[label].stat().st_size / 1e6:.2f} MB"
            print_row(label, speedup(times[PLAIN], times[label]), over, size)
        print(f"\n{sentence}", flush=True)


if __name__ == "__main__":
    main()
