"""Passes gRPC without TLS on to a port on loopback, and counts its calls and bytes."""

import contextlib
import socket
import threading
from dataclasses import dataclass

PREFACE = 24
FRAME_HEADER = 9
HEADERS = 1


@dataclass
class Traffic:
    calls: int = 0
    sent: int = 0
    received: int = 0


class Relay:
    def __init__(self, server_port: int) -> None:
        self.traffic = Traffic()
        self.lock = threading.Lock()
        self.server_port = server_port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def take(self) -> Traffic:
        with self.lock:
            traffic, self.traffic = self.traffic, Traffic()
        return traffic

    def accept(self) -> None:
        while True:
            client, _ = self.listener.accept()
            server = socket.create_connection(("127.0.0.1", self.server_port))
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self.send, args=(client, server), daemon=True).start()
            threading.Thread(target=self.receive, args=(client, server), daemon=True).start()

    def send(self, client: socket.socket, server: socket.socket) -> None:
        """A client opens each call with one frame of headers, and sends no trailers."""
        with contextlib.suppress(OSError), client.makefile("rb") as frames:
            server.sendall(frames.read(PREFACE))
            while len(header := frames.read(FRAME_HEADER)) == FRAME_HEADER:
                frame = header + frames.read(int.from_bytes(header[:3], "big"))
                with self.lock:
                    self.traffic.calls += header[3] == HEADERS
                    self.traffic.sent += len(frame)
                server.sendall(frame)
            server.shutdown(socket.SHUT_WR)

    def receive(self, client: socket.socket, server: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := server.recv(1 << 16):
                with self.lock:
                    self.traffic.received += len(data)
                client.sendall(data)
            client.shutdown(socket.SHUT_WR)
