"""The units that labs report in, and which of them can be turned into which."""

import re

from soilfuse_calibration.data.tables.lab_headings import unit_key

# Each is its kind, and its size in that kind's base. Labs write cmol for centimoles of charge, and mmol for moles.
_AMOUNTS = {
    **{
        name: ("mass", size)
        for name, size in {"kg": 1e3, "dag": 10, "g": 1, "mg": 1e-3, "μg": 1e-6, "ug": 1e-6}.items()
    },
    **{name: ("charge", size) for name, size in {"molc": 1e3, "cmolc": 10, "cmol": 10, "mmolc": 1, "meq": 1}.items()},
    "mmol": ("moles", 1),
}
_SOIL = {
    **{name: ("mass", size) for name, size in {"kg": 1e3, "g": 1}.items()},
    **{name: ("volume", size) for name, size in {"m3": 1e6, "dm3": 1e3, "l": 1e3, "cm3": 1, "ml": 1}.items()},
}
_SHORT_FORMS = {"%": "g/100g", "‰": "g/kg", "ppb": "μg/kg"}
_RATIO = re.compile(r"([^\W\d]+)/(100)?(\w+)")


def conversion_factor(unit: str, wanted: str, density_kg_dm3: float | None = None) -> float | None:
    """What a value in `unit` is multiplied by to be in `wanted`, or None if it cannot be."""
    if unit_key(unit) == unit_key(wanted):
        return 1.0
    have, want = _parsed(unit), _parsed(wanted)
    if not (have and want and have[0][0] == want[0][0]):
        return None
    factor = have[1] / want[1]
    if have[0][1] != want[0][1]:
        if density_kg_dm3 is None:
            return None
        factor *= density_kg_dm3 if have[0][1] == "mass" else 1 / density_kg_dm3
    return float(f"{factor:.12g}")


def needs_density(unit: str, wanted: str) -> bool:
    """Whether the two differ only as by weight and by volume of soil."""
    have, want = _parsed(unit), _parsed(wanted)
    return bool(have and want and have[0][0] == want[0][0] and have[0][1] != want[0][1])


def _parsed(unit: str) -> tuple[tuple[str, str], float] | None:
    key = re.sub(r"\(\+\)|\+|_c|\(c\)", "c", unit_key(unit))
    match = _RATIO.fullmatch(_SHORT_FORMS.get(key, key))
    if not (match and match[1] in _AMOUNTS and match[3] in _SOIL):
        return None
    (amount, amount_size), (soil, soil_size) = _AMOUNTS[match[1]], _SOIL[match[3]]
    return (amount, soil), amount_size / (soil_size * int(match[2] or 1))
