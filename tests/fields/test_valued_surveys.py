"""A survey that a library's model has given values, alone and with stops and bags."""

import json

import numpy as np
import pytest

from soilfuse_daemon.fields.evidence import FieldEvidence
from soilfuse_drivers.errors import InputError
from support.fields import numbers, read_table, track, write_table
from support.processes import command
from support.results import MODEL, PLANE, filling

PLACES = track(12, 150, 5)


def true_ph(metres):
    return 6.4 + 0.8 * np.sin(metres[..., 0] / 40) * np.cos(metres[..., 1] / 50)


def survey(state, error=lambda place: 0.0, half=0.3, is_rejected=lambda place: False, stops=()):
    """`stops` are each a place, its error, and its half interval."""
    rng = np.random.default_rng(0)
    with filling(state) as (store, add), store.transaction():
        for place in PLACES:
            flags = ["unlike_library:visnir"] if is_rejected(place) else []
            add(
                {"pH": true_ph(place) + error(place) + rng.normal(0, 0.08) + len(flags) * 5},
                place,
                half=half,
                flags=flags,
                unit="",
            )
        for number, (place, own_error, own_half) in enumerate(stops):
            add({"pH": true_ph(place) + own_error}, place, f"stop-{number}", half=own_half, unit="", model="stops")


def send(state, points, offset=0.0, heading="pH", scale=1):
    values = scale * (true_ph(PLACES[points]) + offset + np.random.default_rng(1).normal(0, 0.05, len(points)))
    rows = zip((f"p{point + 1}" for point in points), values.round(2))
    command("lab", write_table(state / "lab.csv", ["id", heading], rows), "--state", state)


def mapped(state):
    """Each cell's place, error and half interval, and the verdict."""
    verdict = json.loads(command("map", "--state", state, "--out", state / "map.csv", "--json"))["attributes"]["pH"]
    lat, lon, values, lo, hi = numbers(read_table(state / "map.csv"), "lat", "lon", "pH", "pH_lo", "pH_hi").T
    metres = np.column_stack(PLANE.metres(lat, lon))
    return metres, values - true_ph(metres), (hi - lo) / 2, verdict


def rms(values):
    return np.sqrt(np.mean(values**2))


def test_it_maps_with_no_bag_and_says_that_none_checks_it(tmp_path):
    survey(tmp_path)
    _, errors, halves, verdict = mapped(tmp_path)
    assert rms(errors) < 0.07 and halves.min() > 0.3
    assert verdict["basis"] == "library" and "No bag checks it" in verdict["text"]


@pytest.mark.parametrize("count", [1, 3, 10])
def test_a_lab_that_is_lower_than_the_survey_sets_the_level_although_old_stops_agree_with_the_survey(tmp_path, count):
    survey(tmp_path, stops=[(place, 0.0, 0.15) for place in PLACES[20::90]])
    send(tmp_path, np.linspace(45, 330, count).astype(int), -0.6)
    _, errors, halves, _ = mapped(tmp_path)
    assert abs(np.mean(errors + 0.6)) < 0.1 and np.mean(np.abs(errors + 0.6) < halves) > 0.85


def test_stops_lower_the_error_of_a_biased_track(tmp_path):
    def error(place):
        return 0.3 - 0.25 * (true_ph(place) - 6.4) + 0.1 * np.sin(place[0] / 50)

    rng = np.random.default_rng(2)
    survey(tmp_path / "alone", error, 0.7)
    survey(tmp_path / "stops", error, 0.7, stops=[(place, rng.normal(0, 0.08), 0.15) for place in PLACES[15::32]])
    (_, alone, wide, _), (_, corrected, narrow, verdict) = mapped(tmp_path / "alone"), mapped(tmp_path / "stops")
    assert rms(corrected) < 0.4 * rms(alone) and narrow.mean() < 0.7 * wide.mean() and verdict["stops"] == 12
    assert np.mean(np.abs(alone) < wide) > 0.85 and np.mean(np.abs(corrected) < narrow) > 0.85


@pytest.mark.parametrize("others", [0, 4])
def test_one_stop_that_disagrees_is_named_and_flattens_nothing(tmp_path, others):
    survey(tmp_path, stops=[(PLACES[100], 1.2, 0.2), *((place, 0.0, 0.2) for place in PLACES[10::90][:others])])
    _, errors, _, verdict = mapped(tmp_path)
    assert rms(errors) < 0.07 and [each["id"] for each in verdict["set_aside"]] == ["stop-0"]


def test_stops_on_an_old_model_do_not_pull_back_a_track_whose_model_knows_the_field(tmp_path, monkeypatch):
    monkeypatch.setattr(FieldEvidence, "knows_the_field", lambda _, model: model == MODEL)
    survey(tmp_path, stops=[(place, 0.64, 0.2) for place in PLACES[10::60]])
    _, errors, _, verdict = mapped(tmp_path)
    assert abs(errors.mean()) < 0.05 and "do not set its level" in verdict["text"]


def test_one_wild_sample_among_a_stations_is_named_and_flattens_nothing(tmp_path):
    with filling(tmp_path) as (_, add):
        for number, place in enumerate(track(8, 140, 20, 20)):
            add({"pH": true_ph(place) + (4 if number == 30 else 0)}, place, f"s{number}", half=0.2, unit="")
    _, errors, _, verdict = mapped(tmp_path)
    assert rms(errors) < 0.1 and [each["id"] for each in verdict["set_aside"]] == ["s30"]


def test_rejected_ground_stays_blank_until_bags_speak_for_it(tmp_path):
    survey(tmp_path, is_rejected=lambda place: 45 < place[0] < 90)
    metres, errors, _, _ = mapped(tmp_path)
    assert np.abs(errors).max() < 0.4 and not ((metres[:, 0] > 52) & (metres[:, 0] < 80)).any()
    send(tmp_path, np.arange(10, 370, 24))
    metres, errors, halves, _ = mapped(tmp_path)
    assert ((metres[:, 0] > 52) & (metres[:, 0] < 80)).any() and np.mean(np.abs(errors) < halves) > 0.85


def test_a_library_with_no_skill_here_gives_way_to_the_bags(tmp_path):
    survey(tmp_path, lambda place: 6.4 - true_ph(place) + np.sin(place[1] / 9))
    send(tmp_path, np.arange(7, 370, 19))
    _, errors, halves, verdict = mapped(tmp_path)
    assert rms(errors) < 0.2 and np.mean(np.abs(errors) < halves) > 0.85 and verdict["basis"] == "position"


def test_the_models_unit_is_turned_into_the_labs_and_an_unknown_one_is_refused(tmp_path):
    with filling(tmp_path) as (store, add), store.transaction():
        for place in PLACES:
            add({"Clay": 40 * true_ph(place)}, place, half=10)
    send(tmp_path, [50, 200], heading="Clay", scale=4)
    with pytest.raises(InputError, match=r"around 2\d\d g/kg, and the lab's around 2\d\.?\d? with no unit"):
        mapped(tmp_path)
    command("lab", tmp_path / "lab.csv", "--unit", "Clay=%", "--state", tmp_path)
    assert "Clay (%)" in command("map", "--state", tmp_path, "--points", "--out", tmp_path / "map.csv")
    assert numbers(read_table(tmp_path / "map.csv"), "Clay")[:, 0] == pytest.approx(4 * true_ph(PLACES), abs=0.4)
