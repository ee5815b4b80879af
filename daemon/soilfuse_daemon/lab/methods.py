"""The names of lab methods: whether two mean the same, and which a heading states."""

import re
import unicodedata

_ALSO_KNOWN_AS = {"h2o": "water", "calciumchloride": "cacl2", "nh4oac": "ammoniumacetate", "brayp1": "bray1"}
_IN_A_HEADING = re.compile(r"(?:(?<=ph)|(?<=phin))(?:water|h2o)|cacl2|kcl|olsen|brayp?1|mehlich3|nh4oac")


def method_in(heading: str) -> str:
    """As in "pH (CaCl2)" or "P Olsen". It is empty if the heading names none, or several."""
    found = {_key(each) for each in _IN_A_HEADING.findall(_key(heading))}
    return found.pop() if len(found) == 1 else ""


def same_method(one: str, other: str) -> bool:
    """Apart from case, spaces and punctuation. An unstated method is the same as none."""
    return bool(one and other) and _key(one) == _key(other)


def _key(method: str) -> str:
    plain = re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", method).casefold())
    return _ALSO_KNOWN_AS.get(plain, plain)
