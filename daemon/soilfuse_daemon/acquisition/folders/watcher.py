"""Looking through the watched folders for files that are new or changed, and have stopped growing."""

from collections.abc import Callable
from pathlib import Path

from soilfuse_daemon.acquisition.folders.intake import FileIntake
from soilfuse_daemon.core.events import Events
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.files import MOST_FILE_BYTES
from soilfuse_drivers.files.folder import FolderSettings, files_in
from soilfuse_drivers.io.text import read_bytes
from soilfuse_drivers.scans import Sensor

_FILES_A_STEP = 200
_PROBLEMS_SHOWN = 5

Stamp = tuple[int, int]  # a file's size, and when it was changed


class FolderWatcher:
    def __init__(
        self,
        folders: dict[Sensor, FolderSettings],
        intake: FileIntake,
        has_room: Callable[[], bool],
        clock: Clock,
        events: Events,
    ) -> None:
        self._folders, self._intake, self._has_room = folders, intake, has_room
        self._clock, self._events = clock, events
        self._changing: dict[tuple[Sensor, Path], tuple[Stamp, float]] = {}
        self._handled: dict[tuple[Sensor, Path], Stamp] = {}
        self._problems: dict[tuple[Sensor, Path], str] = {}

    def look(self) -> None:
        """One step. It must not run during a measurement, which may be of the same sample."""
        for sensor, settings in self._folders.items():
            settled = self._settled_files(sensor, settings)
            if self._has_room():
                for path in settled[:_FILES_A_STEP]:
                    self._take(sensor, path)
        self._problems = {key: text for key, text in self._problems.items() if key[1].exists()}
        texts = list(self._problems.values())[-_PROBLEMS_SHOWN:]
        if more := len(self._problems) - len(texts):
            texts.append(f"And {more} more.")
        self._events.warn("bad_files", " ".join(texts) or None)

    def _settled_files(self, sensor: Sensor, settings: FolderSettings) -> list[Path]:
        settled, problems = [], []
        folders = [Path(settings.path)]
        for folder in folders:
            try:
                settled += [path for path in files_in(folder) if self._has_settled(sensor, path, settings.settle_s)]
                if folder is folders[0]:
                    folders += [sub for sub in folder.iterdir() if sub.is_dir() and _is_job(sub.name)]
            except OSError as error:
                problems.append(f"The watched folder {folder} cannot be read: {error.strerror}.")
        self._events.warn(f"folder:{sensor}", " ".join(problems) or None)
        return settled

    def _has_settled(self, sensor: Sensor, path: Path, settle_s: float) -> bool:
        status, now = path.stat(), self._clock.monotonic()
        stamp = status.st_size, status.st_mtime_ns
        if self._handled.get((sensor, path)) == stamp:
            return False
        if self._changing.get((sensor, path), (None, 0))[0] != stamp:
            self._changing[sensor, path] = stamp, now
            return False
        return now - self._changing[sensor, path][1] >= settle_s

    def _take(self, sensor: Sensor, path: Path) -> None:
        self._problems.pop((sensor, path), None)
        try:
            if failures := self._intake.take(sensor, path, read_bytes(path, MOST_FILE_BYTES)):
                self._problems[sensor, path] = f"{path} is stored, but failed its checks. {failures}"
            self._events.changed()
        except InputError as error:
            self._problems[sensor, path] = str(error)
            if isinstance(error.__cause__, OSError):  # its program may still hold a lock on it
                return
        self._handled[sensor, path] = self._changing.pop((sensor, path))[0]


def _is_job(folder: str) -> bool:
    """Not one that a system keeps on a card or a stick."""
    return folder[0] not in ".$" and folder not in ("lost+found", "System Volume Information")
