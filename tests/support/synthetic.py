"""Small synthetic libraries and models."""

import csv
from dataclasses import replace
from functools import cache

import numpy as np

from soilfuse_calibration import calibrate, join
from soilfuse_calibration.runtime.model_info import Provenance
from soilfuse_daemon.demo.programme import synthetic_library


@cache
def training_set(count=60, seed=1):
    return join(*synthetic_library(count, seed))


@cache
def synthetic_model_bytes(method="ls2"):
    """Not marked as synthetic, so that tests see only the flags that they cause."""
    own = training_set(100)
    own = replace(own, library=replace(own.library, provenance=Provenance()))
    return calibrate(own, method=method, validate="cv:1x5").model_bytes()


@cache
def placed_model_bytes():
    """Of four fields along 51° N from 4° E. The attribute "by field" can be told only from each field's faint tint."""
    library, lab = synthetic_library(80, 1)
    clay = lab.values[:, lab.attributes.index("Clay")]
    field = np.arange(len(clay)) % 4
    by_field = np.array([1.0, 6.0, 2.0, 9.0])[field]
    tint = np.sin(np.outer(field + 1, np.arange(len(library.layout.wavelengths_nm))) / 40) * 3e-4
    library.spectra[:, library.layout.columns("visnir")] += tint
    lab = replace(
        lab,
        attributes=["Clay", "by field"],
        units=["g/kg", ""],
        values=np.column_stack([clay, by_field]),
        places={sample: (51.0, 4.0 + 0.05 * own) for sample, own in zip(lab.ids, field.tolist())},
    )
    return calibrate(join(replace(library, provenance=Provenance()), lab), method="ls2").model_bytes()


def write_table(path, rows, **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows(rows)
    return path


def write_tables(folder, count=30, seed=1):
    """The options for a library's tables, and the path of its lab values."""
    library, lab = synthetic_library(count, seed)
    options = []
    for sensor in library.layout.sensors:
        for number, (columns, axis) in enumerate(library.layout.parts(sensor)):
            rows = ([sample, *row] for sample, row in zip(library.ids, library.spectra[:, columns].round(6).tolist()))
            options += [f"--{sensor}", write_table(folder / f"{sensor}{number}.csv", [["id", *axis.round(4)], *rows])]
    headings = [f"{name} ({unit})" if unit else name for name, unit in zip(lab.attributes, lab.units)]
    rows = ([sample, *row] for sample, row in zip(lab.ids, lab.values.round(2).tolist()))
    return options, write_table(folder / "lab.csv", [["id", *headings], *rows])


@cache
def clay_model_bytes():
    """A model with one of the synthetic soils' attributes."""
    library, lab = synthetic_library(40, 3)
    lab = replace(lab, attributes=lab.attributes[:1], units=lab.units[:1], values=lab.values[:, :1])
    return calibrate(join(library, lab), method="ls2", validate="cv:1x3").model_bytes()
