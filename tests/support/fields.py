"""Fields with known truth, real and synthetic, and a job that takes one through the command line."""

import csv
import json
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from soilfuse_calibration import read_lab, read_library
from soilfuse_calibration.data.tables.positions import read_positions
from soilfuse_drivers.emulators import synthetic
from soilfuse_drivers.emulators.field import SyntheticField, Vehicle
from soilfuse_drivers.geography import LocalPlane
from support.data import SHARED, TAVARES
from support.processes import command

WAVELENGTHS_NM = np.arange(400.0, 2401.0, 20.0)


@dataclass(frozen=True)
class Field:
    """`truth` is (points, attributes), under the lab's `headings`."""

    ids: np.ndarray
    degrees: np.ndarray
    axis: np.ndarray
    spectra: np.ndarray
    headings: list
    truth: np.ndarray

    def __getitem__(self, rows):
        return replace(self, **{name: getattr(self, name)[rows] for name in ("ids", "degrees", "spectra", "truth")})

    def __len__(self):
        return len(self.ids)

    @property
    def names(self):
        return [heading.partition(" (")[0] for heading in self.headings]

    @property
    def metres(self):
        return np.column_stack(LocalPlane(*self.degrees[0]).metres(*self.degrees.T))

    def rows_of(self, ids):
        row = {sample: number for number, sample in enumerate(self.ids)}
        return np.array([row[sample] for sample in ids], int)

    def write_spectra(self, path):
        rows = ([sample, *place, *row] for sample, place, row in zip(self.ids, self.degrees, self.spectra.round(6)))
        return write_table(path, ["id", "lat", "lon", *self.axis], rows)

    def write_lab(self, path):
        return write_table(path, ["id", *self.headings], ([sample, *row] for sample, row in zip(self.ids, self.truth)))


def write_table(path, headings, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([headings, *rows])
    return path


def read_table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def numbers(rows, *headings):
    return np.array([[row[heading] or "nan" for heading in headings] for row in rows], float)


@cache
def real_field(name):
    """ "field-survey 2", "tavares" or "uppsala". Tavares's table gives no units, and its README does."""
    if name == "tavares":
        library, lab = read_library(TAVARES / "visnir.tsv"), read_lab(TAVARES / "lab.tsv", group="Field")
        places = read_positions(TAVARES / "positions.csv")
    else:
        folder, _, number = name.partition(" ")
        library = read_library(SHARED / folder / "visnir.csv")
        lab = read_lab(SHARED / folder / "lab.csv", group="Field" if number else None)
        places = {
            sample: lab.places[sample] for row, sample in enumerate(lab.ids) if not number or lab.groups[row] == number
        }
    ids = list(places)
    truth = lab.values[[lab.ids.index(sample) for sample in ids]]
    axis = np.array(library.layout.wavelengths_nm)
    return Field(np.array(ids), np.array(list(places.values())), axis, library.rows(ids).spectra, lab.attributes, truth)


def track(passes=8, pass_m=120.0, step_m=6.0, spacing_m=12.0):
    """Places in metres, up and down."""
    along = np.arange(0, pass_m + 1e-6, step_m)
    return np.array([(spacing_m * number, north) for number in range(passes) for north in along[:: (-1) ** number]])


def synthetic_field(metres=None, plane=None, seed=0, noise=5e-4, axis=WAVELENGTHS_NM):
    """Its truth is what a lab would report, with a lab's error."""
    metres, plane = track() if metres is None else np.asarray(metres, float), plane or Vehicle().plane
    field, rng = SyntheticField(seed), np.random.default_rng(seed)
    soils = [field.soil(*place) for place in metres]
    spectra = np.array([soil.reflectance(axis) for soil in soils]) + rng.normal(0, noise, (len(soils), len(axis)))
    headings = [f"{name} ({unit})" if unit else name for name, unit in synthetic.UNITS.items()]
    ids = np.array([f"s{number}" for number in range(1, len(soils) + 1)])
    truth = np.array([soil.lab_values(rng) for soil in soils]).round(3)
    return Field(ids, np.column_stack(plane.degrees(*metres.T)).round(8), axis, spectra, headings, truth)


class Job:
    """A field's scans, imported into a store of its own."""

    def __init__(self, folder, field, name="north", mode="moving", state=None):
        folder.mkdir(exist_ok=True, parents=True)
        self.folder, self.field, self.name, self.state = folder, field, name, state or folder / "state"
        self.imported = self.run("import", "--visnir", field.write_spectra(folder / "track.csv"), "--mode", mode)

    def run(self, name, *options):
        return command(name, "--state", self.state, "--job", self.name, *options)

    def select(self, count):
        self.run("select", "-n", count, "--out", self.folder / "waypoints.csv")
        return self.field.rows_of(row["id"] for row in read_table(self.folder / "waypoints.csv"))

    def send(self, rows, *options, values=None):
        """The lab's answer for these points, or else these `values`."""
        bags = self.field[rows] if values is None else replace(self.field[rows], truth=values)
        return self.run("lab", bags.write_lab(self.folder / "lab.csv"), *options)

    def map(self, *options):
        """The rows of its table, and its verdicts."""
        out = self.folder / "map.csv"
        verdicts = json.loads(self.run("map", "--out", out, "--json", *options))["attributes"]
        return read_table(out), verdicts

    def at_points(self, *options):
        """Values, lower and upper bounds, each like the field's truth."""
        by_id = {row["id"]: row for row in self.map("--points", *options)[0]}
        rows = [by_id[sample] for sample in self.field.ids]
        return [numbers(rows, *(name + ending for name in self.field.names)) for ending in ("", "_lo", "_hi")]

    def at_cells(self, degrees, *options):
        """The same of the cells over these places, NaN where there is none."""
        rows, _ = self.map(*options)
        plane = LocalPlane(*self.field.degrees[0])
        cells, places = (np.column_stack(plane.metres(*each.T)) for each in (numbers(rows, "lat", "lon"), degrees))
        gaps = np.abs(places[:, None] - cells).max(axis=2)
        cell_m = np.diff(np.unique(cells[:, 0].round(1))).min()
        over = [rows[cell] for cell in gaps.argmin(axis=1)]
        is_covered = gaps.min(axis=1, keepdims=True) <= 0.52 * cell_m
        columns = ([name + ending for name in self.field.names] for ending in ("", "_lo", "_hi"))
        return [np.where(is_covered, numbers(over, *headings), np.nan) for headings in columns]
