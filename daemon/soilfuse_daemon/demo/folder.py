"""The demo's state folder, and what the demo remembers there from one run to the next."""

import socket
from contextlib import suppress
from pathlib import Path

import msgspec

from soilfuse_calibration.runtime.model import Model
from soilfuse_daemon.demo.programme import Programme
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.lock import exclusive
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.output import replacing

STATION = "demo"
_MEMORY = "demo.json"


class Memory(msgspec.Struct):
    """`model` is the id of the last one that the demo itself installed. A `port` of 0 is any that is free."""

    model: str = ""
    port: int = 0

    def save(self, state: Path) -> None:
        with replacing(state / _MEMORY) as temporary:
            temporary.write_bytes(msgspec.json.encode(self))

    def free_port(self) -> int:
        """The last run's, so that an open page finds the demo again, unless something else has taken it."""
        with suppress(OSError), socket.create_server(("127.0.0.1", self.port)):
            return self.port
        return 0


def claim(state: Path, programme: Programme) -> Memory:
    """Emulated scans must never join a real station's. An uploaded model stays until the demo is given another."""
    with exclusive(state), Store(state, create=True) as store:
        if store.settings.station not in ("", STATION):
            raise InputError(f"{state} belongs to station {store.settings.station}. Give the demo a folder of its own.")
        store.settings.is_surveying = False
        memory, path = Memory(), state / "station.onnx"
        with suppress(FileNotFoundError, msgspec.DecodeError):
            memory = msgspec.json.decode((state / _MEMORY).read_bytes(), type=Memory)
        if memory.model != programme.model.id or not path.exists():
            _install(programme.model_bytes, path)
            memory.model = programme.model.id
            memory.save(state)
        if programme.lab_table:
            (state / "synthetic-lab.csv").write_text(programme.lab_table, encoding="utf-8")
        return memory


def _install(model_bytes: bytes, path: Path) -> None:
    if path.exists() and path.read_bytes() != model_bytes:
        path.replace(path.with_suffix(f".{Model.load(path).id}.onnx"))
    with replacing(path) as temporary:
        temporary.write_bytes(model_bytes)
