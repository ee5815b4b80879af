"""Moving bytes over TCP and serial ports, apart from their meaning. Every read has one deadline."""

import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import serial

from soilfuse_drivers.errors import InstrumentError
from soilfuse_drivers.transport import trace


class Link(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        self._buffer = bytearray()

    def send(self, data: bytes) -> None:
        trace.record(self.name, "out", data)
        with self._failures():
            self._send(data)

    def wait(self, size: int, timeout_s: float) -> bool:
        """Whether `size` bytes have arrived in time. They stay unread."""
        deadline = time.monotonic() + timeout_s
        while len(self._buffer) < size:
            with self._failures():
                data = self._receive(max(deadline - time.monotonic(), 0.001))
            if data:
                trace.record(self.name, "in", data)
                self._buffer += data
            if len(self._buffer) < size and time.monotonic() >= deadline:
                return False
        return True

    def peek(self, size: int, timeout_s: float) -> bytes:
        if not self.wait(size, timeout_s):
            cause = f"sent {len(self._buffer)} bytes of {size}" if self._buffer else "did not answer"
            raise InstrumentError(f"{self.name} {cause} within {timeout_s:.3g} s. Check its power and cable.")
        return bytes(self._buffer[:size])

    def read(self, size: int, timeout_s: float) -> bytes:
        data = self.peek(size, timeout_s)
        del self._buffer[:size]
        return data

    def read_arrived(self, timeout_s: float) -> bytes:
        """Whatever has arrived, waiting this long for a first byte."""
        self.wait(1, timeout_s)
        return self.read(len(self._buffer), 0)

    def close(self) -> None:
        with suppress(InstrumentError), self._failures():
            self._close()

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except InstrumentError:
            raise
        except Exception as error:  # after an unplug, pyserial raises its own errors, OSError or termios.error
            raise InstrumentError(f"{self.name} is not reachable ({error}). Check its power and cable.") from error

    @abstractmethod
    def _send(self, data: bytes) -> None: ...

    @abstractmethod
    def _receive(self, timeout_s: float) -> bytes: ...

    @abstractmethod
    def _close(self) -> None: ...


class TcpLink(Link):
    def __init__(self, what: str, host: str, port: int, timeout_s: float) -> None:
        super().__init__(f"{what} at {host}:{port}")
        self._timeout_s = timeout_s
        with self._failures():
            self._socket = socket.create_connection((host, port), timeout_s)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _send(self, data: bytes) -> None:
        self._socket.settimeout(self._timeout_s)
        self._socket.sendall(data)

    def _receive(self, timeout_s: float) -> bytes:
        self._socket.settimeout(timeout_s)
        try:
            data = self._socket.recv(65536)
        except TimeoutError:
            return b""
        if not data:
            raise ConnectionError("it closed the connection")
        return data

    def _close(self) -> None:
        self._socket.close()


class SerialLink(Link):
    """Name the port by something that survives a replug, such as /dev/serial/by-id/…"""

    def __init__(self, what: str, port: str, baud: int) -> None:
        super().__init__(f"{what} on {port}")
        with self._failures():
            self._port: Any = serial.Serial(port, baud, write_timeout=2, exclusive=True)

    def _send(self, data: bytes) -> None:
        self._port.write(data)

    def _receive(self, timeout_s: float) -> bytes:
        if waiting := self._port.in_waiting:
            return bytes(self._port.read(waiting))
        self._port.timeout = timeout_s
        return bytes(self._port.read(1))

    def _close(self) -> None:
        self._port.close()
