"""The running daemon's end of the terminal's commands: JSON lines on loopback, behind a key in the state folder.

The terminal sends a request, then any answers. The daemon sends events, then the response. If the terminal
goes away, its command is stopped.
"""

import hmac
import os
import secrets
import select
import socket
import socketserver
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from soilfuse_daemon.commands.dispatch import Dispatcher
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.core.workers import spawn
from soilfuse_daemon.interfaces.control.client import ADDRESS_FILE
from soilfuse_drivers.errors import InputError

_LONGEST_REQUEST_BYTES = 700_000_000  # a model, in base64


class ControlServer(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, commands: Dispatcher, state: Path) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self._commands, self._key = commands, secrets.token_hex(16)
        self._path = state / ADDRESS_FILE
        self._path.unlink(missing_ok=True)
        with os.fdopen(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o640), "w") as file:
            file.write(f"{self.socket.getsockname()[1]} {self._key}\n")
        self.timeout = 0.5

    def finish_request(self, request: socket.socket, client_address: Any) -> None:  # type: ignore[override]
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        request.settimeout(10)
        with suppress(OSError, msgspec.MsgspecError), request.makefile("rb") as lines:
            if not hmac.compare_digest(lines.readline(64).strip(), self._key.encode()):
                return
            name, arguments = msgspec.json.decode(lines.readline(_LONGEST_REQUEST_BYTES), type=tuple[str, Any])
            request.settimeout(None)
            dialogue = Dialogue(
                lambda own, remark: _send(
                    request, {"remark": remark, "doing": own.doing, "progress": own.progress, "prompt": own.prompt}
                ),
                is_held_open=True,
            )
            work = spawn(f"command-{name}", lambda: self._work(request, name, arguments, dialogue))
            try:
                for line in lines:
                    with suppress(InputError):
                        dialogue.answer(*msgspec.json.decode(line, type=tuple[str, str]))
            finally:
                dialogue.cancel()
                work.result()

    def _work(self, connection: socket.socket, name: str, arguments: Any, dialogue: Dialogue) -> None:
        _send(connection, {"response": self._commands.execute(name, arguments, dialogue)}, wait=True)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        self.server_close()


def _send(connection: socket.socket, event: dict[str, Any], wait: bool = False) -> None:
    """A terminal that has stopped reading must not hold up a scan, so then its events are dropped."""
    with suppress(OSError, ValueError):
        if wait or select.select([], [connection], [], 0)[1]:
            connection.sendall(msgspec.json.encode(event) + b"\n")
