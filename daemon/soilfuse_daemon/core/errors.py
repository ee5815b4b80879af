"""What can go wrong with the store, as the rest of the daemon sees it."""

from soilfuse_drivers.errors import InputError


class StoreError(OSError):
    """The store cannot be read or written just now. The message names the cause and the next step."""


class DiskFullError(StoreError):
    pass


class DamagedStoreError(InputError):
    """The file is there, and SQLite cannot read it."""
