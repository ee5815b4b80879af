"""Errors, sorted by what the caller should do about them."""


class InputError(ValueError):
    """A file, setting or argument is wrong. The message names it, the cause and the next step."""


class InstrumentError(Exception):
    """The link to an instrument failed. Close it, and open it again later."""


class ScanRefusedError(Exception):
    """The instrument would not start or finish a scan. The link is sound."""


class ScanStoppedError(ScanRefusedError):
    """The scan was stopped on request."""
