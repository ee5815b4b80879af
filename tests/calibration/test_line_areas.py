"""Net line areas, against spectra whose true areas are known."""

import csv
import re

import numpy as np
import pytest
from scipy import stats

from soilfuse_calibration import FusedRegressor
from support.data import PROJECT
from support.processes import command
from support.synthetic import training_set, write_table

KEV = 0.02 * np.arange(1, 1500)
# Kα, Kβ and its share, and the area in counts a second. There is no vanadium, under titanium's Kβ.
LINES = {
    "Al": (1.487, 1.487, 0, 90),
    "Si": (1.740, 1.740, 0, 600),
    "K": (3.314, 3.590, 0.13, 400),
    "Ca": (3.692, 4.013, 0.13, 60),
    "Ti": (4.511, 4.932, 0.14, 900),
    "Fe": (6.404, 7.058, 0.14, 9000),
    "Zn": (8.639, 9.572, 0.15, 25),
}


def areas(tmp_path, width_factor, *options):
    rates = 2 + 3 * np.exp(-(((KEV - 12) / 9) ** 2))
    for alpha, beta, share, area in LINES.values():
        for kev, own in ((alpha, area), (beta, area * share)):
            rates = rates + own * 0.02 * stats.norm.pdf(KEV, kev, width_factor * np.sqrt(0.0015 + 0.00043 * kev))
    scans = np.random.default_rng(0).poisson(rates * 70, (200, len(KEV))) / 70
    write_table(tmp_path / "xrf.csv", [["id", *KEV.round(2)], *([f"s{i}", *row] for i, row in enumerate(scans))])
    printed = command("lines", "--xrf", tmp_path / "xrf.csv", *options, "--out", tmp_path / "lines.csv")
    with (tmp_path / "lines.csv").open() as file:
        rows = list(csv.DictReader(file))
    return {name: np.array([row[name] for row in rows], float) for name in list(rows[0])[2:]}, printed


@pytest.mark.parametrize("width_factor", [0.9, 1.2])
def test_areas_are_free_of_their_neighbours_and_scatter_as_their_errors_say(tmp_path, width_factor):
    found, _ = areas(tmp_path, width_factor, "--beam", "35,7,70")
    for element, area in {name: line[3] for name, line in LINES.items()}.items() | {("V", 0), ("Mn", 0)}:
        assert found[element].mean() == pytest.approx(area, rel=0.03, abs=2), element
        assert found[element].std() == pytest.approx(found[f"{element}_error"].mean(), rel=0.2), element


def test_a_low_beam_has_no_line_that_it_cannot_excite_and_an_unknown_time_is_said(tmp_path):
    assert {"Zn", "Rb", "Zr"} & set(areas(tmp_path, 1, "--beam", "15,7,70")[0]) == {"Zn"}
    found, printed = areas(tmp_path, 1)
    assert "live time is unknown" in printed and found["Fe"].std() == pytest.approx(found["Fe_error"].mean(), rel=0.3)


def test_the_docs_recipe_calibrates_total_elements_from_a_few_reference_soils(tmp_path):
    (recipe,) = re.findall(
        r"```toml\n(.*?)```", (PROJECT / "docs/calibration.md").read_text(encoding="utf-8"), re.DOTALL
    )
    (tmp_path / "elements.toml").write_text(recipe)
    own = training_set()
    xrf, calcium = own.library.only("xrf"), own.samples.targets[:, own.attributes.index("Ca")]
    fitted = FusedRegressor(xrf.layout, tmp_path / "elements.toml").fit(xrf.spectra[:12], calcium[:12])
    assert fitted.score(xrf.spectra[12:], calcium[12:]) > 0.9
