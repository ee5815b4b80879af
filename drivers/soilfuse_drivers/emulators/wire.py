"""The loopback server that emulators talk through, and the faults that tests put on it."""

import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import numpy as np

Fault = Literal["unplug", "silence", "short", "corrupt"]
HOST = "127.0.0.1"


class UnpluggedError(ConnectionError):
    pass


class Faults:
    """A fault starts after some spectra or seconds of a scan, and lasts until `clear`."""

    def __init__(self) -> None:
        self.active: Fault | None = None
        self._armed: tuple[Fault, int] | None = None

    def inject(self, fault: Fault, after: int | None = None) -> None:
        self.active, self._armed = (fault, None) if after is None else (None, (fault, after))

    def clear(self) -> None:
        self.active = self._armed = None

    def tick(self) -> None:
        if self._armed:
            fault, left = self._armed
            self.inject(fault, left - 1 if left else None)

    def check_plugged(self) -> None:
        if self.active == "unplug":
            raise UnpluggedError

    def reply(self, data: bytes, is_spectrum: bool = False) -> bytes:
        """The bytes that reach the host."""
        if is_spectrum:
            self.tick()
        self.check_plugged()
        if self.active == "corrupt":
            return np.random.default_rng(len(data)).bytes(len(data))
        return b"" if self.active == "silence" else data[: len(data) // 2] if self.active == "short" else data


class LoopbackServer(socketserver.ThreadingTCPServer):
    """Calls `serve` with each connection, in its own thread. An OSError ends that connection."""

    daemon_threads = True

    def __init__(self, serve: Callable[[socket.socket], None]) -> None:
        super().__init__((HOST, 0), socketserver.BaseRequestHandler)
        self.port: int = self.socket.getsockname()[1]
        self._serve = serve
        self._connections: set[socket.socket] = set()
        threading.Thread(target=self.serve_forever, args=(0.05,), name="emulator", daemon=True).start()

    def finish_request(self, request: socket.socket, client_address: object) -> None:  # type: ignore[override]
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connections.add(request)
        with suppress(OSError):
            self._serve(request)
        self._connections.discard(request)

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in list(self._connections):
            hang_up(connection)


def hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def receive(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := connection.recv(size - len(data))):
            raise UnpluggedError
        data += more
    return data
