"""Rules: the shipped ones against their sources, limits, tables, and formulas as data."""

import time
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from soilfuse_daemon.plans.formula import Formula
from soilfuse_daemon.plans.rule import Rule
from soilfuse_daemon.plans.rule_file import shipped_rules
from soilfuse_drivers.errors import InputError
from support.processes import command

LB_AN_ACRE = 0.45359237 / 0.40468564224  # in kg/ha
PLAIN = 'product = "Lime"\nunit = "t/ha"\nrate = {rate}\n{more}\n[inputs]\npH = ""\n'


def rate_of(name, soil, **changes):
    rule = Rule(str(name), {key: str(value) for key, value in changes.items()}, {})
    return rule.rates({key: np.array(value, float) for key, value in soil.items()}).tolist()


@pytest.fixture
def written(tmp_path):
    def write(rate='"pH"', more=""):
        (tmp_path / "rule.toml").write_text(PLAIN.format(rate=rate, more=more))
        return tmp_path / "rule.toml"

    return write


@pytest.mark.parametrize(
    ("cec", "v", "target", "prnt", "tonnes"), [(54.6, 8.42, 60, 80, 3.5), (140.2, 42, 70, 85, 4.6)]
)
def test_base_saturation_gives_published_examples_of_the_method(cec, v, target, prnt, tonnes):
    """Both are worked at agronomiacomgismonti.blogspot.com, in March 2010 and August 2009, with the CEC in cmolc."""
    assert rate_of("lime-base-saturation", {"CEC": cec, "V": v}, target=target, prnt=prnt) == pytest.approx(
        tonnes, abs=0.05
    )


def test_ph_and_clay_gives_its_sources_example_and_table():
    """From pH 5.5 to 6.1 on sharp sand, with a lime of 50 % CaO: 300 kg a decare."""
    soil = {"pH": 5.5, "Clay": 2, "OM": 2}
    assert rate_of("lime-ph-clay", soil, target=6.1, cao_percent=50) == 3.0
    soils = {"pH": [6.0] * 5, "Clay": [7, 10, 24, 40, 3], "OM": [5, 3, 15, 10, 30]}
    assert rate_of("lime-ph-clay", soils, target=6.1, cao_percent=100) == [0.4, 0.4, 0.6, 0.55, 0.6]


def test_build_up_gives_the_tri_state_figures():
    """55 lb of P₂O₅ an acre move the test by about 3 ppm, and 1 ppm of K takes 6 to 10 lb of K₂O, by the CEC."""
    phosphate = rate_of("phosphorus-build-up", {"P": 12.25}, target=15, p2o5_percent=100, years=1)
    assert phosphate == pytest.approx(55 * LB_AN_ACRE, rel=1e-5)
    assert rate_of("phosphorus-build-up", {"P": 10}, target=15, p2o5_percent=50) == pytest.approx(
        50 * LB_AN_ACRE, rel=1e-5
    )
    potash = rate_of("potassium-build-up", {"K": [99, 99], "CEC": [10, 30]}, target=100, k2o_percent=100, years=1)
    assert potash == pytest.approx([6 * LB_AN_ACRE, 10 * LB_AN_ACRE], rel=1e-5)


@pytest.mark.parametrize("name", shipped_rules())
def test_a_shipped_rule_names_its_source_and_region_and_has_no_default_target(name, tmp_path):
    (copy := tmp_path / "copy.toml").write_text(text := command("rule", name), encoding="utf-8")
    assert "source = " in text and "region = " in text and name in command("rule")
    with pytest.raises(InputError, match="--set target=VALUE"):
        Rule(str(copy), {}, {})


@pytest.mark.parametrize(
    ("limits", "rates"),
    [
        ("", [0, 0, 0.4, 0.5, 1.24, 1.25, 9]),
        ("least = 0.5\nmost = 4", [0, 0, 0, 0.5, 1.24, 1.25, 4]),
        ('least = 0.5\nbelow_least = "raise"', [0.5, 0.5, 0.5, 0.5, 1.24, 1.25, 9]),
        ("step = 0.5\nmost = 4.2", [0, 0, 0.5, 0.5, 1, 1.5, 4]),
        ("step = 1\nleast = 0.3", [0, 0, 1, 1, 1, 1, 9]),
        ("strength = 50\nmost = 4", [0, 0, 0.8, 1, 2.48, 2.5, 4]),
    ],
)
def test_limits_step_and_strength(written, limits, rates):
    assert rate_of(written(more=limits), {"pH": [-1, 0, 0.4, 0.5, 1.24, 1.25, 9]}) == rates


def test_a_table_of_classes_puts_an_edge_in_the_class_above(written):
    rule = written("{ edges = { pH = [5.5, 6.0] }, values = [4, 2.5, 0] }")
    assert rate_of(rule, {"pH": [5.49, 5.5, 5.99, 6.0, 7]}) == [4, 2.5, 2.5, 0, 0]


@pytest.mark.parametrize(
    ("rate", "more", "changes", "cause"),
    [
        ('"pH * depth"', "", {}, 'uses "depth"'),
        ('"pH"', "lest = 1", {}, "lest"),
        ('"pH"', "least = 3\nmost = 2", {}, "no rate fits"),
        ('"pH"', "blank = 5\nmost = 2", {}, "above the most"),
        ('"pH"', "strength = 0.46", {}, "in percent"),
        ('"pH"', "", {"target": 6}, 'no setting "target"'),
        ('"pH"', "", {"most": "4,5"}, "decimal point"),
        ('"pH"', "", {"step": -1}, "cannot have"),
        ('"pH"', "", {"density": 1200}, "kg/dm³"),
        ("{ edges = { pH = [6, 5] }, values = [1, 2, 3] }", "", {}, "do not rise"),
        ("{ edges = { pH = [5, 6] }, values = [1, 2] }", "", {}, "needs 3 values"),
    ],
)
def test_a_wrong_rule_is_refused_with_its_cause(written, rate, more, changes, cause):
    with pytest.raises(InputError, match=cause):
        rate_of(written(rate, more), {"pH": 5}, **changes)


@pytest.mark.parametrize(
    "text",
    ["__import__('os')", "pH.real", "open('x')", "[x for x in pH]", "lambda: 1", "'a' * 99", "(y := 1)",
     "pH ^ 2", "max(*pH)", "pH[0]", "min(pH, key=abs)", "1; 2", "-" * 500 + "1", "1 + " * 500 + "1",
     "(" * 300 + "1" + ")" * 300, ""],
)  # fmt: skip
def test_a_formula_can_call_no_code(text):
    with pytest.raises(InputError):
        Formula(text, "The rate")


def test_a_formula_cannot_run_long():
    started = time.monotonic()
    assert np.isinf(Formula("9 ** 9 ** 9 ** 9", "The rate")({})) and time.monotonic() < started + 5


NUMBERS = st.sampled_from(["a", "b", "2", "0.5", "-3"])
FORMULAS = st.recursive(
    NUMBERS,
    lambda inner: st.builds(
        str.format,
        st.sampled_from(
            [
                "({} + {})",
                "({} - {} * {})",
                "({} / {})",
                "max({}, {}, {})",
                "abs({})",
                "({} if a < b <= {} or b > 4 else {})",
            ]
        ),
        inner,
        inner,
        inner,
    ),
    max_leaves=9,
)


@given(FORMULAS, st.lists(st.tuples(st.integers(-9, 9), st.integers(-9, 9)), min_size=1, max_size=5))
def test_a_formula_gives_each_cell_what_python_gives(text, cells):
    a, b = np.array(cells, float).T
    ours = np.broadcast_to(Formula(text, "The rate")({"a": a, "b": b}), a.shape)
    for value, (own_a, own_b) in zip(ours, cells):
        with suppress(ZeroDivisionError):
            assert value == pytest.approx(eval(text, {"a": own_a, "b": own_b}))


@given(st.text("ab01.+-*/()<>=, minx'[]", max_size=14))
def test_any_text_is_a_formula_or_a_clear_refusal(text):
    with suppress(InputError):
        assert Formula(text, "The rate")({"a": np.ones(2), "b": 2.0}).dtype == float


@pytest.mark.parametrize(
    ("rate", "rates"),
    [
        ("2 if need > 1 else 0", [np.nan, 2]),
        ("2 if need > 1 or pH > 9 else 0", [np.nan, 2]),
        ("2 if pH > 6.5 and need > 1 else 0", [0, 2]),
    ],
)
def test_soil_that_a_table_does_not_cover_has_no_rate_through_a_test_either(written, rate, rates):
    rule = written(f'"{rate}"', "tables.need = { edges = { pH = [6.5] }, values = [nan, 2] }")
    np.testing.assert_equal(rate_of(rule, {"pH": [6, 7]}), rates)


@pytest.mark.parametrize(("target", "prnt"), [(70, 0.9), (700, 90), (0.7, 90), (70, -90)])
def test_a_slip_in_a_shipped_rules_setting_is_refused(target, prnt):
    with pytest.raises(InputError, match="takes 10 to"):
        rate_of("lime-base-saturation", {"CEC": 80, "V": 50}, target=target, prnt=prnt)
