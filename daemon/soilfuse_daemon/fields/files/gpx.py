"""Waypoints for a handheld receiver or a phone, as GPX 1.1."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from soilfuse_calibration.runtime.area import Place
from soilfuse_drivers.io.output import replacing


def write_gpx(places: Mapping[str, Place], name: str, path: Path) -> None:
    """Each place as a waypoint, and all of them in order as one route."""
    root = Element("gpx", version="1.1", creator="soilfuse", xmlns="http://www.topografix.com/GPX/1/1")
    route = Element("rte")
    SubElement(route, "name").text = name
    for sample, (lat, lon) in places.items():
        for parent, tag in ((root, "wpt"), (route, "rtept")):
            SubElement(SubElement(parent, tag, lat=f"{lat:.8f}", lon=f"{lon:.8f}"), "name").text = sample
    root.append(route)
    indent(root)
    with replacing(path) as temporary:
        ElementTree(root).write(temporary, encoding="UTF-8", xml_declaration=True)
