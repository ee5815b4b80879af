"""Recording the bytes on the wire, one JSON object a line, so that a session with hardware can be replayed."""

import json
import os
import time
from pathlib import Path

_VARIABLE = "SOILFUSE_TRACE"  # in the environment, so that the tube's own process records too


def record_to(path: Path | None) -> None:
    os.environ[_VARIABLE] = str(path.resolve()) if path else ""


def record(link: str, direction: str, data: bytes) -> None:
    """`direction` is "out", towards the instrument, or "in"."""
    if path := os.environ.get(_VARIABLE):
        line = json.dumps({"time": round(time.time(), 4), "link": link, "direction": direction, "hex": data.hex()})
        try:
            with Path(path).open("ab", buffering=0) as file:
                file.write(line.encode() + b"\n")
        except OSError:  # a full disk must not come between a driver and its tube
            record_to(None)
