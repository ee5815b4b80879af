"""One watched folder's files: which are new or changed, and have stopped growing."""

import os
from pathlib import Path

from soilfuse_drivers.files.folder import may_hold_scans

_FILES_A_LOOK = 1000  # on average, that an idle folder is searched at
_MOST_FOLDERS_COUNTED = 50

Stamp = tuple[int, int]  # a file's size, and when it was changed


class FolderListing:
    """It lists the folder again as soon as the folder's own time changes.

    That time misses a file that is overwritten, and on some cards and shares a new one too. So the folder is also
    listed unprompted, the more rarely the more files are watched.
    """

    def __init__(self, folder: Path) -> None:
        self.subfolders: list[Path] = []
        self.count = 0  # of its files
        self._folder = folder
        self._handled: dict[str, Stamp] = {}
        self._changing: dict[str, tuple[Stamp, float]] = {}
        self._listed_at_ns, self._looks_to_skip = 0, 0

    def settled(self, now: float, settle_s: float, files_elsewhere: int = 0) -> list[Path]:
        changed_ns = self._folder.stat().st_mtime_ns
        if changed_ns != self._listed_at_ns or self._looks_to_skip == 0:
            stamps = self._list()
            self.count, self._listed_at_ns = len(stamps), changed_ns
            # A folder of few files costs little, and is likely the one in use.
            self._looks_to_skip = min(self.count + files_elsewhere, self.count * _MOST_FOLDERS_COUNTED) // _FILES_A_LOOK
        else:
            self._looks_to_skip -= 1
            stamps = {name: stamp for name in self._changing if (stamp := _stamp(self._folder / name))}
        unhandled = {name: stamp for name, stamp in stamps.items() if self._handled.get(name) != stamp}
        unchanged = {name: seen for name, seen in self._changing.items() if unhandled.get(name) == seen[0]}
        self._changing = {name: unchanged.get(name, (stamp, now)) for name, stamp in unhandled.items()}
        return [self._folder / name for name, (_, since) in sorted(unchanged.items()) if now - since >= settle_s]

    def mark_handled(self, path: Path) -> None:
        self._handled[path.name] = self._changing.pop(path.name)[0]

    def _list(self) -> dict[str, Stamp]:
        entries = list(os.scandir(self._folder))
        self.subfolders = [self._folder / entry.name for entry in entries if entry.is_dir() and _is_job(entry.name)]
        # Not the entry's own figures: Windows leaves those stale while a program holds the file open.
        return {entry.name: stamp for entry in entries if may_hold_scans(entry) and (stamp := _stamp(entry.path))}


def _stamp(path: Path | str) -> Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116, since making a Path takes longer than asking the disk
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns


def _is_job(folder: str) -> bool:
    """Not one that a system keeps on a card or a stick."""
    return folder[0] not in ".$" and folder not in ("lost+found", "System Volume Information")
