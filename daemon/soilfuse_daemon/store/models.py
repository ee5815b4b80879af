"""Each model that has been used, so that any result can be worked out again with its own."""

from collections.abc import Sequence

import msgspec

from soilfuse_daemon.core.config import BeamSetting
from soilfuse_daemon.store.database import Database


class ModelTable:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, model: str, content: bytes, beams: Sequence[BeamSetting] = ()) -> None:
        """`beams` are those of a station that runs it, and stand in for any that the model does not know."""
        stored = self._db.rows("SELECT beams FROM models WHERE id = ?", model)
        text = msgspec.json.encode(beams).decode() if beams else None
        if not stored:
            self._db.run("INSERT OR IGNORE INTO models VALUES (?, ?, ?)", model, content, text)
        elif text and text != stored[0][0]:
            self._db.run("UPDATE models SET beams = ? WHERE id = ?", text, model)

    def content(self, model: str) -> bytes | None:
        content: bytes | None = self._db.value("SELECT content FROM models WHERE id = ?", model)
        return content

    def beams(self, model: str) -> tuple[BeamSetting, ...]:
        text = self._db.value("SELECT beams FROM models WHERE id = ?", model)
        return msgspec.json.decode(text or "[]", type=tuple[BeamSetting, ...])
