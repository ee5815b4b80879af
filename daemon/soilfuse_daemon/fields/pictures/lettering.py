"""Users' text in a picture: in a font that has its letters, never read as a formula, and wrapped to fit."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from matplotlib import font_manager, rc_context
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

log = logging.getLogger(__name__)

POINTS_AN_INCH = 72
_USUAL_FAMILY = "DejaVu Sans"


@contextmanager
def lettering(texts: Iterable[str]) -> Iterator[None]:
    """For a block that draws these texts."""
    families, missing = _families("".join(texts))
    if missing:
        letters = "".join(sorted(missing)[:10])
        log.warning('No font here has the letters "%s", which print as boxes. Install one, such as Noto Sans.', letters)
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)  # a font that fills in may have no bold
    with rc_context({"text.parse_math": False, "font.family": families, "pdf.fonttype": 42}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def text_width_in(text: str, size: float, weight: str = "normal") -> float:
    font = FontProperties(size=size, weight=weight)
    return float(text_to_path.get_text_width_height_descent(text, font, False)[0]) / POINTS_AN_INCH


def wrapped(text: str, width_in: float, size: float, weight: str = "normal") -> list[str]:
    """Lines that fit. A word that is wider than a line, as Japanese has no spaces, is broken."""

    def fits(line: str) -> bool:
        return text_width_in(line, size, weight) <= width_in

    if fits(text):
        return [text]
    lines = [""]
    for word in text.split():
        if fits(joined := f"{lines[-1]} {word}".lstrip()):
            lines[-1] = joined
            continue
        if lines[-1]:
            lines.append("")
        for piece in [word] if fits(word) else word:
            if lines[-1] and not fits(lines[-1] + piece):
                lines.append("")
            lines[-1] += piece
    return lines


def _families(text: str) -> tuple[list[str], set[str]]:
    families = [_USUAL_FAMILY]
    missing = _lacking(font_manager.findfont(_USUAL_FAMILY), {letter for letter in text if letter.isprintable()})
    for path in _other_fonts() if missing else ():
        with suppress(RuntimeError, OSError, NotImplementedError):  # a font of pictures, or a damaged one
            if (left := _lacking(path, missing)) != missing:
                font_manager.fontManager.addfont(path)
                families.append(font_manager.get_font(path).family_name)
                missing = left
        if not missing:
            break
    return families, missing


def _other_fonts() -> Iterator[str]:
    """The Japanese one is found without importing its package, which would make it the default."""
    if (package := find_spec("matplotlib_fontja")) and package.origin:
        yield from map(str, Path(package.origin).parent.glob("fonts/*.ttf"))
    yield from sorted(
        font_manager.findSystemFonts(), key=lambda path: ("Sans" not in path, "Regular" not in path, path)
    )


def _lacking(path: str, letters: set[str]) -> set[str]:
    font = font_manager.get_font(path)
    return {letter for letter in letters if not font.get_char_index(ord(letter))}
