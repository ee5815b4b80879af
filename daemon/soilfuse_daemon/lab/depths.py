"""How deep bags were taken, written one way."""

import re

from soilfuse_drivers.errors import InputError

_DEPTH = re.compile(r"(?:(\d+(?:\.\d+)?) ?(?:cm)? ?(?:[-–]|to) ?)?(\d+(?:\.\d+)?) ?(?:cm)?")


def checked_depth(text: str) -> str:
    """As "0-20 cm". One number is the depth from the surface."""
    match = _DEPTH.fullmatch(text.strip().casefold())
    if not match or not float(match[1] or 0) < float(match[2]) or float(match[2]) < 1:
        raise InputError(f'The depth is "{text}". Give it in cm, such as 0-20.')
    return f"{float(match[1] or 0):g}-{float(match[2]):g} cm"
