"""The default model on Tavares's soils: error, intervals, early stopping and the domain check.

Every figure comes from the exported model, on samples that its fit never saw. Short scans are simulated, by adding
their counting noise to the library's spectra. An argument is the seed of the folds.
"""

import sys
from collections import defaultdict

import numpy as np

from benchmarks import row
from benchmarks.scoring import error, exported, rejected
from soilfuse_calibration import FusedRegressor, SoilModel
from soilfuse_calibration.data.streamed_library import StreamedLibrary
from soilfuse_calibration.data.training_set import spiked_weights
from soilfuse_calibration.numerics.splits import k_folds
from soilfuse_calibration.preprocessing.counting_noise import rescan
from soilfuse_daemon.core.config import Procedure
from soilfuse_daemon.fields.waypoints import propose_from_library
from support.data import covered, geometric_mean, paper_rmse, rmse, tavares, tavares_validation

DATA = tavares()
LAYOUT, X, Y = DATA.library.layout, DATA.samples.spectra, DATA.samples.targets
RNG = np.random.default_rng(0)


def fitted(rows, weights=None):
    model = SoilModel(LAYOUT, attributes=DATA.attributes, units=DATA.units).fit(X[rows], Y[rows], weights)
    return exported(model)


def stopping_time(model, spectrum, attributes):
    """The live time at which a station with default settings stops, with a report from the XRF every second."""
    procedure, rate = Procedure(), spectrum[LAYOUT.columns("xrf")].sum()
    times = procedure.positions * np.arange(procedure.shortest_s, 91)
    needed = model.seconds_needed(0, rate, "fused", procedure.noise_share, attributes)
    return times[times >= needed].min(initial=270.0)


def stopped_early(model, rows, attributes=()):
    """Predictions, and their live times."""
    seconds = np.array([[stopping_time(model, spectrum, attributes)] for spectrum in X[rows]])
    short = np.vstack([rescan(spectrum[None], LAYOUT, time, RNG) for spectrum, time in zip(X[rows], seconds)])
    return model.predict(short, seconds), list(seconds)


def scanned(model, rows):
    return {"full": model.predict(X[rows]), "early": stopped_early(model, rows)[0]}


def cross_validated(seed):
    predictions, baseline, order, seconds = defaultdict(list), [], [], defaultdict(list)
    folds_rng = np.random.default_rng(seed)
    for folds in [k_folds(np.arange(len(X)), 5, folds_rng) for _ in range(3)]:
        for out in folds == np.arange(5)[:, None]:
            model = fitted(~out)
            found = {"full": model.predict(X[out])}
            for name, attributes in (("early", ()), ("early, for exK", ["exK"])):
                found[name], times = stopped_early(model, out, attributes)
                seconds[name] += times
            for sensor, missing in (("visnir", "xrf"), ("xrf", "visnir")):
                rows = X[out].copy()
                rows[:, LAYOUT.columns(missing)] = np.nan
                found[f"{sensor} alone"] = model.predict(rows)
            for name, each in found.items():
                predictions[name] += each
            baseline += list(FusedRegressor(LAYOUT, "tavares2021", "ls3").fit(X[~out], Y[~out]).predict(X[out]))
            order += list(np.flatnonzero(out))
    ls3 = rmse(baseline, Y[order])
    row("3 × 5-fold", *DATA.attributes, "÷ LS3", "covered %", "rejected %")
    row("tavares2021 LS3", *ls3)
    for name, each in predictions.items():
        own = error(each, Y[order])
        row(name, *own, f"{geometric_mean(own / ls3):.4f}", covered(each, Y[order]), rejected(each))
    for name, times in seconds.items():
        print(f"Mean live time, {name}: {np.mean(times):.1f} s")


def validation_ids():
    out = tavares_validation()
    own, best = error(fitted(~out).predict(X[out]), Y[out]), np.min(list(paper_rmse().values()), axis=0)
    row("validation_ids.txt", *own, f"{geometric_mean(own / best):.4f} of the paper's best")


def new_field():
    row("new field", "scan", "rejected %", "after spiking ten %", *DATA.attributes, "covered %")
    for field in np.unique(DATA.groups):
        new = np.flatnonzero(DATA.groups == field)
        proposal = propose_from_library(StreamedLibrary.of(DATA.library).only(new), 10, None)
        old, chosen = np.flatnonzero(DATA.groups != field), np.sort([DATA.ids.index(each) for each in proposal.places])
        rest = np.setdiff1d(new, chosen)
        before = scanned(fitted(old), new)
        both = np.r_[old, chosen]
        after = scanned(fitted(both, spiked_weights(np.isin(both, chosen))), rest)
        for scan, each in after.items():
            row(field, scan, rejected(before[scan]), rejected(each), *error(each, Y[rest]), covered(each, Y[rest]))
        row(field, "the field's standard deviation", "", "", *Y[rest].std(axis=0))


if __name__ == "__main__":
    cross_validated(int(sys.argv[1]) if sys.argv[1:] else 0)
    validation_ids()
    new_field()
