"""The loopback server that emulators talk through, and the faults that tests put on it."""

import random
import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

Fault = Literal["unplug", "silence", "short", "corrupt"]
HOST = "127.0.0.1"


class UnpluggedError(ConnectionError):
    pass


@dataclass
class Disorder:
    """A `share` of the replies comes late, and as many come twice. A late one is overtaken by those after it."""

    rng: random.Random
    latest_s: float  # of real time
    share: float = 0.15

    def delays_s(self) -> list[float]:
        """One for each time that a reply is sent."""
        delays = [self.rng.uniform(0, self.latest_s) if self.rng.random() < self.share else 0.0]
        if self.rng.random() < self.share:
            delays.append(self.rng.uniform(0, self.latest_s))
        return sorted(delays)


class Faults:
    """A fault starts after some spectra or seconds of a scan, and lasts until `clear`."""

    def __init__(self) -> None:
        self.active: Fault | None = None
        self.disorder: Disorder | None = None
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

    def delays_s(self) -> list[float]:
        return self.disorder.delays_s() if self.disorder else [0.0]

    def deliver(self, data: bytes, send: Callable[[bytes], None]) -> None:
        """Sends a reply at once, or as the disorder has it."""
        for delay_s in self.delays_s():
            if delay_s:
                timer = threading.Timer(delay_s, send, [data])
                timer.daemon = True
                timer.start()
            else:
                send(data)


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
