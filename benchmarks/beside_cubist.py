"""The default model beside Cubist on four vis-NIR libraries, and as one of them grows.

Each is scored by 5-fold cross-validation, with a soil's replicates and a profile's horizons in one fold.
"""

import time
import warnings
from collections import defaultdict

import msgspec
import numpy as np
from cubist import Cubist
from scipy.stats import skew
from sklearn.decomposition import PCA

from benchmarks import row
from benchmarks.scoring import exported
from soilfuse_calibration import FusedRegressor, SoilModel, join, load_recipe, read_lab, read_library
from soilfuse_calibration.data.training_set import spiked_weights
from soilfuse_calibration.numerics.splits import k_folds
from support.data import SHARED, covered, geometric_mean, rmse

SEEDS = range(3)


def library(name, file="visnir.csv", unit=None, group=None):
    spectra = read_library(SHARED / name / file, visnir_unit=unit)
    return join(spectra, read_lab(SHARED / name / "lab.csv", group=group))


def folds(data, seed):
    return k_folds(data.samples.groups, 5, np.random.default_rng(seed)) == np.arange(5)[:, None]


def ours(data, kept, new, weights=None, **settings):
    recipe, samples = msgspec.structs.replace(load_recipe("auto"), **settings), data.samples
    model = FusedRegressor(data.library.layout, recipe)
    return model.fit(samples.spectra[kept], samples.targets[kept], weights, samples.groups[kept]).predict(new)


def cubist(data, kept, new):
    """20 committees and 5 neighbours, on up to 120 components of SNV, with log1p for a skew above 1."""

    def snv(reflectance):
        absorbance = -np.log10(np.maximum(reflectance, 1e-4))
        return (absorbance - absorbance.mean(axis=1, keepdims=True)) / absorbance.std(axis=1, keepdims=True)

    columns = []
    for values in data.samples.targets[kept].T:
        rows, values = snv(data.samples.spectra[kept][np.isfinite(values)]), values[np.isfinite(values)]
        pca, is_skewed = PCA(min(120, len(rows) - 1), svd_solver="full").fit(rows), skew(values) > 1
        model = Cubist(n_committees=20, neighbors=5).fit(pca.transform(rows), np.log1p(values) if is_skewed else values)
        with warnings.catch_warnings(action="ignore"):  # it names the columns itself, and then misses the names
            estimates = model.predict(pca.transform(snv(new)))
        columns.append(np.expm1(estimates) if is_skewed else estimates)
    return np.column_stack(columns)


def cross_validated(data, method, seed):
    """Each attribute's RMSE, and the seconds of one fit."""
    estimates, start = np.empty_like(data.samples.targets), time.process_time()
    for out in folds(data, seed):
        estimates[out] = method(data, ~out, data.samples.spectra[out])
    return rmse(estimates, data.samples.targets), (time.process_time() - start) / 5


def coverage(data):
    samples, predictions, order = data.samples, [], []
    for out in folds(data, 0):
        model = SoilModel(data.library.layout, repeats=1)
        model.fit(samples.spectra[~out], samples.targets[~out], groups=samples.groups[~out])
        predictions += exported(model).predict(samples.spectra[out])
        order += list(np.flatnonzero(out))
    return covered(predictions, samples.targets[order])


def compare(libraries):
    row("library", "our RMSE", "÷ Cubist's", "seconds a fit", "Cubist's", "covered %")
    for name, data in libraries.items():
        (own, own_s), (theirs, their_s) = (
            map(np.array, zip(*(cross_validated(data, method, seed) for seed in SEEDS))) for method in (ours, cubist)
        )
        errors = ", ".join(f"{attribute} {each:.3g}" for attribute, each in zip(data.attributes, own.mean(axis=0)))
        row(name, errors, geometric_mean(own / theirs), own_s.mean(), their_s.mean(), coverage(data))


def growth(data):
    """Whole profiles are added in a random order."""
    errors, groups = defaultdict(list), data.samples.groups
    for out in folds(data, 0):
        rank = np.random.default_rng(0).permutation(groups.max() + 1)[groups]
        order = np.flatnonzero(~out)[np.argsort(rank[~out], kind="stable")]
        trials = {f"{count} samples": (order[:count], {}) for count in (500, 750, 1000, 1250, 1500)}
        trials |= {f"all, on {count} landmarks": (order, {"landmarks": count}) for count in (1500, 750, 375)}
        trials["all, exactly"] = order, {"landmarks": 5000}
        for name, (kept, settings) in trials.items():
            errors[name].append(ours(data, kept, data.samples.spectra[out], **settings) - data.samples.targets[out])
    exact = rmse(np.vstack(errors["all, exactly"]), 0)
    row("icraf", "RMSE ÷ the exact fit's to all")
    for name, each in errors.items():
        row(name, f"{geometric_mean(rmse(np.vstack(each), 0) / exact):.3f}")


def local_samples(data, countries):
    """One country is new, but for four of its profiles. Few landmarks make the others a large library."""
    samples, ratios = data.samples, defaultdict(list)
    for country in sorted(set(countries), key=lambda name: (-(countries == name).sum(), name))[:8]:
        is_there = countries == country
        is_local = np.isin(
            samples.groups, np.random.default_rng(0).permutation(np.unique(samples.groups[is_there]))[:4]
        )
        kept, out = ~is_there | is_local, is_there & ~is_local
        trials = {"the library alone": (~is_there, None), "with them": (kept, None)}
        trials["with them spiked in"] = kept, spiked_weights(is_local[kept])
        found = {
            name: rmse(ours(data, rows, samples.spectra[out], weights, landmarks=375), samples.targets[out])
            for name, (rows, weights) in trials.items()
        }
        for name, each in found.items():
            ratios[name].append(each / found["the library alone"])
    row("four local profiles", "RMSE ÷ the library's alone")
    for name, each in ratios.items():
        row(name, geometric_mean(each))


def main():
    icraf = library("icraf", group="Profile")
    compare(
        {
            "nirsoil": library("nirsoil", "nir.csv", "absorbance"),
            "uppsala": library("uppsala"),
            "field-survey": library("field-survey", group="Field"),
            "icraf": icraf,
        }
    )
    growth(icraf)
    local_samples(icraf, library("icraf", group="Country").groups)


if __name__ == "__main__":
    main()
