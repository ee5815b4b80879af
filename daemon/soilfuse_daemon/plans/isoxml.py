"""A plan as task data for a tractor's terminal (ISO 11783-10, version 3.3).

Attributes are single letters, and an id is its element's tag and a number. Grid type 2 has each pixel's rate as a
32-bit number. Type 1 has one byte, the code of a zone that has the rate.
"""

import zipfile
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
import shapely

from soilfuse_daemon import __version__
from soilfuse_daemon.fields.grid import M2_A_HECTARE, Raster
from soilfuse_daemon.plans.plan import Plan
from soilfuse_daemon.plans.rate_raster import rate_raster
from soilfuse_daemon.store.jobs import JobDetails
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.output import replacing
from soilfuse_drivers.scans import Array

GridType = Literal[1, 2]
_GRID = "GRD00001"
_LONGEST_NAME = 32
# The quantity's code, and its count for 1 kg/ha (in mg/m²) or 1 l/ha (in hundredths of a mm³/m²).
_MASS, _VOLUME = ("0006", 100), ("0001", 10_000)
_OUTSIDE, _LOST, _FIRST_RATE, _LAST_ZONE = 0, 1, 2, 254  # the zones' codes


def write_isoxml(plan: Plan, job: str, details: JobDetails, grid_type: GridType, path: Path) -> None:
    raster, unit = rate_raster(plan), plan.rule.unit
    quantity, count = _VOLUME if unit.is_liquid else _MASS
    scale = count * unit.per_hectare
    if max(plan.rates.values.max(), plan.mean_rate) * scale >= 2**31:
        raise InputError(
            f"A rate of {plan.rate_text(plan.rates.values.max())} is too large for ISOXML. Check the rule."
        )
    counts = np.round(raster.image(plan.rates.values, 0) * scale).astype("<i4")
    zones = {_OUTSIDE: ("Outside the field", 0), _LOST: ("No position", round(plan.mean_rate * scale))}
    if grid_type == 1:
        levels, codes = _levels(counts)
        zones |= {code: (plan.rate_text(level / scale), level) for code, level in enumerate(levels, _FIRST_RATE)}
        pixels = codes.tobytes()
    else:
        zones[_FIRST_RATE], pixels = ("Grid", 0), counts.tobytes()

    root = Element(
        "ISO11783_TaskData",
        VersionMajor="3",
        VersionMinor="3",
        ManagementSoftwareManufacturer="soilfuse",
        ManagementSoftwareVersion=__version__,
        DataTransferOrigin="1",
    )
    client, farm = _add_owners(root, details)
    _add_field(_add(root, "PFD", A="PFD1", C=_name(job), D=round(plan.hectares * M2_A_HECTARE), E=client, F=farm), plan)
    _add(root, "PDT", A="PDT1", B=_name(plan.rule.file.product))
    _add(root, "VPN", A="VPN1", B=0, C=_decimal(1 / scale, 9), D=0 if unit.per_hectare < 100 else 2, E=_name(unit.text))
    name = _name(f"{plan.rule.file.product[:12].strip()} {job}")
    task = _add(root, "TSK", A="TSK1", B=name, C=client, D=farm, E="PFD1", G=1, H=_LOST, I=_LOST, J=_OUTSIDE)
    for code, (label, value) in zones.items():
        _add(_add(task, "TZN", A=code, B=_name(label)), "PDV", A=quantity, B=value, C="PDT1", E="VPN1")
    _add_grid(task, raster, grid_type, len(pixels))
    indent(root)
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("TASKDATA/TASKDATA.XML", tostring(root, "UTF-8", xml_declaration=True))
        archive.writestr(f"TASKDATA/{_GRID}.bin", pixels)


def _levels(counts: Array) -> tuple[list[int], Array]:
    """The zones' rates, and each pixel's zone. Too many rates are rounded to even steps."""
    room, is_spread = _LAST_ZONE - _FIRST_RATE + 1, counts > 0
    spread = counts[is_spread]
    if len(np.unique(spread)) > room:
        step = np.ptp(spread) / (room - 1)
        spread = np.round(spread.min() + np.round((spread - spread.min()) / step) * step).astype(int)
    levels, level = np.unique(spread, return_inverse=True)
    codes = np.full(counts.shape, _OUTSIDE, np.uint8)
    codes[is_spread] = _FIRST_RATE + level
    return levels.tolist(), codes


def _add_owners(root: Element, details: JobDetails) -> tuple[str | None, str | None]:
    """The ids of the client and the farm, where the job has them."""
    client = _add(root, "CTR", A="CTR1", B=_name(details.client)).get("A") if details.client else None
    farm = _add(root, "FRM", A="FRM1", B=_name(details.farm), I=client).get("A") if details.farm else None
    return client, farm


def _add_field(field: Element, plan: Plan) -> None:
    if plan.grid.boundary is None:
        return
    for part in plan.grid.in_degrees(shapely.get_parts(plan.grid.boundary)):
        polygon = _add(field, "PLN", A=1)
        for number, ring in enumerate(shapely.get_rings(shapely.get_parts(part)[0])):
            line = _add(polygon, "LSG", A=2 if number else 1)
            for lon, lat in ring.coords:
                _add(line, "PNT", A=2, C=_decimal(lat, 9), D=_decimal(lon, 9))


def _add_grid(task: Element, raster: Raster, grid_type: GridType, length: int) -> None:
    (south, west), (north_step, east_step), (rows, columns) = (
        raster.corner_deg(),
        raster.pixel_deg(),
        raster.cells.shape,
    )
    if west + columns * east_step > 180 + 1e-9:
        raise InputError(
            "An ISOXML grid cannot cross the 180th meridian. Plan each side with its own boundary (`--boundary`)."
        )
    _add(
        task,
        "GRD",
        A=_decimal(south, 9),
        B=_decimal(west, 9),
        C=_decimal(north_step, 15),
        D=_decimal(east_step, 15),
        E=columns,
        F=rows,
        G=_GRID,
        H=length,
        I=grid_type,
        J=_FIRST_RATE if grid_type == 2 else None,
    )


def _add(parent: Element, tag: str, **attributes: object) -> Element:
    return SubElement(parent, tag, {letter: str(value) for letter, value in attributes.items() if value is not None})


def _decimal(value: float, places: int) -> str:
    """Never with an exponent, which some terminals cannot read."""
    return f"{value:.{places}f}".rstrip("0").rstrip(".")


def _name(text: str) -> str:
    return "".join(filter(str.isprintable, text))[:_LONGEST_NAME].strip()
