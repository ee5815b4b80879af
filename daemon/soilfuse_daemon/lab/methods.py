"""Whether two names of a lab method mean the same."""

import re
import unicodedata

_ALSO_KNOWN_AS = {"h2o": "water", "calciumchloride": "cacl2", "nh4oac": "ammoniumacetate", "brayp1": "bray1"}


def same_method(one: str, other: str) -> bool:
    """Apart from case, spaces and punctuation. An unstated method is the same as none."""
    return bool(one and other) and _key(one) == _key(other)


def _key(method: str) -> str:
    plain = re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", method).casefold())
    return _ALSO_KNOWN_AS.get(plain, plain)
