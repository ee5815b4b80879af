"""Moist soil, and noisy vis-NIR scans."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from soilfuse_calibration import Model, calibrate, join
from soilfuse_calibration.data.tables.lab import Lab
from soilfuse_calibration.runtime.model_info import Provenance
from soilfuse_calibration.runtime.prepare import Preparer, ReferencedScan
from soilfuse_daemon.demo.programme import synthetic_library
from soilfuse_drivers.emulators.synthetic import random_soils
from soilfuse_drivers.scans import VisNirScan, XrfScan
from support.data import covered, tavares, tavares_validation
from support.synthetic import synthetic_model_bytes


def scanned(layout, moisture=0.0, noise=2e-4, count=100, seed=5):
    """New soils' rows and lab values."""
    rng, soils = np.random.default_rng(seed), [replace(soil, moisture=moisture) for soil in random_soils(count, seed)]
    rows, preparer = np.empty((count, layout.width)), Preparer(layout)
    for row, soil in zip(rows, soils):
        nm = np.array(layout.wavelengths_nm)
        scans = [VisNirScan(soil.reflectance(nm)[None] + rng.normal(0, noise, len(nm)), nm)]
        for beam, (_, kev) in zip(layout.beams, layout.parts("xrf")):
            counts = rng.poisson(soil.rates(beam, kev) * beam.duration_s)
            scans.append(XrfScan(counts, 0, kev[1], beam.duration_s, None, beam.voltage_kv, beam.current_ua))
        row[:] = preparer.pool([preparer.reduce(ReferencedScan(scan)) for scan in scans]).row
    return rows, np.array([soil.lab_values(rng) for soil in soils])


def is_unlike(prediction):
    return any(flag.endswith("_library:visnir") for flag in prediction.flags)


@cache
def wet_model():
    library, lab = synthetic_library(80, 1)
    dry = library.only("visnir")
    wet = np.vstack(
        [scanned(dry.layout, share, count=80, seed=1)[0][row] for row, share in enumerate(np.linspace(0.05, 0.25, 40))]
    )
    pairs = replace(dry.rows(dry.ids[:40]), spectra=wet)
    data = join(replace(library, provenance=Provenance()), lab, pairs)
    return Model(calibrate(data, method="ls2", validate="cv:1x5").model_bytes(), "model")


@pytest.mark.parametrize(
    ("moisture", "least_using_xrf", "most_using_xrf"), [(0, 0.95, 1), (0.03, 0, 0.5), (0.1, 0, 0), (0.2, 0, 0)]
)
def test_a_wet_model_answers_for_moist_soil_from_the_vis_nir_alone(moisture, least_using_xrf, most_using_xrf):
    rows, measured = scanned(wet_model().layout, moisture)
    predictions = wet_model().predict(rows)
    used_xrf = np.mean(["xrf" in each.sensors for each in predictions])
    assert covered(predictions, measured) > 85 and np.mean([each.quality == "rejected" for each in predictions]) < 0.1
    assert least_using_xrf <= used_xrf <= most_using_xrf
    assert all(("moist_soil" in each.flags) == (each.sensors == ("visnir",)) for each in predictions)


def test_a_wet_model_takes_the_xrf_alone_only_for_soil_that_is_said_to_be_dried():
    model = wet_model()
    rows = scanned(model.layout, count=1)[0]
    assert model.predict(rows, preparation="field-moist")[0].sensors == ("visnir",)
    rows[:, model.layout.columns("visnir")] = np.nan
    assert "moisture_unknown" in model.predict(rows)[0].flags
    assert model.predict(rows, preparation="dried")[0].quality == "degraded"


@pytest.mark.parametrize("noise", [2e-4, 1e-3, 4e-3])
@pytest.mark.parametrize("has_xrf", [True, False])
def test_noise_widens_the_intervals_and_hides_no_wet_soil(noise, has_xrf):
    model = Model(synthetic_model_bytes(None), "model")
    (rows, measured), (wet, _) = (scanned(model.layout, moisture, noise) for moisture in (0.0, 0.1))
    rows[:, model.layout.columns("xrf")] *= 1 if has_xrf else np.nan
    predictions = model.predict(rows)
    assert np.mean([is_unlike(each) for each in predictions]) < 0.03 and covered(predictions, measured) > 85
    assert all(map(is_unlike, model.predict(wet)))


def test_a_spectrum_of_little_but_noise_says_so():
    model = Model(synthetic_model_bytes(), "model")
    assert "too_noisy:visnir" in model.predict(scanned(model.layout, noise=0.04, count=1)[0])[0].flags


def test_noise_that_takes_a_real_models_skill_withholds_the_attribute_and_what_is_left_is_covered(data):
    own, new, rng = tavares(), tavares_validation(), np.random.default_rng(0)
    library = own.library.only("visnir")
    lab = Lab(own.ids, own.attributes, own.units, own.samples.targets, None, [])
    model = Model(calibrate(join(library.rows(list(np.array(own.ids)[~new])), lab)).model_bytes(), "model")
    rows, measured = library.spectra[new].repeat(10, axis=0), own.samples.targets[new].repeat(10, axis=0)
    slight, strong = (model.predict(rows * rng.normal(1, noise, rows.shape)) for noise in (0.003, 0.02))
    assert covered(slight, measured) > 85
    assert not any(each.values["Clay"] is not None or each.quality == "ok" for each in strong)
