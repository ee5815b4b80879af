"""Cross-validation beside ikpls and scikit-learn: one BLAS thread, nine targets, 20 components."""

import tracemalloc
from contextlib import redirect_stdout
from functools import partial
from io import StringIO

import numpy as np
from ikpls.fast_cross_validation.numpy import PLS
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from benchmarks import row, seconds
from soilfuse_calibration import Layout, calibrate, cross_validate_pls
from soilfuse_calibration.graph.expression import source
from soilfuse_calibration.methods.formula import Task
from soilfuse_calibration.methods.outer_product import outer_product_member
from soilfuse_calibration.preprocessing.training import Training
from support.data import tavares

COMPONENTS = 20


def made_up(samples, width):
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(samples, 30))
    X = hidden @ np.cumsum(rng.normal(size=(30, width)), axis=1) / 10 + 0.05 * rng.normal(size=(samples, width))
    return X, hidden @ rng.normal(size=(30, 9)) + rng.normal(size=(samples, 9))


def with_ikpls(X, Y, folds, algorithm):
    with redirect_stdout(StringIO()):
        for y in Y.T:
            model = PLS(algorithm=algorithm, scale_X=False, scale_Y=False)
            model.cross_validate(X, y[:, None], COMPONENTS, folds, lambda _, predicted: predicted, n_jobs=1, verbose=0)


def with_scikit_learn(X, Y, folds, into):
    into += [cross_val_predict(PLSRegression(COMPONENTS, scale=False), X, y, cv=PredefinedSplit(folds)) for y in Y.T]


def compare(name, X, Y, groups=None):
    """Returns scikit-learn's seconds. ikpls gets the faster of its two algorithms."""
    folds, theirs = np.arange(len(X)) if groups is None else groups, []
    ours = seconds(partial(cross_validate_pls, X, Y, COMPONENTS, groups), 3)
    ikpls = min(seconds(partial(with_ikpls, X, Y, folds, each)) for each in (1, 2)[: 1 + (X.shape[1] < 1500)])
    scikit = seconds(partial(with_scikit_learn, X, Y, folds, theirs))
    gap = np.abs(cross_validate_pls(X, Y, COMPONENTS, groups)[-1] - np.transpose(theirs)) / Y.std(axis=0)
    row(name, ours, ikpls / ours, scikit / ours, f"{gap.max():.0e}")
    return scikit


def outer_products():
    X, Y = made_up(267, 1236 + 2048)
    spectra = source("spectra", X.shape[1])
    tracemalloc.start()
    training = Training(Layout.of(np.arange(X.shape[1], dtype=float)), spectra, X, np.ones(len(X)))
    work = partial(
        outer_product_member, Task(training, Y, np.arange(len(X)), COMPONENTS), spectra[:1236], spectra[1236:]
    )
    print(f"OPA, leave-one-out, 267 × 1236 × 2048: {seconds(work):.2f} s, ", end="")
    print(f"{tracemalloc.get_traced_memory()[1] / 2**20:.0f} MB at its peak")
    tracemalloc.stop()


def main():
    data = tavares()
    row("work", "seconds", "× ikpls", "× scikit-learn", "largest gap, in standard deviations")
    plain = sum(
        compare(
            f"leave-one-out, {sensor}",
            data.samples.spectra[:, data.library.layout.columns(sensor)],
            data.samples.targets,
        )
        for sensor in ("visnir", "xrf")
    )
    whole = seconds(lambda: calibrate(data).model_bytes())
    compare("leave-one-out, 267 × 2048", *made_up(267, 2048))
    compare("10-fold, 5000 × 1000", *made_up(5000, 1000), np.arange(5000) % 10)
    print(f"The whole default calibration: {whole:.1f} s. scikit-learn's leave-one-out of both sensors: {plain:.1f} s.")
    outer_products()


if __name__ == "__main__":
    main()
