"""What a remote build costs the client: beside Bazel on BuildGrid, and on a simulated cluster."""

import argparse
import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

from measure import options, print_header, print_row, run_command
from relay import Relay, Traffic

ROOT = Path(__file__).resolve().parent.parent
BAZEL = ROOT / "target/bazel"
BUILD_HONE = """project("lua")
cc_binary("lua", srcs = glob(["src/*.c"], exclude = ["src/luac.c"]), libs = ["m"], flags = ["-O2"])
"""
BUILD_BAZEL = """
cc_binary(name = "lua", srcs = glob(["src/*.c", "src/*.h"], exclude = ["src/luac.c"]))
"""
EDIT = ("unsigned int oldasize = ", "volatile int edited = 1; unsigned int oldasize = ")


@contextlib.contextmanager
def cluster(directory: Path) -> Iterator[Relay]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = ROOT / "scripts/cluster"
    subprocess.run([script, "start", "buildgrid", directory, str(port)], check=True)
    try:
        yield Relay(port)
    finally:
        subprocess.run([script, "stop", directory], check=True)


def remote_variables(port: int) -> dict[str, str]:
    return {"HONE_REMOTE": f"grpc://127.0.0.1:{port}", "HONE_REMOTE_MODE": "remote"}


def results(events: Path) -> list[str]:
    lines = map(json.loads, events.read_text().splitlines())
    return [line["result"] for line in lines if line["event"] == "action"]


class Hone:
    name = "hone"

    def __init__(self, given: argparse.Namespace, source: Path) -> None:
        self.program, self.source = str(given.hone.with_name("hone")), source
        self.variables = {
            "CC": f"clang{given.llvm}",
            "HONE_CACHE_PORTABLE": "on",
            "HONE_EVENTS": str(source / "events"),
        }
        (source / "BUILD.hone").write_text(BUILD_HONE)

    def forget(self) -> None:
        for directory in (self.source / "out", os.environ["HONE_CACHE_DIR"]):
            shutil.rmtree(directory, ignore_errors=True)
        command = [self.program, "configure", "-B", "out", "--mode", "release", "--lto", "thin"]
        run_command(command, self.source, self.variables)

    def build(self, port: int) -> tuple[int, float]:
        """How many actions the cluster answered, and the CPU seconds of the client."""
        (self.source / "events").write_text("")
        variables = self.variables | remote_variables(port)
        cost = run_command([self.program, "build", "-B", "out"], self.source, variables)
        return sum(it.startswith("remote") for it in results(self.source / "events")), cost.cpu

    def close(self) -> None:
        run_command(["out/bin/lua", "-e", "assert(6 * 7 == 42)"], self.source, {})


class Bazel:
    name = "Bazel"

    def __init__(self, given: argparse.Namespace, source: Path) -> None:
        self.source = source
        clang = Path(shutil.which(f"clang{given.llvm}") or "clang").resolve()
        self.variables = os.environ | {
            "JAVA_HOME": str(BAZEL / "env/lib/jvm"),
            "PATH": f"{clang.parent}:/usr/bin:/bin",
            "CC": str(clang),
        }
        self.flags = ["-c", "opt", "--features=thin_lto", "--linkopt=-fuse-ld=lld", "//:lua"]
        (source / "WORKSPACE").touch()
        (source / "BUILD").write_text(BUILD_BAZEL)

    def call(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        # Its helper programs find their libraries only under this root.
        start = [f"--output_user_root={BAZEL}/env/share/bazel", f"--bazelrc={BAZEL}/bazelrc"]
        command = [str(BAZEL / "env/bin/bazel-real"), *start, *arguments]
        done = subprocess.run(
            command, cwd=self.source, env=self.variables, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise SystemExit(done.stderr)
        return done

    def forget(self) -> None:
        """Its server is left running, with the project analysed."""
        self.call("clean")
        self.server = int(self.call("info", "server_pid").stdout)
        self.call("build", "--nobuild", *self.flags)

    def cpu(self) -> float:
        fields = Path(f"/proc/{self.server}/stat").read_text().rsplit(")", 1)[1].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")

    def build(self, port: int) -> tuple[int, float]:
        before = self.cpu()
        remote = [f"--remote_executor=grpc://127.0.0.1:{port}", "--jobs=200"]
        said = self.call("build", *remote, *self.flags).stderr
        counts = re.findall(r"(\d+) remote", said[said.rindex(" process") :])
        return sum(map(int, counts)), self.cpu() - before

    def close(self) -> None:
        run_command(["bazel-bin/lua", "-e", "assert(6 * 7 == 42)"], self.source, {})
        self.call("clean", "--expunge")


def print_cost(work: str, tool: str, actions: int, cpu: float, traffic: Traffic) -> None:
    each = [1000 * cpu, traffic.calls, traffic.sent / 1000, traffic.received / 1000]
    print_row(work, tool, str(actions), f"{cpu:.2f}", *(f"{it / actions:.1f}" for it in each))


def beside_bazel(given: argparse.Namespace) -> None:
    subprocess.run([ROOT / "bench/install-bazel"], check=True)
    subprocess.run([ROOT / "scripts/cluster", "install"], check=True)
    each = ("CPU ms each", "Calls each", "kB sent each", "kB received each")
    print_header("Lua with ThinLTO", "Client", "Actions", "CPU s", *each)
    with cluster(given.scratch / "cluster") as relay:
        for kind in (Hone, Bazel):
            source = given.scratch / kind.name
            subprocess.run([ROOT / "scripts/corpus", "lua", source], check=True)
            tool, edited = kind(given, source), source / "src/ltable.c"
            for work in ("Cold", "Second checkout"):
                tool.forget()
                print_cost(work, tool.name, *tool.build(relay.port), relay.take())
            edited.write_text(edited.read_text().replace(*EDIT))
            print_cost("One edit", tool.name, *tool.build(relay.port), relay.take())
            tool.close()


def simulated(given: argparse.Namespace) -> None:
    example = ["--locked", "--example", "simulated_cluster"]
    subprocess.run(["cargo", "build", "-q", "--release", *example], cwd=ROOT, check=True)
    source, copy, events = (given.scratch / it for it in ("many", "copy", "events"))
    source.mkdir()
    manifest = f"rule cc\n  command = clang{given.llvm} -O2 -w -c $in -o $out\n"
    for name in (f"unit{number:07}" for number in range(given.actions)):
        (source / f"{name}.c").write_text(f'#include <stdio.h>\nint {name}() {{ puts(""); }}\n')
        manifest += f"build {name}.o: cc {name}.c\n"
    (source / "build.ninja").write_text(manifest)
    shutil.copytree(source, copy)

    command = [given.hone.with_name("examples") / "simulated_cluster", "50", str(given.action_ms)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=copy, stdin=pipe, stdout=pipe, text=True) as server:
        assert server.stdout
        variables = remote_variables(int(server.stdout.readline()))
        variables |= {"HONE_REMOTE_JOBS": str(given.jobs), "HONE_EVENTS": str(events)}
        peak = ["/usr/bin/time", "-f", "%M", "-o", "peak"]
        cost = run_command([*peak, str(given.hone)], source, variables)
        most, seconds, calls = map(float, server.communicate()[0].split())
    if results(events) != ["remote"] * given.actions:
        raise SystemExit("not every action ran on the simulated cluster")
    columns = {
        "Simulated": f"{given.actions} compiles of {given.action_ms} ms",
        "Most in flight": f"{most:.0f}",
        "Mean": f"{seconds / cost.wall:.0f}",
        "Wall s": f"{cost.wall:.1f}",
        "CPU ms each": f"{1000 * cost.cpu / given.actions:.1f}",
        "Calls each": f"{calls / given.actions:.1f}",
        "Peak MB": f"{int((source / 'peak').read_text()) / 1024:.0f}",
    }
    print_header(*columns)
    print_row(*columns.values())


def main() -> None:
    parts = {"bazel": beside_bazel, "simulated": simulated}
    parser = options(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--actions", type=int, default=10_000)
    parser.add_argument("--action-ms", type=int, default=10_000)
    parser.add_argument("--jobs", type=int, default=1200)
    given = parser.parse_args()
    for part in given.parts:
        parts[part](given)


if __name__ == "__main__":
    main()
