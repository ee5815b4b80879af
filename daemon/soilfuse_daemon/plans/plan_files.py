"""A plan as files, by each file's ending or a stated format."""

from pathlib import Path
from typing import Literal

import numpy as np

from soilfuse_daemon.fields.files.layer import Field, Layer
from soilfuse_daemon.fields.files.writers import check_format, write_layer
from soilfuse_daemon.fields.map_files import PICTURES, RASTERS, write_cells
from soilfuse_daemon.plans.isoxml import write_isoxml
from soilfuse_daemon.plans.plan import Plan
from soilfuse_daemon.plans.rate_raster import rate_raster
from soilfuse_daemon.plans.rate_zones import rate_zones
from soilfuse_daemon.store.jobs import JobDetails
from soilfuse_drivers.errors import InputError

Format = Literal["isoxml", "isoxml-1"]


def check_plan_formats(paths: list[Path], stated: Format | None) -> None:
    if stated and not any(path.suffix.lower() == ".zip" for path in paths):
        raise InputError(f"Task data (`--format {stated}`) is a zip file. Give a name that ends in .zip (`--out`).")
    for path in paths:
        check_format(path, [*PICTURES, *RASTERS])


def write_plan(plan: Plan, details: JobDetails, path: Path, stated: Format | None, width_m: float) -> str:
    """Returns what was written, in words."""
    ending, job, unit = path.suffix.lower(), plan.maps.evidence.survey.title, plan.rule.unit.text
    name, rate = f"{job} {plan.rule.file.product}", Field("rate", float, unit)
    if ending == ".zip" and stated:
        write_isoxml(plan, job, details, 1 if stated == "isoxml-1" else 2, path)
        return f"Wrote {path}. Unpack its TASKDATA folder at the top of the terminal's USB stick."
    if ending == ".zip":
        return _write_zones(plan, name, rate, path, width_m)
    if ending in PICTURES:
        from soilfuse_daemon.plans.report import draw_plan

        draw_plan(plan, details, path)
    elif ending in RASTERS:
        from soilfuse_daemon.fields.files.geotiff import write_geotiff

        write_geotiff(rate_raster(plan), [rate], [plan.rates.values], path, outside=0.0)
    else:
        columns = {
            rate: plan.rates.values,
            Field("rate_lo", float, unit): plan.rates.lo,
            Field("rate_hi", float, unit): plan.rates.hi,
            **{Field(key, float, plan.rule.inputs[key].unit): column for key, column in plan.inputs.items()},
            Field("area_ha", float, "ha"): np.round(plan.grid.hectares, 6),
        }
        write_cells(plan.grid, name, list(columns), list(columns.values()), path)
    return f"Wrote {path}."


def _write_zones(plan: Plan, name: str, rate: Field, path: Path, width_m: float) -> str:
    zones = rate_zones(plan.grid, plan.rates.values, width_m)
    write_layer(Layer(name, [rate], zip(plan.grid.in_degrees(zones.polygons), zones.rates[:, None]), "zones"), path)
    words = (
        f"Wrote {path}: a shapefile of {len(zones.rates)} zones, for a spread of {width_m:g} m. "
        f"They differ from the cells' rates by {plan.rate_text(zones.departure)} on average."
    )
    if not zones.keeps_tonnes:
        words += (
            f" THEY HOLD {plan.total_text(zones.share * plan.total)}, NOT {plan.total_text(plan.total)}: no zones that "
            "wide, at the plan's rates, come closer. Try a smaller step, least rate or width (`--width`)."
        )
    return words
