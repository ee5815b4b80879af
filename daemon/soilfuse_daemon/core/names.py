"""Sample ids and job names. They are users' text, and stay text wherever they go."""

import re
import unicodedata

from soilfuse_drivers.errors import InputError

_LONGEST = 100


def checked_name(text: str, what: str) -> str:
    name = " ".join(text.split())
    if not 0 < len(name) <= _LONGEST or any(unicodedata.category(char) in ("Cc", "Cs") for char in name):
        raise InputError(f"A {what} takes 1 to {_LONGEST} characters, and no control characters.")
    return name


def file_name(text: str, ascii_only: bool = False) -> str:
    """A part of a file's name that is safe on any system. A tractor's terminal may take only ASCII."""
    if ascii_only:
        text = unicodedata.normalize("NFKD", text.replace("ß", "ss")).encode("ascii", "ignore").decode()
    return re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFC", text)).strip("_-")[:60] or "job"
