"""What would make a validation flatter, or spoil it: one soil under several ids, and gross errors from the lab."""

from dataclasses import replace

import numpy as np
import pytest

from soilfuse_calibration import Model, SoilModel, calibrate, join, read_lab, read_library
from soilfuse_calibration.data.tables.lab import Lab
from soilfuse_calibration.preprocessing.counting_noise import rescan
from soilfuse_calibration.report.tables import summary_rows
from soilfuse_calibration.screening.same_soil import number_soils
from soilfuse_daemon.demo.programme import synthetic_library
from support.data import TAVARES, covered, rmse, tavares, tavares_validation
from support.synthetic import training_set, write_table


def scanned_again(layout, spectra, rng):
    noisy = rescan(spectra, layout, [270.0] * len(layout.beams), rng)
    bands = len(layout.wavelengths_nm)
    noisy[:, :bands] *= rng.normal(1, 0.002, (len(noisy), bands))
    return noisy


def tripled(data, rows, targets, attributes, rng):
    ids = [f"{sample}{letter}" for sample in np.array(data.ids)[rows] for letter in "abc"]
    spectra = scanned_again(data.library.layout, data.samples.spectra[rows].repeat(3, axis=0), rng)
    library = replace(
        data.library, ids=ids, spectra=spectra, live_time_s=data.library.live_time_s[rows].repeat(3, axis=0)
    )
    return library, Lab(ids, attributes, [""] * len(attributes), targets[rows].repeat(3, axis=0), None, [])


def test_with_each_soil_under_three_ids_intervals_hold_and_random_numbers_have_no_skill(data):
    own, new, rng = tavares(), tavares_validation(), np.random.default_rng(0)
    targets = np.column_stack([own.samples.targets, rng.random(len(new))])
    calibration = calibrate(join(*tripled(own, ~new, targets, [*own.attributes, "random"], rng)))
    model = Model(calibration.model_bytes(), "model")
    predictions = model.predict(scanned_again(model.layout, own.samples.spectra[new], rng))
    assert covered(predictions, targets[new]) >= 85
    assert (model.info.attributes[-1].skilled, "fused" in model.info.attributes[0].skilled) == ((), True)
    assert "The 204 ids are 68 soils" in calibration.data.notes[-1]


def test_a_group_that_names_the_soil_keeps_it_in_one_fold_and_is_no_field():
    own, rng = training_set(), np.random.default_rng(0)
    library, lab = tripled(own, np.arange(30), rng.random((60, 1)), ["random"], rng)
    # Neither the spectra nor the lab values give these copies away.
    library = replace(library, spectra=library.spectra * rng.normal(1, 0.05, (90, 1))).only("visnir")
    lab = replace(lab, values=lab.values + rng.normal(0, 0.01, (90, 1)), groups=[sample[:-1] for sample in lab.ids])
    calibration = calibrate(join(library, lab), validate="cv:1x5")
    (row,) = summary_rows(calibration)
    assert (len(set(calibration.data.samples.groups)), calibration.area) == (30, None)
    assert ("Beyond group" in row, row["Verdict"]) == (False, "no skill: withheld")


@pytest.mark.parametrize(("letters", "is_grouped"), [("abc", False), ("abcdefg", True)])
def test_repacked_copies_with_their_own_lab_repeats_are_known_by_their_ids_or_their_group(letters, is_grouped):
    own, rng, count = training_set(), np.random.default_rng(0), 30 * len(letters)
    library, rows = own.library.only("visnir"), np.arange(30).repeat(len(letters))
    ids = [f"x{row}x" if is_grouped else f"{row // len(letters)}{letters[row % 3]}" for row in range(count)]
    spectra = library.spectra[rows] * rng.normal(1, 0.05, (count, 1))
    library = replace(library, ids=ids, spectra=spectra, live_time_s=library.live_time_s[rows])
    values = rng.normal(size=(30, 1))[rows] + rng.normal(0, 0.05, (count, 1))
    lab = Lab(ids, ["random"], [""], values, list(map(str, rows)) if is_grouped else None, [])
    assert len(set(join(library, lab).samples.groups)) == 30


def test_a_held_out_soils_copies_do_not_reach_the_fit(tmp_path):
    own = training_set()
    library, lab = tripled(own, np.arange(30), own.samples.targets, own.attributes, np.random.default_rng(0))
    (tmp_path / "ids").write_text(lab.ids[0])
    calibration = calibrate(join(library.only("visnir"), lab), method="visnir", validate=f"ids:{tmp_path / 'ids'}")
    assert len(set(calibration.model.held_out_.rows)) == 87


def test_the_estimator_recognises_copies_by_itself():
    own, rng = training_set(), np.random.default_rng(0)
    library, lab = tripled(own, np.arange(30), rng.random((60, 1)), ["random"], rng)
    library = library.only("visnir")
    assert SoilModel(library.layout, repeats=1).fit(library.spectra, lab.values).attributes_[0].skilled == ()


@pytest.mark.parametrize("name", ["field-survey", "uppsala"])
def test_different_soils_are_not_taken_for_copies_even_with_one_coarse_attribute(data, name):
    own = join(read_library(data / name / "visnir.csv"), read_lab(data / name / "lab.csv"))
    for targets in (own.samples.targets, own.samples.targets[:, [1]].round(1)):
        assert len(set(number_soils(own.library.layout, own.samples.spectra, targets))) == len(own.ids)


def test_a_typo_is_named_and_costs_the_other_samples_nothing(data):
    own = tavares()
    row = int(np.flatnonzero(own.samples.targets[:, 0] == 385)[0])
    lab = read_lab(TAVARES / "lab.tsv", ["Clay"])
    mistyped = replace(lab, values=np.where(np.array(lab.ids)[:, None] == own.ids[row], 3850, lab.values))
    clean, spoilt = (calibrate(join(own.library, each)) for each in (lab, mistyped))
    others = clean.held_out.rows != row
    errors = [
        rmse(each.held_out.predictions["chosen"][others], clean.held_out.targets[others]) for each in (clean, spoilt)
    ]
    assert errors[1] < 1.1 * errors[0] and spoilt.scores["chosen"]["Clay"].r2 > 0.9
    assert f"Clay is left out of the fit and the scores for {own.ids[row]} (3850, where" in spoilt.data.notes[-1]
    assert calibrate(join(own.library, mistyped), validate="cv:1x5", trust_lab=True).scores["chosen"]["Clay"].r2 < 0.3


@pytest.mark.parametrize("as_files", [True, False])
def test_a_batch_that_reads_high_is_named_and_left_out(tmp_path, as_files):
    library, lab = synthetic_library(90, 1)
    rows = [
        [sample, 1 + number // 30, ph + 0.6 * (number >= 60)]
        for number, (sample, ph) in enumerate(zip(lab.ids, lab.values[:, 2]))
    ]
    if as_files:
        paths = [
            write_table(tmp_path / f"{n}.csv", [["id", "pH"], *(r[::2] for r in rows if r[1] == n)]) for n in (1, 2, 3)
        ]
    else:
        paths = [write_table(tmp_path / "lab.csv", [["id", "Batch", "pH"], *rows])]
    calibration = calibrate(join(library, read_lab(paths)), method="ls2", validate="cv:1x5")
    assert f"{'3.csv' if as_files else 'Batch 3'} reads 0.59 above" in calibration.data.notes[-1]
    assert calibration.scores["chosen"]["pH"].samples == 60 and calibration.scores["chosen"]["pH"].rmse < 0.2


def test_a_real_batch_of_ph_that_is_off_does_not_lose_ph(data):
    own, lab = tavares(), read_lab(TAVARES / "lab.tsv", ["pH"])
    is_off = np.arange(len(lab.ids))[:, None] % 3 == 0
    lab = replace(lab, values=lab.values + 0.6 * is_off, batches=is_off.astype(int), batch_names=["March", "April"])
    calibration = calibrate(join(own.library, lab))
    assert "pH in April reads" in calibration.data.notes[-1] and "fused" in calibration.model.attributes_[0].skilled


def test_a_batch_of_neighbours_in_another_unit_is_left_out(data, tmp_path):
    heading, *rows = (line.split("\t") for line in (TAVARES / "lab.tsv").read_text().splitlines())
    for number, row in enumerate(rows):
        row.append("A" if number < 72 else "B")
        row[2] = float(row[2]) / (1 if number < 72 else 10)
    lab = read_lab(write_table(tmp_path / "lab.csv", [[*heading, "Batch"], *rows]))
    own = join(read_library(TAVARES / "visnir.tsv"), lab)
    (batch,) = calibrate(own, method="visnir", validate="cv:1x3").model.regressor_.lab_errors_.batches
    assert (own.attributes[batch.attribute], len(batch.rows), batch.is_kept) == ("Clay", 30, False)


def test_a_field_that_is_its_own_batch_is_believed(data):
    lab = read_lab(data / "field-survey/lab.csv", group="Field")
    names, field = np.unique(lab.groups, return_inverse=True)
    lab = replace(lab, batches=np.tile(field[:, None], 3), batch_names=names.tolist())
    calibration = calibrate(
        join(read_library(data / "field-survey/visnir.csv"), lab), method="visnir", validate="cv:1x3"
    )
    assert calibration.model.regressor_.lab_errors_.batches == ()


def test_real_skewed_attributes_keep_their_tails(data):
    nirsoil = join(read_library(data / "nirsoil/nir.csv", visnir_unit="absorbance"), read_lab(data / "nirsoil/lab.csv"))
    for own in (tavares(), nirsoil):
        assert (
            calibrate(
                own, method="ls2" if own is not nirsoil else "visnir", validate="cv:1x2"
            ).model.regressor_.lab_errors_.values
            == ()
        )
