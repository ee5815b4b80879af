"""Bringing a store to the current format, one numbered step at a time. A new store takes every step.

Each step is one transaction that also sets the format's number, so a kill leaves the store in one format or the next.
A released step is never changed.
"""

import sqlite3
from collections.abc import Callable, Iterator
from importlib.resources import files

from soilfuse_daemon.store.migrations.drift_signs import keep_drift_signs

APPLICATION_ID = int.from_bytes(b"soil")

Step = Callable[[sqlite3.Connection], None]


def _script(name: str) -> Step:
    def run(connection: sqlite3.Connection) -> None:
        # Not executescript, which would commit the transaction first.
        for statement in _statements(files(__name__).joinpath(name).read_text(encoding="utf-8")):
            connection.execute(statement)

    return run


def _statements(script: str) -> Iterator[str]:
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def _begin_stream(connection: sqlite3.Connection) -> None:
    connection.execute("INSERT INTO settings VALUES ('stream', lower(hex(randomblob(4))))")
    connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")


_STEPS: dict[int, list[Step]] = {
    1: [_script("format_1.sql"), _begin_stream],
    2: [keep_drift_signs, _script("format_2.sql")],
}
FORMAT_VERSION = max(_STEPS)


def migrate(connection: sqlite3.Connection) -> None:
    for version, steps in _STEPS.items():
        connection.execute("BEGIN IMMEDIATE")
        with connection:  # commits, or rolls back
            if connection.execute("PRAGMA user_version").fetchone()[0] < version:  # another process may have been first
                for step in steps:
                    step(connection)
                connection.execute(f"PRAGMA user_version = {version}")
