"""The parts behind the page that need no station."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import soilfuse_daemon
from soilfuse_calibration.runtime import flags
from soilfuse_daemon.core.config import parse_config
from soilfuse_daemon.instruments.xrays import MAY_BE_ON
from soilfuse_daemon.interfaces.web.job_sheet import outline_rings
from soilfuse_daemon.interfaces.web.live_zones import Zoning
from soilfuse_daemon.interfaces.web.next_ids import next_id
from soilfuse_daemon.interfaces.web.points import points_after
from soilfuse_daemon.interfaces.web.wording import Wording, without_commands
from support.results import PLANE, filling

DAEMON = Path(soilfuse_daemon.__file__).parent
BEHIND_THE_PAGE = ("acquisition", "commands", "fields", "instruments", "lab", "page_tasks", "plans", "prediction")


def sentences_in(path):
    """Its texts, apart from docstrings. An f-string's values count as a word."""
    tree = ast.parse(path.read_text())
    skipped = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            skipped.update(node.values)
            yield "".join(part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in skipped:
            yield node.value


def test_no_message_that_the_page_can_show_needs_a_terminal_to_be_followed():
    paths = [Path(flags.__file__), *(path for name in BEHIND_THE_PAGE for path in (DAEMON / name).rglob("*.py"))]
    paths.remove(DAEMON / "lab" / "calibration_sources.py")  # only the terminal calibrates
    texts = [(path.name, without_commands(text)) for path in paths for text in sentences_in(path) if " " in text]
    assert len(texts) > 300
    assert [each for each in texts if re.search(r"`|\s--[a-z]|station\.toml", each[1])] == []


def test_a_message_loses_its_commands_and_the_stations_folders(tmp_path):
    state = tmp_path / "my soil" / "state"
    settings = {"station": "a", "state": str(state), "visnir": {"driver": "asd", "host": "127.0.0.1"}}
    wording = Wording(parse_config(settings, tmp_path / "station.toml"))
    assert wording.plain(f"{state}/uploads/ab/lab.csv is empty (`soilfuse lab`).") == "lab.csv is empty."
    assert (
        wording.plain(r"C:\soil\a.onnx or /dev/ttyUSB0 gives 3 g/kg, 1 / 2") == "a.onnx or ttyUSB0 gives 3 g/kg, 1 / 2"
    )
    assert wording.of_the_past(f"It failed. {MAY_BE_ON}", "It failed.", MAY_BE_ON) == "It failed."


@pytest.mark.parametrize(
    ("last", "offered"), [("59", "60"), ("K09", "K10"), ("2027-099b", "2027-100b"), ("99", "100"), ("north", "")]
)
def test_the_next_id_counts_the_last_number_up(last, offered):
    assert next_id(last, lambda sample: False) == offered


@given(st.text(max_size=12), st.integers(0, 5))
def test_the_next_id_is_never_taken(last, used):
    taken = {last}
    for _ in range(used):
        taken.add(next_id(last, taken.__contains__))
    assert next_id(last, taken.__contains__) not in taken - {""}


@given(st.integers(1, 3), st.booleans(), st.booleans(), st.sampled_from([0, 1]))
def test_a_boundarys_rings_are_those_that_shapely_reads(parts, has_holes, has_heights, byte_order):
    discs = [shapely.Point(3 * place, 50).buffer(1, 2 + place) for place in range(parts)]
    polygons = [disc - disc.centroid.buffer(0.5) if has_holes else disc for disc in discs]
    outline = shapely.union_all(polygons)
    binary = shapely.to_wkb(shapely.force_3d(outline, 7) if has_heights else outline, byte_order=byte_order)
    expected = shapely.get_rings(shapely.get_parts(outline))
    for ring, wanted in zip(outline_rings(binary), expected, strict=True):
        np.testing.assert_allclose(ring, wanted.coords, atol=1e-7)


def test_zones_part_soils_that_differ_and_run_from_the_darkest():
    rng, truth = np.random.default_rng(0), np.arange(400) % 4
    soils = np.array([0.9, 0.7, 0.5, 0.3])[:, None] + 0.05 * rng.normal(size=(4, 24))
    absorbance = soils[truth] + 0.01 * rng.normal(size=(400, 24))
    assert (Zoning.of(absorbance).zones(absorbance) == truth + 1).all()
    # Two soils of one brightness, which darkness alone would cut across.
    slope = np.linspace(-0.2, 0.2, 24) * np.where(truth % 2, 1, -1)[:, None]
    absorbance = 0.5 + 0.1 * (truth // 2)[:, None] + slope + 0.005 * rng.normal(size=(400, 24))
    assert adjusted_rand_score(truth, Zoning.of(absorbance).zones(absorbance)) == 1


def test_a_uniform_field_has_one_zone():
    assert set(Zoning.of(np.ones((20, 24))).zones(np.ones((3, 24)))) == {1}


def test_points_arrive_in_pages_then_only_the_new_and_all_again_after_a_revision(tmp_path):
    def read(after=0, mark=None):
        found = []
        while True:
            page = points_after(store, "north", "Clay", after, mark)
            found += zip(np.cumsum(page["lat"]) / 1e6, np.cumsum(page["lon"]) / 1e6, page["value"])
            after, mark = page["after"], page["mark"]
            if not page["has_more"]:
                return found, after, mark

    with filling(tmp_path) as (store, add):
        with store.transaction():
            added = [add({"Clay": float(number % 900)}, (number % 70, number // 70)) for number in range(5100)]
        found, *cursor = read()
        np.testing.assert_allclose(found, [(each.lat, each.lon, each.values["Clay"]) for each in added], atol=6e-7)
        add({"Clay": 1.0}, (0, 0), job="south")
        add({"Clay": 2.0}, (0, 0), sample="cup")
        add({"Clay": 3.0}, (5, 5))
        found, *cursor = read(*cursor)
        np.testing.assert_allclose(found, [(*PLANE.degrees(5, 5), 3)], atol=6e-7)
        added[0].values = {"Clay": None}
        with store.transaction():
            store.results.add_revision(1, added[0])
        assert points_after(store, "north", "Clay", *cursor) == {"start_again": True}
