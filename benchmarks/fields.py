"""The field model on real fields, through the command line, beside ordinary kriging and PLS.

Each draw is a random 90 % of a field's points. Every method is scored at the scanned points where none has a bag.
Arguments: the parts to run, of `bags`, `library`, `stops` and `swap`. By default, all.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from pykrige.ok import OrdinaryKriging
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from benchmarks import row
from soilfuse_calibration import Layout, calibrate, join, read_lab, read_library
from support.data import SHARED, TAVARES, geometric_mean, rmse
from support.fields import Job, real_field, write_table

FIELDS = ("field-survey 2", "field-survey 6", "tavares", "uppsala")
DRAWS = range(100, 116)


def draws(name):
    """Each draw's scanned field, and the points that it leaves unscanned."""
    field = real_field(name)
    for seed in DRAWS:
        order, count = np.random.default_rng(seed).permutation(len(field)), round(0.9 * len(field))
        yield seed, field[np.sort(order[:count])], field[order[count:]]


def evenly_spread(field, count, seed):
    centres = KMeans(count, n_init=3, random_state=seed).fit(field.metres).cluster_centers_
    return np.unique(cdist(centres, field.metres).argmin(axis=1))


def kriged(field, bags, model="exponential"):
    metres = field.metres
    fits = (OrdinaryKriging(*metres[bags].T, values[bags], variogram_model=model) for values in field.truth.T)
    return np.column_stack([fit.execute("points", *metres.T)[0] for fit in fits])


def by_pls(field, bags):
    """On SNV of absorbance, with up to four components by leave-one-out."""
    X = -np.log10(field.spectra)
    X = (X - X.mean(axis=1, keepdims=True)) / X.std(axis=1, keepdims=True)
    models = [PLSRegression(count, scale=False) for count in range(1, min(4, len(bags) - 2) + 1)]
    columns = []
    for y in field.truth[bags].T:
        best = min(
            models, key=lambda model, y=y: np.mean((cross_val_predict(model, X[bags], y, cv=LeaveOneOut()) - y) ** 2)
        )
        columns.append(best.fit(X[bags], y).predict(X))
    return np.column_stack(columns)


def error(values, field, rows):
    return geometric_mean(rmse(values[rows], field.truth[rows]))


def bagged_job(folder, field, count):
    job = Job(Path(tempfile.mkdtemp(dir=folder)), field)
    job.send(bags := job.select(count))
    return job, bags, np.setdiff1d(np.arange(len(field)), bags)


def against_the_peers(folder, seed, field, unscanned, count):
    job, bags, others = bagged_job(folder, field, count)
    even = evenly_spread(field, 30, seed)
    scored = np.setdiff1d(others, even)
    values, lo, hi = job.at_points()
    assert np.isfinite(values).all()
    ours = error(values, field, scored)
    _, cell_lo, cell_hi = job.at_cells(unscanned.degrees)
    has_cell = np.isfinite(cell_lo[:, 0])
    return [
        np.log(ours / geometric_mean(field.truth.std(axis=0))),
        *(np.log(ours / error(kriged(field, even, model), field, scored)) for model in ("exponential", "spherical")),
        np.log(ours / error(by_pls(field, bags), field, scored)),
        100 * np.mean(((lo <= field.truth) & (field.truth <= hi))[others]),
        100 * np.mean(((cell_lo <= unscanned.truth) & (unscanned.truth <= cell_hi))[has_cell]),
        100 * has_cell.mean(),
    ]


def bags(folder):
    row(
        "bags",
        "field",
        "RMSE ÷ deviation",
        "÷ kriging of 30, exponential",
        "spherical",
        "÷ PLS",
        "covered",
        "cells covered",
        "have a cell",
    )
    for count in (5, 10, 20):
        means = {
            name: np.mean([against_the_peers(folder, *draw, count) for draw in draws(name)], axis=0) for name in FIELDS
        }
        for name, figures in (means | {"all": np.mean(list(means.values()), axis=0)}).items():
            row(count, name, *np.exp(figures[:4]).tolist(), *figures[4:].tolist())


def library_model(folder, name):
    """Of its data set's other fields, or for uppsala of every fourth soil of icraf. It is told to answer anywhere."""
    field, source = (
        real_field(name),
        {"tavares": TAVARES, "uppsala": SHARED / "icraf"}.get(name, SHARED / "field-survey"),
    )
    lab, spectra = read_lab(next(source.glob("lab.*"))), read_library(next(source.glob("visnir.*")))
    ids = lab.ids[::4] if name == "uppsala" else [sample for sample in lab.ids if sample not in field.ids]
    spectra = spectra.rows(ids).onto(Layout.of(np.intersect1d(spectra.layout.wavelengths_nm, field.axis)))
    (path := folder / "library.onnx").write_bytes(calibrate(join(spectra, lab), anywhere=True).model_bytes())
    return path


def library(folder):
    row("a library", "points with its values, %", "RMSE with ÷ without, 5 bags", "10", "20")
    for name in FIELDS:
        model, ratios, valued = library_model(folder, name), [], []
        for count in (5, 10, 20):
            ratios.append([])
            for _, field, _ in draws(name):
                job, _, others = bagged_job(folder, field, count)
                without = error(job.at_points()[0], field, others)
                job.run("repredict", "--model", model)
                ratios[-1].append(error(job.at_points()[0], field, others) / without)
                valued.append(max(each["library_values"] for each in job.map("--points")[1].values()) / len(field))
        row(name, 100 * float(np.mean(valued)), *map(geometric_mean, ratios))


def stops(folder):
    """Tavares's other field is too unlike to give these soils values, so the stops count by their XRF spectra."""
    heading, *lines = (line.split("\t") for line in (TAVARES / "xrf.tsv").read_text().splitlines())
    xrf = {line[0]: line[1:] for line in lines}
    row("XRF stops on Tavares's 44, with 10 bags", "RMSE with ÷ without")
    for more in (0, 10, 20, 30):
        ratios = []
        for seed, field, _ in draws("tavares"):
            job, taken, others = bagged_job(folder, field, 10)
            without = error(job.at_points()[0], field, others)
            halts = field[[*np.random.default_rng(seed).permutation(others)[:more], *taken]]
            table = write_table(job.folder / "xrf.csv", heading, ([sample, *xrf[sample]] for sample in halts.ids))
            job.run(
                "import",
                "--visnir",
                halts.write_spectra(job.folder / "stops.csv"),
                "--xrf",
                table,
                "--beam",
                "35,7,270",
            )
            ratios.append(error(job.at_points()[0], field, others) / without)
        row(f"at the bags and {more} more points", geometric_mean(ratios))


def swap(folder):
    row("one pair swapped among 15 bags", "RMSE with ÷ without")
    ratios = {name: [] for name in FIELDS}
    for name in FIELDS:
        for seed, field, _ in draws(name):
            job, taken, others = bagged_job(folder, field, 15)
            without = error(job.at_points()[0], field, others)
            pair = np.random.default_rng(seed).choice(taken, 2, replace=False)
            job.send(pair, values=field.truth[pair[::-1]])
            ratios[name].append(error(job.at_points()[0], field, others) / without)
        row(name, geometric_mean(ratios[name]))
    row("all", geometric_mean(list(ratios.values())))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "y residual is constant")  # of PLS on four bags
    for part in sys.argv[1:] or ("bags", "library", "stops", "swap"):
        with tempfile.TemporaryDirectory() as name:
            globals()[part](Path(name))
