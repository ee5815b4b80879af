"""One daemon to a state folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from soilfuse_daemon.store.sharing import make_folder, share
from soilfuse_drivers.errors import InputError


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """The system drops the lock when its process dies, so a crash leaves nothing to clear up."""
    lock = FileLock(folder / "lock", timeout=0)
    try:
        make_folder(folder)
        lock.acquire()
        share(folder / "lock")
    except Timeout:
        raise InputError(
            f"A station is already running on {folder}. Stop it first, or use another state folder."
        ) from None
    except OSError as error:
        raise InputError(f"The state folder {folder} cannot be used: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def is_in_use(folder: Path) -> bool:
    if not (folder / "lock").exists():
        return False
    try:
        with exclusive(folder):
            return False
    except InputError as error:
        return error.__cause__ is None
