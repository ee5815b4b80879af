"""Copying one measurement's scans and replicates from another store, with the whites and axes that they need."""

from functools import cache

import msgspec

from soilfuse_daemon.store.database import Database


class ScanCopier:
    """Each copy keeps its first id as `origin_id`, by which it is known when it comes again."""

    def __init__(self, ours: Database, theirs: Database) -> None:
        self._ours, self._theirs = ours, theirs
        self._white, self._axis = cache(self._copy_white), cache(self._copy_axis)

    def copy(self, source: int, target: int) -> int:
        """Nothing is deleted, since they may have pruned what we still have. Returns the last copy's id, or 0."""
        known = self._known("scans", target)
        sql = """
            SELECT id, coalesce(origin_id, id), position, white, white_age_s, file, header, counts,
                next_white, next_share, superseded, checks
            FROM scans WHERE measurement = ? ORDER BY id
        """
        copies: dict[int, int] = {}
        for scan, origin, position, white, age_s, file, header, counts, *changing in self._theirs.rows(sql, source):
            copies[scan] = known.get(origin) or self._ours.run(
                "INSERT INTO scans (measurement, origin_id, position, white, white_age_s, file, header, counts) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                *(target, origin, position, self._white(white), age_s, file, self._header(header), counts),
            )
            self._ours.run(
                "UPDATE scans SET (next_white, next_share, superseded, checks) = (?, ?, ?, ?) WHERE id = ?",
                *(self._white(changing[0]), *changing[1:], copies[scan]),
            )
        self._copy_replicates(source, target, copies)
        return max(copies.values(), default=0)

    def _copy_replicates(self, source: int, target: int, copies: dict[int, int]) -> None:
        known = self._known("replicates", target)
        sql = """
            SELECT coalesce(origin_id, id), first_scan, iif(outcome = 'scanning', 'interrupted', outcome), voided, flags
            FROM replicates WHERE measurement = ? ORDER BY id
        """
        for origin, first_scan, *changing in self._theirs.rows(sql, source):
            first = next((copy for scan, copy in copies.items() if scan >= first_scan), None)
            replicate = known.get(origin) or self._ours.run(
                "INSERT INTO replicates (measurement, origin_id, first_scan, outcome) "
                "SELECT number, ?, coalesce(?, first_scan), '' FROM measurements WHERE number = ?",
                *(origin, first, target),
            )
            self._ours.run(
                "UPDATE replicates SET (outcome, voided, flags) = (?, ?, ?) WHERE id = ?", *changing, replicate
            )

    def _known(self, table: str, measurement: int) -> dict[int, int]:
        return dict(self._ours.rows(f"SELECT origin_id, id FROM {table} WHERE measurement = ?", measurement))

    def _copy_white(self, white: int | None) -> int | None:
        sql = """
            SELECT time, instrument, dark_header, dark_counts, white_header, white_counts, disc FROM whites WHERE id = ?
        """
        for time, instrument, dark_header, dark, header, counts, disc in self._theirs.rows(sql, white):
            known = self._ours.value("SELECT id FROM whites WHERE time = ? AND white_counts = ?", time, counts)
            values = (time, instrument, self._header(dark_header), dark, self._header(header), counts, disc)
            return int(known or self._ours.run("INSERT INTO whites VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 1)", *values))
        return None

    def _header(self, text: str) -> str:
        header = msgspec.json.decode(text)
        if "axis" in header:
            header["axis"] = self._axis(header["axis"])
        return msgspec.json.encode(header).decode()

    def _copy_axis(self, axis: int) -> int:
        ((digest, nm),) = self._theirs.rows("SELECT digest, nm FROM axes WHERE id = ?", axis)
        self._ours.run("INSERT OR IGNORE INTO axes VALUES (NULL, ?, ?)", digest, nm)
        return int(self._ours.value("SELECT id FROM axes WHERE digest = ?", digest))
