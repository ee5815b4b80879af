"""The real data, which lies beside the project."""

from functools import cache
from pathlib import Path

import numpy as np

from soilfuse_calibration import join, read_lab, read_library
from soilfuse_drivers.scans import Beam

PROJECT = Path(__file__).parents[2]
SHARED = PROJECT.parent / "shared" / "data"
TAVARES = SHARED / "tavares2022"
TAVARES_BEAM = Beam(35, 7, 270)
TAVARES_SPECTRA = ["--visnir", TAVARES / "visnir.tsv", "--xrf", TAVARES / "xrf.tsv"]


@cache
def tavares():
    library = read_library(TAVARES / "visnir.tsv", [TAVARES / "xrf.tsv"], beams=[TAVARES_BEAM])
    return join(library, read_lab(TAVARES / "lab.tsv", group="Field"))


def tavares_validation():
    return np.isin(tavares().ids, (TAVARES / "validation_ids.txt").read_text().split())


def paper_rmse():
    """Tavares et al.'s validation RMSE of each attribute, by method."""
    rows = (line.split(",") for line in (TAVARES / "paper_rmse.csv").read_text().splitlines()[1:])
    return {method: np.array(values, float) for method, *values in rows}


def tavares_tables(folder, ids):
    """The options for copies of the two tables, cut to these ids."""
    for name in ("visnir.tsv", "xrf.tsv"):
        heading, *rows = (TAVARES / name).read_text().splitlines()
        (folder / name).write_text("\n".join([heading, *(row for row in rows if row.partition("\t")[0] in ids)]))
    return ["--visnir", folder / "visnir.tsv", "--xrf", folder / "xrf.tsv"]


def rmse(predicted, measured):
    squares = (np.asarray(predicted, float) - measured) ** 2
    return np.sqrt(np.nanmean(squares.reshape(-1, squares.shape[-1]), axis=0))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def estimates(result):
    """A result's numbers, withheld or not."""
    return [result["extrapolated"][name] if value is None else value for name, value in result["values"].items()]


def covered(predictions, measured):
    """The percentage of published intervals that hold the lab's value."""
    inside = [
        lo <= value <= hi
        for prediction, values in zip(predictions, measured)
        for lo, hi, value in zip(prediction.lo.values(), prediction.hi.values(), values)
        if lo is not None and value == value
    ]
    return 100 * sum(map(int, inside)) / len(inside) if inside else float("nan")
