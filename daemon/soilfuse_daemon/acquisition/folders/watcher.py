"""Handing the watched folders' new files to the intake, and reporting those that it cannot use."""

from collections.abc import Callable
from pathlib import Path

from soilfuse_daemon.acquisition.folders.intake import FileIntake
from soilfuse_daemon.acquisition.folders.listing import FolderListing
from soilfuse_daemon.core.events import Events
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.files import MOST_FILE_BYTES
from soilfuse_drivers.files.folder import FolderSettings
from soilfuse_drivers.io.text import read_bytes
from soilfuse_drivers.scans import Sensor

_FILES_A_STEP = 200
_PROBLEMS_SHOWN = 5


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
        self._listings: dict[tuple[Sensor, Path], FolderListing] = {}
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
        watched = sum(each.count for each in self._listings.values())
        for folder in folders:
            listing = self._listings.setdefault((sensor, folder), FolderListing(folder))
            try:
                settled += listing.settled(self._clock.monotonic(), settings.settle_s, watched - listing.count)
                if folder is folders[0]:
                    folders += listing.subfolders
            except OSError as error:
                problems.append(f"The watched folder {folder} cannot be read: {error.strerror}.")
        self._events.warn(f"folder:{sensor}", " ".join(problems) or None)
        return settled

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
        self._listings[sensor, path.parent].mark_handled(path)
