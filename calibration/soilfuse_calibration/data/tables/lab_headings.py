"""What a lab table's heading says: its unit, and whether it names an attribute at all."""

import re
import unicodedata
from collections.abc import Collection

LIVE_TIME_COLUMN = "live_time_s"
BATCH = re.compile(r"(lab[ _.]?)?(batch|run|report)([ _.]?(id|no|nr|number|#)\.?)?", re.IGNORECASE)
TIME = re.compile(
    r"((gps|utc|local)[ _.]?)?(date|time|date[ _.]?time|time[ _.]?stamp)([ _.(]*utc\)?)?|utc", re.IGNORECASE
)
_PER = r"(?:[kh]?g|[mdc]?l|[cdkm]?m|ha|a|ac|acre|ft|in|h|hr|d|day|s|min|t)"  # and so not Olsen/Bray
_UNIT = (
    rf"(?:(?:wt|vol)\.? ?)?%(?: ?\w/\w)?|‰|pp[mb]|[a-zµμ]+(?:\(\+\)|\+|_c)? ?/ ?(?:100 ?)?{_PER}[\d³²]?"
    r"|[a-zµμ]+[ .·][a-z]+\^?[-−⁻][\d¹²³]"
)
_WITH_UNIT = re.compile(rf"(.+?)(?: ?[(\[（［] ?({_UNIT}|-) ?[)\]）］]|,? ({_UNIT})|_?(%))", re.IGNORECASE)
_SYSTEM = r"(gps|utm|wgs ?84|decimal|point|coords?|coordinate)?[ _.]?"
_DEGREES = r"([\W_]*(dd|deg(rees)?|dec(imal)?|wgs ?84|point|n|e)){0,4}[\W_]*([(\[].*)?"  # and so not lat_sd
COORDINATES = {
    "lat": re.compile(rf"{_SYSTEM}lat(itude)?{_DEGREES}", re.IGNORECASE),
    "lon": re.compile(rf"{_SYSTEM}(lon|lng|long(itude)?){_DEGREES}", re.IGNORECASE),
}
_PLACE = re.compile(
    rf"{_SYSTEM}(lat|latitude|lon|lng|long|longitude)([ _.(\[].*)?"
    rf"|{_SYSTEM}(east(ing)?|north(ing)?|x|alt|altitude|elev|elevation)([ _.(].*)?|[xy]coord.*|utm[ _.]?[en]",
    re.IGNORECASE,
)
_BOOKKEEPING_HEADING = re.compile(
    r"(field|site|plot|block|group|batch|set|fold|rep|replicate|time|sample|lab|row|index|job|zone|grid|area|point"
    r"|bag|box|seq|location|received|sampled)([ _.(#].*)?"
    rf"|(your |our )?ref(erence)?\.?|.*#|unnamed.*|{LIVE_TIME_COLUMN}",
    re.IGNORECASE,
)
# Anywhere in a heading. Capitals that run together, as in LABNUM, are one word.
_BOOKKEEPING_WORD = re.compile(
    r"f?id|uuid|no|nr|zip|phone|report|rpt|invoice|account|acct|order|version|year|month|acres|hectares|rack|tray"
    r"|client|customer|grower|submission|goal|price|cost|fee|dilution"
    r"|(?!(alumi|molybde|plati|lantha)num)\w*(num|number|nummer|code)|date\w*"
    r"|(lab|\w*sample|field|farm|client|cust|report|rpt|job|object|\w+er)(id|no|nr|ref|date)"
)
LIMIT = re.compile(r"l\.?o\.?[dqr]\.?|[mi]dl|m?rl|pql|(detection|reporting) limits?|limits? of \w+", re.IGNORECASE)
_DEPTH_WORD = re.compile(r"\w*(depths?|tiefe|diepte)\d?|profondeur|profundidade?")
_DEPTH_HEADING = re.compile(r"(hzn |horizon |layer )?(top|bot|bottom|upper|lower|from|to)( (cm|mm?|in))?")
_NOT_OF_THE_SAMPLE = {"bedrock", "root", "rooting", "water", "band"}
_UNITS_IN_WORDS = {
    "percent": "%", "per cent": "%", "percentage": "%", "pct": "%", "prozent": "%", "parts per million": "ppm",
    "parts per billion": "ppb", "gram": "g", "milligram": "mg", "kilogram": "kg", "liter": "L", "litre": "L",
    "pound": "lb", "hectare": "ha", "none": "", "unitless": "", "ph units": "", "s.u.": "", "index": "",
}  # fmt: skip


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


def unit_in_words(cell: str) -> str | None:
    """The unit that a cell below a heading states: empty for none, and None if the cell is no unit."""
    text = cell.strip("()[]-– ")
    spelt = re.sub(r"\s+per\s+", "/", text.casefold())
    if (known := _UNITS_IN_WORDS.get(text.casefold())) is not None:
        return known
    spelt = "/".join(_UNITS_IN_WORDS.get(part.removesuffix("s"), part) for part in spelt.split("/"))
    return next((own for own in (text, spelt) if split_unit(f"x ({own})")[1]), None)


def words_of(heading: str) -> list[str]:
    """Of "RptNo", "rpt_no" and "Rpt No." alike."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", heading).casefold())


def may_be_attribute(name: str, unit: str, headings: Collection[str]) -> bool:
    # Y alone may be yttrium.
    is_y = re.fullmatch(rf"{_SYSTEM}y([ _.(].*)?", name, re.IGNORECASE)
    if is_y and name.replace("y", "x").replace("Y", "X") in headings:
        return False
    words = words_of(name)
    if _PLACE.fullmatch(name) or BATCH.fullmatch(name) or is_depth(name) or LIMIT.fullmatch("".join(words[-1:])):
        return False
    is_bookkeeping = _BOOKKEEPING_HEADING.fullmatch(name) or any(map(_BOOKKEEPING_WORD.fullmatch, words))
    return not is_bookkeeping or bool(unit) or bool({"ph", "capacity"} & set(words))


def is_depth(heading: str) -> bool:
    """Whether it says how deep the sample was taken."""
    words = words_of(heading)
    is_named = any(map(_DEPTH_WORD.fullmatch, words)) or bool(_DEPTH_HEADING.fullmatch(" ".join(words)))
    return is_named and _NOT_OF_THE_SAMPLE.isdisjoint(words)
