"""The fields in a terminal's task data (ISO 11783-10)."""

from pathlib import Path
from xml.etree import ElementTree

import shapely

from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.text import read_bytes

_MOST_BYTES = 200_000_000
_BOUNDARY = "1"
_NOT_SOIL = ("3", "4", "5", "6")  # polygons of water, a building, a road and an obstacle
_OUTER_RING, _HOLE = "1", "2"


def read_isoxml_fields(path: Path, name: str) -> tuple[list[str], list[shapely.Geometry]]:
    """Each field's name and outline. A terminal may keep its fields in other files, which `XFR` elements name."""
    root = _parse(path, name)
    beside = {each.name.upper(): each for each in path.parent.iterdir()}
    roots = [root]
    for reference in root.iterfind("XFR"):
        if (other := f"{reference.get('A', '')}.XML".upper()).startswith("PFD"):
            if other not in beside:
                raise InputError(f"{name} keeps its fields in {other}, which is not beside it. Give the whole folder.")
            roots.append(_parse(beside[other], other))
    fields = [field for each in roots for field in each.iter("PFD")]
    try:
        outlines = [_area(field, (_BOUNDARY,)).difference(_area(field, _NOT_SOIL)) for field in fields]
    except (KeyError, ValueError) as error:
        raise InputError(f"{name} has a point whose position is missing or is no number. Export it again.") from error
    return [field.get("C") or field.get("A", "") for field in fields], outlines


def _parse(path: Path, name: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_bytes(path, _MOST_BYTES))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{name} is not whole ISOXML: {error}. Export it again.") from error


def _area(field: ElementTree.Element, kinds: tuple[str, ...]) -> shapely.Geometry:
    polygons = [polygon for polygon in field.iterfind("PLN") if polygon.get("A") in kinds]
    return shapely.union_all([_rings(each, _OUTER_RING).difference(_rings(each, _HOLE)) for each in polygons])


def _rings(polygon: ElementTree.Element, kind: str) -> shapely.Geometry:
    rings = [
        [(float(point.attrib["D"]), float(point.attrib["C"])) for point in line.iterfind("PNT")]
        for line in polygon.iterfind("LSG")
        if line.get("A") == kind
    ]
    areas = [shapely.Polygon(ring) for ring in rings if len(ring) >= 3]
    return shapely.union_all([shapely.make_valid(area, method="structure", keep_collapsed=False) for area in areas])
