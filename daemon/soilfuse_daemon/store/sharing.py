"""A state folder that a service and the members of its group all work in.

Such a folder is group-writable and passes its group on. Whatever one of them makes there, the others must be able
to write, whatever the maker's umask.
"""

import stat
from contextlib import suppress
from pathlib import Path

_SHARED_FOLDER = stat.S_ISGID | stat.S_IWGRP


def share(path: Path) -> None:
    """Does nothing outside a shared folder, or to what is missing or someone else's."""
    with suppress(OSError):
        if path.parent.stat().st_mode & _SHARED_FOLDER == _SHARED_FOLDER:
            rights = stat.S_IRWXG if path.is_dir() else stat.S_IRGRP | stat.S_IWGRP
            path.chmod(stat.S_IMODE(path.stat().st_mode) | rights)


def make_folder(folder: Path) -> None:
    for each in [*reversed(folder.parents), folder]:
        if not each.is_dir():
            each.mkdir(exist_ok=True)
            share(each)
