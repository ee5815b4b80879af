"""Files on their way from a phone or to one. Each lot has a folder of its own, so that two phones cannot clash."""

import re
import secrets
import shutil
from collections.abc import AsyncIterator
from pathlib import Path

from soilfuse_daemon.store import Store
from soilfuse_daemon.store.sharing import make_folder
from soilfuse_drivers.errors import InputError

MOST_UPLOAD_BYTES = 200_000_000
_ROOM_FOR_SCANS_BYTES = 200_000_000
_KEPT_FOLDERS, _KEPT_BYTES = 12, 500_000_000


class Transfers:
    def __init__(self, store: Store) -> None:
        self.downloads, self._uploads, self._store = store.folder / "downloads", store.folder / "uploads", store

    async def receive(self, upload: str, name: str, size: int, chunks: AsyncIterator[bytes]) -> None:
        """The files of one `upload` lie together, as a shapefile's parts must."""
        if not re.fullmatch("[0-9a-f]{16}", upload) or not re.fullmatch(r"[^/\\:\0]*[^/\\:\0.]", name):
            raise InputError("The file's name cannot be used. Rename it.")
        self.check_room(size)
        make_folder(folder := self._uploads / upload)
        _prune(self._uploads, folder)
        with (folder / name).open("wb") as file:
            async for chunk in chunks:
                file.write(chunk)

    def uploaded(self, upload: str | None) -> list[Path]:
        return sorted((self._uploads / upload).glob("*")) if upload else []

    def drop(self, upload: str | None) -> None:
        if upload:
            shutil.rmtree(self._uploads / upload, ignore_errors=True)

    def new_download_folder(self) -> Path:
        make_folder(folder := self.downloads / secrets.token_hex(4))
        return folder

    def keep_downloads(self, folder: Path) -> list[str]:
        """The links of its files. Older ones make way for it."""
        files = sorted(folder.iterdir(), key=lambda path: len(path.name))
        if files:
            _prune(self.downloads, folder)
        else:
            folder.rmdir()
        return [f"{folder.name}/{path.name}" for path in files]

    def check_room(self, size: int) -> None:
        if self._store.free_bytes() < size + _ROOM_FOR_SCANS_BYTES:
            raise InputError("That would leave the station's disk too little room for scans. Free some first.")


def _prune(parent: Path, newest: Path) -> None:
    others = sorted(set(parent.iterdir()) - {newest}, key=lambda each: each.stat().st_mtime_ns, reverse=True)
    size = 0
    for place, each in enumerate(others, 2):
        size += sum(file.stat().st_size for file in each.glob("*"))
        if each.is_file():
            each.unlink()
        elif place > _KEPT_FOLDERS or size > _KEPT_BYTES:
            shutil.rmtree(each, ignore_errors=True)
