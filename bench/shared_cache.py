"""A fresh checkout restored from an S3 bucket that is far away: hone beside Ninja with sccache."""

import asyncio
import contextlib
import json
import shutil
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from builds import ROOT, Checkout, Failure, Project
from measure import options, print_header, print_row

PROJECTS = {
    "protobuf": Project("protobuf", defines=("-Dprotobuf_BUILD_TESTS=OFF",)),
    "libevent": Project("libevent", defines=("-DCMAKE_POLICY_VERSION_MINIMUM=3.5",)),
}
SCCACHE = ROOT / "target/sccache"
KEYS = {"AWS_ACCESS_KEY_ID": "writer", "AWS_SECRET_ACCESS_KEY": "s3cret-writer"}
MANY_JOBS = "32"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


def far_away(server_port: int, latency: float) -> int:
    """A port that leads to the server. Each round trip takes `latency`, and so does connecting."""

    async def carry(source: asyncio.StreamReader, to: asyncio.StreamWriter) -> None:
        loop = asyncio.get_running_loop()
        with contextlib.suppress(OSError):
            while data := await source.read(1 << 20):
                loop.call_later(latency / 2, to.write, data)
        await asyncio.sleep(latency)
        to.close()

    async def serve(request: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        await asyncio.sleep(latency)
        answer, server = await asyncio.open_connection("127.0.0.1", server_port)
        await asyncio.gather(carry(request, server), carry(answer, client))

    async def listen() -> None:
        await (await asyncio.start_server(serve, sock=listener, backlog=1024)).serve_forever()

    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    threading.Thread(target=lambda: asyncio.run(listen()), daemon=True).start()
    return int(listener.getsockname()[1])


@contextlib.contextmanager
def bucket(directory: Path) -> Iterator[int]:
    script, port = ROOT / "scripts/cluster", free_port()
    subprocess.run([script, "install"], check=True)
    subprocess.run([script, "start", "s3", directory, str(port)], check=True)
    try:
        yield port
    finally:
        subprocess.run([script, "stop", directory], check=True)


def timed(checkout: Checkout, program: Path, launcher: str, *arguments: str) -> float:
    """The wall seconds of a build in a fresh checkout, after it is configured."""
    shutil.rmtree(checkout.tree, ignore_errors=True)
    checkout.unpack()
    defines = [f"-DCMAKE_{it}_COMPILER_LAUNCHER={launcher}" for it in ("C", "CXX")]
    defines += ["-DCMAKE_BUILD_TYPE=Release", f"-DCMAKE_MAKE_PROGRAM={program}"]
    places = ["-S", str(checkout.source), "-B", str(checkout.build)]
    command = ["cmake", "-GNinja", *places, *checkout.project.defines, *defines]
    checkout.run("cmake", *command, HONE_REMOTE="off", HONE_CACHE="off")
    started = time.perf_counter()
    checkout.run(program.name, program, "-C", checkout.build, *arguments)
    return time.perf_counter() - started


def with_hone(checkout: Checkout, hone: Path) -> tuple[float, int]:
    """The seconds, and how many compiles ran."""
    store, events = checkout.work / "store", checkout.work / "events"
    shutil.rmtree(store, ignore_errors=True)
    checkout.environment |= {"HONE_CACHE_DIR": str(store), "HONE_EVENTS": str(events)}
    events.write_text("")
    seconds = timed(checkout, hone, "")
    actions = [json.loads(it) for it in events.read_text().splitlines()]
    ran = [it for it in actions if (it.get("kind"), it.get("result")) == ("compile", "ran")]
    return seconds, sum("cmTC_" not in it["outputs"][0] for it in ran)


def with_sccache(checkout: Checkout, ninja: Path, *arguments: str) -> tuple[float, int]:
    """Its server is started before the clock is."""
    sccache = SCCACHE / "bin/sccache"
    checkout.run("sccache", sccache, "--start-server")
    try:
        seconds = timed(checkout, ninja, str(sccache), *arguments)
        command = [str(sccache), "--show-stats", "--stats-format=json"]
        said = subprocess.run(command, env=checkout.environment, capture_output=True, check=True)
        return seconds, sum(json.loads(said.stdout)["stats"]["cache_misses"]["counts"].values())
    finally:
        checkout.run("sccache", sccache, "--stop-server")


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--project", choices=PROJECTS, default="protobuf")
    parser.add_argument("--latency-ms", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    if not SCCACHE.exists():
        install = [
            "micromamba",
            "create",
            "-qy",
            "-p",
            str(SCCACHE),
            "-c",
            "conda-forge",
            "sccache",
        ]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
    with bucket(given.scratch / "bucket") as port:
        endpoint = f"http://127.0.0.1:{far_away(port, given.latency_ms / 1000)}"
        variables = KEYS | {
            "HONE_REMOTE": "s3://cache/hone",
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
            "SCCACHE_BUCKET": "cache",
            "SCCACHE_ENDPOINT": endpoint,
            "SCCACHE_REGION": "us-east-1",
            "SCCACHE_S3_KEY_PREFIX": "sccache",
            "SCCACHE_SERVER_PORT": str(free_port()),
        }
        checkout = Checkout(PROJECTS[given.project], given.scratch / "work", "release", variables)
        contenders: dict[str, Callable[[], tuple[float, int]]] = {
            "hone": lambda: with_hone(checkout, given.hone),
            "Ninja with sccache": lambda: with_sccache(checkout, given.ninja),
            f"The same, `-j{MANY_JOBS}`": lambda: with_sccache(
                checkout, given.ninja, "-j", MANY_JOBS
            ),
        }
        try:
            rounds = [
                {name: run() for name, run in contenders.items()} for _ in range(1 + given.rounds)
            ]
        except Failure as failure:
            raise SystemExit(str(failure)) from failure
    seconds = {name: statistics.median(it[name][0] for it in rounds[1:]) for name in contenders}
    print_header(
        given.project, "Filling the cache, s", "Restoring, s", "Compiles run", "Over hone's"
    )
    for name, own in seconds.items():
        compiles = max(it[name][1] for it in rounds[1:])
        filling = f"{rounds[0][name][0]:.1f}" if rounds[0][name][1] else ""
        print_row(name, filling, f"{own:.2f}", str(compiles), f"{own / seconds['hone']:.1f}")


if __name__ == "__main__":
    main()
