"""Takes leases from BuildGrid, one at a time, and hands each to buildbox-run.

No registry has buildbox-worker. Usage: worker.py SERVER HOME RUNNER [ARGUMENT]...
"""

import subprocess
import sys
import time
from pathlib import Path

import grpc
from buildgrid._protos.build.bazel.remote.execution.v2 import remote_execution_pb2 as execution
from buildgrid._protos.google.devtools.remoteworkers.v1test2 import bots_pb2 as bots
from buildgrid._protos.google.devtools.remoteworkers.v1test2.bots_pb2_grpc import BotsStub
from buildgrid._protos.google.rpc import code_pb2

HEARTBEAT_SECONDS = 2
MOST_FAILURES = 60


class Worker:
    def __init__(self, server: str, home: Path, runner: list[str]) -> None:
        self.stub = BotsStub(grpc.insecure_channel(server, [("grpc.enable_http_proxy", 0)]))
        self.home = home
        self.runner = runner

    def serve(self) -> None:
        session = bots.BotSession(bot_id=self.home.name, status=bots.OK)
        device = session.worker.devices.add(handle=self.home.name)
        device.properties.add(key="OSFamily", value="linux")
        # With so short a deadline, BuildGrid answers without waiting for work.
        request = bots.CreateBotSessionRequest(bot_session=session)
        session = self.stub.CreateBotSession(request, timeout=3.5)
        (self.home / "ready").touch()
        while True:
            session = self.run(session) if session.leases else self.update(session)

    def update(self, session: bots.BotSession) -> bots.BotSession:
        request = bots.UpdateBotSessionRequest(name=session.name, bot_session=session)
        return self.stub.UpdateBotSession(request, timeout=8)

    def run(self, session: bots.BotSession) -> bots.BotSession:
        """Gives the session, its lease completed or withdrawn. Tests watch the file `busy`."""
        action, outcome, busy = (self.home / name for name in ("action", "result", "busy"))
        action.write_bytes(session.leases[0].payload.value)
        outcome.unlink(missing_ok=True)
        session.leases[0].state = bots.ACTIVE
        lease_id = session.leases[0].id
        result = execution.ActionResult()
        result.execution_metadata.worker_start_timestamp.GetCurrentTime()
        child = subprocess.Popen([*self.runner, f"--action={action}", f"--action-result={outcome}"])
        busy.touch()
        try:
            while child.returncode is None:
                session = self.update(session)
                if [lease.id for lease in session.leases] != [lease_id]:
                    return session
                try:
                    child.wait(HEARTBEAT_SECONDS)
                except subprocess.TimeoutExpired:
                    continue
        finally:
            child.terminate()
            child.wait()
            busy.unlink()
        if outcome.exists():
            result.MergeFromString(outcome.read_bytes())
        result.execution_metadata.worker = self.home.name
        result.execution_metadata.worker_completed_timestamp.GetCurrentTime()
        self.complete(session.leases[0], result, child.returncode)
        return self.update(session)

    def complete(self, lease: bots.Lease, result: execution.ActionResult, status: int) -> None:
        lease.result.Pack(result)
        lease.state = bots.COMPLETED
        failure = self.home / "result.error-status"
        if failure.exists():
            lease.status.ParseFromString(failure.read_bytes())
            failure.unlink()
        elif status != 0:
            lease.status.code = code_pb2.INTERNAL
            lease.status.message = f"buildbox-run exited with {status}"


def main() -> None:
    server, home, *runner = sys.argv[1:]
    worker = Worker(server, Path(home), runner)
    for _ in range(MOST_FAILURES):
        try:
            worker.serve()
        except grpc.RpcError as error:
            print(error, flush=True)
            time.sleep(1)


if __name__ == "__main__":
    main()
