"""Task data as two independent readers see it: `isoxml` from PyPI, and `isoxml` from npm."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import shapely
from isoxml.converter.np_grid import to_numpy_array
from isoxml.converter.shapely_geom import ShapelyConverterV3
from isoxml.util.isoxml_io import isoxml_from_path

from support.data import PROJECT

_NPM_MODULE = PROJECT / ".venv" / "isoxml" / "node_modules" / "isoxml"


@dataclass
class Task:
    """Rates are the file's whole numbers. `corner` and `steps` are north, then east."""

    corner: np.ndarray
    steps: np.ndarray
    values: np.ndarray
    lost: int
    outside: int
    boundary: shapely.Geometry
    names: list

    def at(self, degrees):
        rows, columns = np.floor((degrees - self.corner) / self.steps).astype(int).T
        is_on = (rows >= 0) & (rows < len(self.values)) & (columns >= 0) & (columns < self.values.shape[1])
        return np.where(is_on, self.values[rows * is_on, columns * is_on], self.outside)


def by_python(path):
    shutil.unpack_archive(path, stick := path.with_suffix(".unpacked"), "zip")
    data, files = isoxml_from_path(stick / "TASKDATA")
    task, field = data.tasks[0], data.partfields[0]
    grid, zones = (
        task.grids[0],
        {zone.code: zone.process_data_variables[0].process_data_value for zone in task.treatment_zones},
    )
    values = to_numpy_array(files[grid.filename], grid)
    return Task(
        np.array([grid.minimum_north_position, grid.minimum_east_position], float),
        np.array([grid.cell_north_size, grid.cell_east_size], float),
        np.vectorize(zones.get)(values) if grid.type.value == "1" else values,
        zones[task.position_lost_treatment_zone_code],
        zones[task.out_of_field_treatment_zone_code],
        shapely.union_all([ShapelyConverterV3().to_shapely_polygon(each) for each in field.polygons]),
        [data.customers[0].designator if data.customers else None, field.designator],
    )


def by_node(path):
    if not _NPM_MODULE.is_dir():
        pytest.skip("needs isoxml from npm, in .venv/isoxml")
    script = Path(__file__).with_name("read_isoxml.js")
    found = json.loads(subprocess.run(["node", script, _NPM_MODULE, path], capture_output=True, check=True).stdout)
    assert found["warnings"] == []
    return Task(
        np.array(found["corner"]),
        np.array(found["steps"]),
        np.reshape(found["values"], (-1, found["columns"])),
        found["lost"],
        found["outside"],
        shapely.geometry.shape(found["boundary"]),
        found["names"],
    )
