"""What a lab table's heading says: its unit, and whether it names an attribute at all."""

import re
import unicodedata
from collections.abc import Collection

LIVE_TIME_COLUMN = "live_time_s"
BATCH = re.compile(r"(lab[ _.]?)?(batch|run|report)([ _.]?(id|no|nr|number|#)\.?)?", re.IGNORECASE)
TIME = re.compile(
    r"((gps|utc|local)[ _.]?)?(date|time|date[ _.]?time|time[ _.]?stamp)([ _.(]*utc\)?)?|utc", re.IGNORECASE
)
_UNIT = (
    r"(?:(?:wt|vol)\.? ?)?%(?: ?\w/\w)?|‰|pp[mb]|[a-zµμ]+(?:\(\+\)|\+|_c)? ?/ ?(?:100 ?)?[a-z]+[\d³²]?"
    r"|[a-zµμ]+[ .·][a-z]+\^?[-−⁻][\d¹²³]"
)
_WITH_UNIT = re.compile(rf"(.+?)(?: ?[(\[（［] ?({_UNIT}|-) ?[)\]）］]|,? ({_UNIT})|_?(%))", re.IGNORECASE)
_SYSTEM = r"(gps|utm|wgs ?84|decimal|point|coords?|coordinate)?[ _.]?"
_DEGREES = r"([\W_]*(dd|deg(rees)?|dec(imal)?|wgs ?84|point|n|e)){0,4}[\W_]*([(\[].*)?"  # and so not lat_sd
COORDINATES = {
    "lat": re.compile(rf"{_SYSTEM}lat(itude)?{_DEGREES}", re.IGNORECASE),
    "lon": re.compile(rf"{_SYSTEM}(lon|lng|long(itude)?){_DEGREES}", re.IGNORECASE),
}
_NOT_AN_ATTRIBUTE = re.compile(
    rf"{_SYSTEM}(lat|latitude|lon|lng|long|longitude)([ _.(\[].*)?"
    rf"|{_SYSTEM}(east(ing)?|north(ing)?|x|alt|altitude|elev|elevation)([ _.(].*)?|[xy]coord.*|utm[ _.]?[en]"
    r"|(field|site|plot|block|group|batch|set|fold|rep|replicate|depth|date|year|time"
    r"|sample|lab|row|index|no)([ _.(#].*)?"
    rf"|(.*[ _])?id|unnamed.*|{LIVE_TIME_COLUMN}",
    re.IGNORECASE,
)


def split_unit(heading: str) -> tuple[str, str]:
    """ "Clay (g/kg)" has a unit. "P (Olsen)" has none, and keeps its whole name."""
    if match := _WITH_UNIT.fullmatch(heading):
        return match[1], (match[2] or match[3] or match[4]).strip("-")
    return heading, ""


def unit_key(unit: str) -> str:
    """The same for g/kg, g kg-1 and g·kg⁻¹."""
    text = unicodedata.normalize("NFKC", unit).casefold().replace("−", "-").replace("^", "")
    text = re.sub(r"[ .·]([a-z]+)-(\d)$", r"/\1\2", text).removesuffix("1").replace(" ", "")
    return {"ppm": "mg/kg", "wt%": "%", "wt.%": "%", "%w/w": "%"}.get(text, text)


def may_be_attribute(name: str, headings: Collection[str]) -> bool:
    # Y alone may be yttrium.
    is_y = re.fullmatch(rf"{_SYSTEM}y([ _.(].*)?", name, re.IGNORECASE)
    is_bookkeeping = _NOT_AN_ATTRIBUTE.fullmatch(name) or BATCH.fullmatch(name)
    return not (is_bookkeeping or (is_y and name.replace("y", "x").replace("Y", "X") in headings))
