import numpy as np
import pytest
from chemotools.baseline import PolynomialCorrection
from chemotools.derivative import SavitzkyGolay as TheirDerivative
from chemotools.projection import ExternalParameterOrthogonalization
from chemotools.scatter import MultiplicativeScatterCorrection, StandardNormalVariate
from hypothesis import given
from hypothesis import strategies as st
from pybaselines import Baseline as TheirBaseline
from scipy.signal import savgol_filter
from scipy.spatial import ConvexHull
from sklearn.preprocessing import StandardScaler, normalize

from soilfuse_calibration import Layout, load_recipe
from soilfuse_calibration import preprocessing as steps
from soilfuse_calibration.graph.expression import evaluate, source
from soilfuse_calibration.graph.folding import fold
from soilfuse_calibration.preprocessing.peaks import MeanSpectrum
from soilfuse_calibration.preprocessing.training import Training
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.xray_lines import compton_kev
from support.data import tavares
from support.synthetic import training_set

AXIS = np.arange(400.0, 700, 2)
ROWS = 0.3 + np.random.default_rng(0).normal(0, 0.005, (12, len(AXIS))).cumsum(axis=1)


def training(layout, rows, **options):
    return Training(layout, source("spectra", layout.width), rows, np.ones(len(rows)), **options)


def visnir(*chain, axis=AXIS, rows=ROWS, **options):
    own = training(Layout.of(axis), rows, **options)
    return own.values(own.features("visnir", chain).expr)


def xrf(*chain, axes, rows):
    own = training(Layout.of(None, axes), rows)
    return own.values(own.features("xrf", chain).expr)


def two_beams():
    library = training_set().library.only("xrf")
    return [axis for _, axis in library.layout.parts("xrf")], library.spectra


@given(st.integers(2, 12), st.integers(0, 4), st.integers(0, 2))
def test_savitzky_golay_matches_scipy(half, order, derivative):
    order = max(order, derivative)
    ours = visnir(steps.SavitzkyGolay(2 * half + 1, None, order, derivative))
    assert ours == pytest.approx(savgol_filter(ROWS, 2 * half + 1, order, derivative, delta=2, mode="interp"), abs=1e-9)


def test_snv_and_the_derivative_match_chemotools():
    theirs = TheirDerivative(11, 2, 1, mode="interp").fit_transform(StandardNormalVariate().fit_transform(ROWS))
    assert visnir(steps.Snv(), steps.SavitzkyGolay(11, derivative=1)) * 2 == pytest.approx(theirs)


def test_msc_and_detrending_match_chemotools():
    assert visnir(steps.Msc()) == pytest.approx(MultiplicativeScatterCorrection().fit_transform(ROWS))
    for order in (1, 2, 3):
        assert visnir(steps.Detrend(order)) == pytest.approx(PolynomialCorrection(order).fit_transform(ROWS), abs=1e-9)


def over_qhulls_hull(axis, row):
    points = np.vstack([np.column_stack([axis, row]), [axis[0], -1], [axis[-1], -1]])
    corners = np.sort(ConvexHull(points).vertices)[:-2]
    return row / np.interp(axis, axis[corners], row[corners])


@given(st.integers(0, 1000), st.sampled_from([8, 150, 2151]), st.sampled_from([0, 0.002]))
def test_continuum_removal_matches_qhull_on_uneven_bands(seed, bands, noise):
    rng = np.random.default_rng(seed)
    axis = 350 + rng.uniform(0.5, 1.5, bands).cumsum() * 2150 / bands
    dips = sum(rng.uniform(0, 0.08) * np.exp(-(((axis - nm) / rng.uniform(15, 150)) ** 2)) for nm in (900, 1410, 2200))
    row = 0.2 + 0.3 * np.sin(axis / rng.uniform(900, 1500)) - dips + rng.normal(0, noise, bands)
    ours = visnir(steps.ContinuumRemoval(), axis=axis, rows=row[None])[0]
    assert ours == pytest.approx(over_qhulls_hull(axis, row), abs=1e-4)


@pytest.mark.parametrize(
    ("section", "words"),
    [
        ('[visnir.views]\nmine = [{ step = "snv" }, { step = "emsc" }]', r'"emsc" in visnir.views.mine.*detrend, jump'),
        ('[xrf]\nfirst = [{ step = "msc" }]', r'"msc" in xrf.first.*compton, lines'),
        ('[visnir.views]\nmine = [{ step = "detrend", degree = 2 }]', r'key "degree" in visnir.views.mine\[0\]'),
    ],
)
def test_a_wrong_step_is_named_with_its_view(tmp_path, section, words):
    (path := tmp_path / "mine.toml").write_text(f'name = "mine"\nmethods = ["visnir"]\n{section}')
    with pytest.raises(InputError, match=words):
        load_recipe(path)


def test_scalings_match_scikit_learn():
    assert visnir(steps.Snv(), steps.MaxNormalise()) == pytest.approx(normalize(visnir(steps.Snv()), "max"))
    assert visnir(steps.Autoscale()) == pytest.approx(StandardScaler(with_mean=False).fit_transform(ROWS))
    assert 10 ** -visnir(steps.Trim(500, 600), steps.Absorbance()) == pytest.approx(ROWS[:, 50:101])


def test_derivatives_are_exact_on_an_uneven_axis_and_blind_to_a_step_in_a_gap():
    axis = np.cumsum(np.r_[400, np.linspace(6, 4, 40), 60, np.linspace(5, 3, 40)])
    rows = (1e-6 * axis**2 + 0.2 * (axis > 630))[None]
    assert visnir(steps.SavitzkyGolay(9, derivative=1), axis=axis, rows=rows)[0] == pytest.approx(2e-6 * axis)


@pytest.mark.parametrize("jump", [steps.Jump((551,)), steps.Jump()])
def test_a_detector_jump_is_removed_whether_named_or_found(jump):
    smooth = 0.2 + np.linspace(0.05, 0.1, 12)[:, None] * np.sin(AXIS / 90)
    assert visnir(jump, rows=smooth + np.linspace(0.01, 0.03, 12)[:, None] * (AXIS > 551)) == pytest.approx(
        smooth, abs=1e-5
    )
    assert visnir(steps.Jump(), rows=ROWS) == pytest.approx(ROWS)


def test_epo_matches_chemotools():
    wet = ROWS + np.random.default_rng(1).random((12, 2)) @ [np.sin(AXIS / 20), np.exp(-AXIS / 300)] / 20
    theirs = ExternalParameterOrthogonalization(2).fit(ROWS, X_external=wet - ROWS).transform(ROWS)
    ours = visnir(moisture=(ROWS, wet), epo_rank=2)
    assert ours - ours.mean(axis=0) == pytest.approx(theirs - theirs.mean(axis=0), abs=1e-9)
    assert visnir(rows=wet, moisture=(ROWS, wet), epo_rank=2) == pytest.approx(ours)


def test_the_baseline_matches_pybaselines_snip():
    (_, axis), rows = two_beams()
    ours = xrf(steps.Baseline(0.6), axes=[axis], rows=rows[:3, 2048:])
    for row, corrected in zip(rows[:3, 2048:], ours):
        assert corrected == pytest.approx(row - TheirBaseline().snip(row, 30, pad_kwargs={"mode": "edge"})[0])


def test_a_beam_with_no_compton_peak_borrows_the_other_beams():
    axes, rows = two_beams()
    totals = rows.reshape(-1, 2, 2048).sum(axis=2) / xrf(steps.Compton(), axes=axes, rows=rows).reshape(
        -1, 2, 2048
    ).sum(axis=2)
    assert totals[:, 0] == pytest.approx(totals[:, 1])
    assert totals[:, 1] == pytest.approx(
        rows[:, 2048:][:, np.abs(axes[1] - compton_kev(20.216, 135)) < 0.47].sum(axis=1), rel=0.03
    )


def test_an_empty_window_is_never_a_divisor():
    axes, rows = two_beams()
    assert xrf(steps.Compton(), axes=axes[:1], rows=rows[:, :2048]).max() < 10
    with pytest.raises(InputError, match="holds no counts"):
        xrf(steps.Compton((18.5, 19.5)), axes=axes[:1], rows=rows[:, :2048])


@pytest.mark.parametrize(("anode", "line"), [("Ag", 22.163), ("Mo", 17.479), ("Rh", 20.216), (None, 1000)])
def test_the_anode_is_found_from_its_scatter(anode, line):
    kev = np.arange(2048) * 0.02
    rates = (
        5
        + 6 * np.exp(-0.5 * ((kev - line) / 0.1) ** 2)
        + 12 * np.exp(-0.5 * ((kev - compton_kev(line, 130)) / 0.3) ** 2)
    )
    assert MeanSpectrum(kev, rates + 30 * np.exp(-0.5 * ((kev - 15.775) / 0.09) ** 2)).anode == anode


def test_the_real_spectra_give_tavaress_twelve_lines_with_compton_at_19_kev(data):
    real = training(tavares().library.layout, tavares().samples.spectra)
    found = real.features("xrf", load_recipe("tavares2021").views("xrf")["lines"]).axis
    assert found == pytest.approx([1.49, 1.74, 3.31, 3.69, 4.51, 5.9, 6.4, 7.48, 8.05, 2.7, 19.0, 20.2], abs=0.07)
    assert len(real.features("xrf", [steps.Lines(("Mg", "P", "Fe"))]).axis) == 1 + 3


STEPS = [
    steps.Snv(),
    steps.MaxNormalise(),
    steps.Autoscale(),
    steps.Jump((551,)),
    steps.Bin(6),
    steps.Trim(450, 650),
    steps.SavitzkyGolay(5, derivative=1),
    steps.Absorbance(),
]


@given(st.lists(st.sampled_from(STEPS), max_size=5, unique=True))
def test_folding_any_chain_keeps_its_values(chain):
    own = training(Layout.of(AXIS), ROWS)
    features = own.features("visnir", chain).expr
    estimate = features @ np.random.default_rng(0).normal(size=(features.width, 3)) + np.arange(3.0)
    folded, plain = (evaluate(each, {own.spectra: ROWS})[0] for each in (fold([estimate]), [estimate]))
    assert folded == pytest.approx(plain, rel=1e-7, abs=1e-7)
