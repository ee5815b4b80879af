"""Which column holds the ids, and which rows are one soil."""

import numpy as np
import pytest

from soilfuse_calibration import read_lab, read_library
from soilfuse_calibration.data.tables.id_column import IdColumns
from soilfuse_drivers.emulators.synthetic import random_soils
from soilfuse_drivers.errors import InputError
from support.synthetic import write_table

NM = np.arange(400, 2400, 50)
SPECTRA = np.array([soil.reflectance(NM) for soil in random_soils(24, 1)]).round(4)
IDS = [f"Q{number}" for number in range(24)]
NUMBERS, OTHERS = list(range(1, 25)), [f"L{number}" for number in range(24)]
PH = [round(5 + number / 13, 1) for number in range(24)]


def table(tmp_path, columns, spectra=None):
    rows = [list(columns), *map(list, zip(*columns.values()))]
    if spectra is not None:
        rows = [[*row, *values] for row, values in zip(rows, [NM, *spectra])]
    return write_table(tmp_path / "table.csv", rows)


@pytest.mark.parametrize("columns", [
    {"Year": [2023] * 24, "Area": ["N", "S"] * 12, "Sample": IDS},
    {"Jahr": [2023] * 24, "Beutel": IDS},
    {"Lab No": OTHERS, "Sample ID": IDS},
    {"CLIENT": [404] * 24, "SAMPLEID": IDS},
    {"pH": PH, "Kennung": IDS},
    {"No": NUMBERS, "Name": IDS},
    {"Field": ["N", "S"] * 12, "Plot": IDS},
    {"Beutel": IDS, "Comment": OTHERS},
    {"Date": OTHERS, "Code": IDS},
    {"Plot": IDS, "Comment": OTHERS},
    {"": IDS, "File": OTHERS},
    {"Site_Date": IDS},
], ids="-".join)  # fmt: skip
def test_the_id_is_told_by_its_heading_and_its_values(tmp_path, columns):
    assert read_library(table(tmp_path, columns, SPECTRA)).ids == IDS
    assert read_lab(table(tmp_path, columns | {"Clay": NUMBERS})).ids == IDS


def test_the_column_that_joins_wins_but_row_numbers_prove_nothing(tmp_path):
    path = table(tmp_path, {"No": NUMBERS, "Sample ID": IDS, "Lab No": OTHERS, "pH": PH})
    assert read_lab(path, joins=OTHERS).ids == OTHERS
    assert read_lab(path, joins=list(map(str, NUMBERS))).ids == IDS


@pytest.mark.parametrize("columns", [
    {"pH": PH, "Clay": NUMBERS},
    {"Year": [2023] * 24, "Beutel": IDS, "Etikett": OTHERS, "pH": PH},
    {"Betrieb": ["N", "S"] * 12, "pH": PH},
    {"Code": IDS, "ID": NUMBERS, "pH": PH},
    {"Barcode": IDS, "Sample": [1, 2, 3] * 8, "pH": PH},
], ids="-".join)  # fmt: skip
def test_doubt_is_refused_and_names_the_option(tmp_path, columns):
    with pytest.raises(InputError, match="--id"):
        read_lab(table(tmp_path, columns))


def test_the_option_can_name_a_column_for_each_table(tmp_path):
    path = table(tmp_path, {"Sample ID": IDS, "Lab No": OTHERS, "pH": PH})
    for names, ids in (
        (["lab no", "Beutel"], OTHERS),
        (["Lab No", "table.csv=Sample ID"], IDS),
        (["x.csv=Lab No"], IDS),
    ):
        assert read_lab(path, id_column=IdColumns(names)).ids == ids
    with pytest.raises(InputError, match=r"--id table\.csv=COLUMN"):
        read_lab(path, id_column=IdColumns(["Lab No", "Sample ID"]))


@pytest.mark.parametrize("ids", [[2023] * 24, ["N", "S"] * 12, [number // 3 for number in range(24)]])
def test_different_soils_under_one_id_are_never_pooled(tmp_path, ids):
    with pytest.raises(InputError, match=r"too unlike to be one soil.*--id"):
        read_library(table(tmp_path, {"id": ids}, SPECTRA))


def test_one_id_given_to_two_soils_loses_only_that_sample(tmp_path):
    library = read_library(table(tmp_path, {"id": ["Q1", *IDS[1:]]}, [0.7 * SPECTRA[0], *SPECTRA[1:]]))
    assert (np.isnan(library.spectra).any(axis=1).sum(), library.flags) == (1, {"Q1": ["unlike_replicates"]})


def test_replicates_that_differ_as_dishes_do_are_pooled(tmp_path):
    dishes = SPECTRA[:8].repeat(3, axis=0) * np.random.default_rng(0).normal(1, 0.02, (24, 1))
    library = read_library(table(tmp_path, {"id": [number // 3 for number in range(24)]}, dishes))
    assert library.spectra == pytest.approx(dishes.reshape(8, 3, -1).mean(axis=1))


def test_a_total_or_a_footnote_in_front_of_the_ids_is_no_sample(tmp_path):
    columns = {"Year": [2023] * 23 + ["Total"], "Sample": [*IDS[:23], ""]}
    assert read_library(table(tmp_path, columns, SPECTRA)).ids == IDS[:23]
    path = table(tmp_path, columns | {"pH": PH})
    path.write_text(path.read_text() + "Signed by the lab\n")
    assert read_lab(path).ids == IDS[:23]


def test_a_few_soils_of_one_year_are_not_pooled_under_it(tmp_path):
    alike = SPECTRA[0] * np.linspace(0.95, 1.05, 6)[:, None]
    columns = {"Jahr": [2023] * 6, "Schlag": ["N"] * 6}
    assert read_library(table(tmp_path, columns | {"Nummer": NUMBERS[:6]}, alike)).ids == list("123456")
    with pytest.raises(InputError, match="--id"):
        read_library(table(tmp_path, columns | {"Laufend": NUMBERS[:6]}, alike))


def test_plots_may_have_decimal_ids(tmp_path):
    ids = [f"{number // 8 + 1}.{number % 8}" for number in range(24)]
    assert read_library(table(tmp_path, {"Plot": ids}, SPECTRA)).ids == ids


def test_many_repacked_scans_under_a_stated_id_are_pooled(tmp_path):
    dishes = SPECTRA[:6].repeat(20, axis=0) * np.random.default_rng(0).normal(1, 0.04, (120, 1))
    library = read_library(table(tmp_path, {"ID": [number // 20 for number in range(120)]}, dishes))
    assert library.spectra == pytest.approx(SPECTRA[:6], rel=0.03)
