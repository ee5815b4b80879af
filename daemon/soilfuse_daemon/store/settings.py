"""What the station remembers about itself, each with its type."""

import secrets
from datetime import datetime
from typing import Any

import msgspec

from soilfuse_daemon.core.config import BeamSetting
from soilfuse_daemon.store.database import Database

FIRST_JOB = "default"


class _Setting[T]:
    """Reads and writes one row, as JSON. Writing what is there already touches no disk."""

    def __init__(self, key: str, kind: Any, default: T) -> None:
        self._key, self._decoder, self._default = key, msgspec.json.Decoder(kind), default

    def __get__(self, settings: Settings, owner: type) -> T:
        text = settings.database.value("SELECT value FROM settings WHERE key = ?", self._key)
        value: T = self._default if text is None else self._decoder.decode(text)
        return value

    def __set__(self, settings: Settings, value: T) -> None:
        if value != self.__get__(settings, Settings):
            text = msgspec.json.encode(value).decode()
            settings.database.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", self._key, text)


class Settings:
    station = _Setting("station", str, "")
    stream = _Setting("stream", str, "")
    starts = _Setting("starts", int, 0)
    job = _Setting("job", str, FIRST_JOB)
    is_surveying = _Setting("survey", bool, False)
    xrays_may_be_on = _Setting("xrays", bool, False)
    beams = _Setting[tuple[BeamSetting, ...]]("beams", tuple[BeamSetting, ...], ())  # as station.toml states them
    cleanest_blanks = _Setting[dict[str, float]]("cleanest blanks", dict[str, float], {})  # by instrument and beam
    # MQTT transactions that have been run, and when each expires.
    requests = _Setting[dict[str, datetime | None]]("requests", dict[str, datetime | None], {})
    scan_requests = _Setting[dict[str, datetime | None]]("scan requests", dict[str, datetime | None], {})

    def __init__(self, database: Database) -> None:
        self.database = database

    def begin_new_stream(self) -> None:
        self.stream = secrets.token_hex(4)
