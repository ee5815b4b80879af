"""The terminal's end of the control link. It imports little, so that a command answers at once."""

import json
import socket
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from soilfuse_drivers.errors import InstrumentError

ADDRESS_FILE = "control"


class NotRunningError(InstrumentError):
    pass


class Request:
    """One command in flight. Iterating gives its events, of which the last holds the "response"."""

    def __init__(self, state: Path, name: str, arguments: dict[str, Any]) -> None:
        try:
            port, key = (state / ADDRESS_FILE).read_text().split()
            self._socket = socket.create_connection(("127.0.0.1", int(port)), 5)
        except PermissionError as error:
            raise NotRunningError(f"{state} belongs to another user. Join its group, or use sudo.") from error
        except (OSError, ValueError) as error:
            raise NotRunningError(f"No station is running on {state}. Start one with `soilfuse run`.") from error
        self._socket.settimeout(None)
        self._unread = b""
        self._socket.sendall(f"{key}\n{json.dumps([name, arguments])}\n".encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def __iter__(self) -> Iterator[dict[str, Any]]:
        while (event := self.next_event(None)) is not None:
            yield event
            if "response" in event:
                return

    def next_event(self, timeout_s: float | None) -> dict[str, Any] | None:
        self._socket.settimeout(timeout_s)
        while b"\n" not in self._unread:
            try:
                data = self._socket.recv(1 << 16)
            except TimeoutError:
                return None
            except OSError:
                data = b""
            if not data:
                raise NotRunningError(
                    "The station stopped in mid-command. If a scan was running, X-RAYS MAY BE ON: check the instrument."
                )
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        event: dict[str, Any] = json.loads(line)
        return event

    def answer(self, prompt: str, choice: str) -> None:
        with suppress(OSError):
            self._socket.sendall(f"{json.dumps([prompt, choice])}\n".encode())

    def cancel(self) -> None:
        """Stops the command. Its response still follows, once the beam is off."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)
