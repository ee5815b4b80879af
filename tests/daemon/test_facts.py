"""Results follow from facts, in whatever order those come."""

import os
import sqlite3
import threading
from contextlib import closing

import pytest

from soilfuse_daemon.prediction.reprediction import Reprediction
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.emulators.bench import NOTHING
from support.facts import afresh, published
from support.processes import soilfuse
from support.station import BRIEF, SOILS, Lab, stored_results
from support.survey import DrivingClock, drive, start_survey
from support.synthetic import clay_model_bytes, placed_model_bytes, synthetic_model_bytes


@pytest.fixture
def lab(tmp_path, model_path):
    with Lab(tmp_path, visnir="asd", model=model_path, clock=DrivingClock(), procedure=BRIEF) as lab:
        yield lab
        lab.stop()
        assert published(lab.state) == afresh(lab.state)


def live(lab, job="default"):
    """By sample id, the soil that is not voided."""
    results = [each for each in lab.newest() if each["kind"] == "soil" and "voided" not in each["flags"]]
    by_sample = {each["sample"]: each for each in results if each["job"] == job}
    assert len(by_sample) == sum(each["job"] == job for each in results)
    return by_sample


def survey(lab, seconds=8):
    drive(start_survey(lab), seconds)
    lab.do("survey", running=False)
    lab.bench.ground = None
    return [each for each in lab.newest() if each["mode"] == "moving"]


def prune(lab):
    soilfuse("prune", "--state", lab.state, "--job", "default", "--yes")


def latest(lab):
    return lab.station.store.results.latest().decode()


def test_a_survey_after_a_failed_check_soil_is_not_ok(lab):
    lab.settings["checks"] = {"soil": {"Clay": [5000, 1]}}
    assert lab.start().do("check").data.flags == ["check_failed"]
    assert {(each["quality"], *each["flags"]) for each in survey(lab)} == {("degraded", "check_failed")}
    lab.settings["checks"] = {}
    assert lab.start().measure("with no check soil set up").quality == "ok"


def test_a_blank_that_fails_while_a_sample_is_voided_marks_it(lab):
    lab.start().measure("a")
    lab.do("void", sample="a")
    lab.fail_a_blank()
    assert lab.do("unvoid", sample="a").data.flags == ["blank_failed"]


def test_a_failed_blank_marks_a_replicate_made_since_the_last_good_one_until_that_is_voided(lab):
    first = lab.start().measure("a")
    lab.do("blank")
    lab.measure("a", answers={"used_id": "replicate"})
    lab.fail_a_blank()
    assert live(lab)["a"]["flags"] == ["blank_failed"]
    alone = lab.do("void", sample="a", replicate=2).data
    assert (alone.quality, alone.values) == ("ok", first.values)
    assert "only replicate" in lab.do("void", sample="a", replicate=1, expect="refused").message
    assert "no replicate 3" in lab.do("void", sample="a", replicate=3, expect="refused").message
    assert lab.do("unvoid", sample="a", replicate=2).data.flags == ["blank_failed"]


def test_a_white_taken_while_repredict_runs_corrects_every_result(lab):
    lab.settings["white"] = {"every_minutes": 0.1}
    overdue = [each["id"] for each in survey(lab, 30) if "reference_due" in each["flags"]]
    with Store(lab.state) as store:
        plan = Reprediction(store, synthetic_model_bytes("iv"), "iv", Selection())
        before = published(lab.state)
        applying = threading.Thread(target=plan.apply)
        lab.do("reference", answers={"white": applying.start})
        applying.join()
    after = published(lab.state)
    assert len(overdue) > 10
    assert {(after[each]["model"], after[each]["quality"]) for each in overdue} == {(plan.model.id, "ok")}
    assert all(after[each]["values"] != before[each]["values"] for each in overdue)


def test_a_sample_measured_before_the_jobs_first_fix_is_of_the_field_that_the_survey_shows(lab):
    (lab.state / "station.onnx").write_bytes(placed_model_bytes())
    lab.start().do("job", name="default", library_field="2")
    assert lab.measure("a").quality == "ok"
    survey(lab)
    assert "new_field" in live(lab)["a"]["flags"]


def test_a_pruned_result_outlives_a_failed_replicate_and_a_void(lab):
    first = lab.start().measure("a")
    prune(lab)
    lab.measure_nothing("a", "replicate")
    assert live(lab)["a"]["revision"] == 1
    assert lab.do("void", sample="a").data.quality == "rejected"
    back = lab.do("unvoid", sample="a").data
    assert (back.quality, back.values, back.lo) == ("ok", first.values, first.lo)
    lab.fail_a_blank()
    assert (live(lab)["a"]["flags"], live(lab)["a"]["values"]) == (["blank_failed"], first.values)


@pytest.mark.parametrize("choice", ["replace", "replicate"])
def test_a_sample_relabelled_while_the_question_stands_is_left_alone(lab, choice):
    old = lab.start().measure("5", SOILS[0])

    def relabel_and_answer():
        lab.station.commands.execute("relabel", {"sample": "5", "to": "4"})
        return choice

    new = lab.measure("5", SOILS[1], answers={"used_id": relabel_and_answer})
    assert (live(lab)["4"]["id"], live(lab)["4"]["values"], live(lab)["5"]["id"]) == (old.id, old.values, new.id)


def test_no_sample_takes_the_id_that_is_being_measured(lab):
    lab.start().measure("6")
    responses = []
    lab.measure(
        "7",
        answers={"dish": lambda: responses.append(lab.station.commands.execute("relabel", {"sample": "6", "to": "7"}))},
    )
    assert [(each.status, "being measured" in each.message) for each in responses] == [("refused", True)]
    assert sorted(live(lab)) == ["6", "7"]


def test_a_cancelled_replicate_and_a_replacement_whose_scans_all_fail_leave_the_good_result(lab):
    lab.start().measure("a")
    good = live(lab)["a"]
    lab.do("measure", sample="a", answers={"used_id": "replicate", "position": "cancel"}, expect="failed")
    assert "earlier measurement of a stands" in lab.measure_nothing("a", "replace").message
    assert live(lab)["a"] == good


def test_latest_is_the_soil_that_was_measured_last(lab):
    first, second = lab.start().measure("a"), lab.measure("b")
    lab.do("measure", sample="b", answers={"used_id": "replace", "position": "cancel"}, expect="failed")
    assert second.id in latest(lab)
    lab.measure("a", answers={"used_id": "replicate"})
    assert first.id in latest(lab)


def test_a_voided_sample_comes_back_with_the_position_and_the_model_given_since(lab, tmp_path):
    lab.start().measure("a"), lab.measure("b")
    lab.do("positions", places={"a": (51.0, 4.0)})
    lab.do("void", sample="a")
    lab.do("positions", places={"a": (51.5, 4.5)})
    (other := tmp_path / "other.onnx").write_bytes(synthetic_model_bytes("iv"))
    soilfuse("repredict", "--state", lab.state, "--model", other)
    back = lab.do("unvoid", sample="a").data
    assert (back.lat, back.lon, back.model) == (51.5, 4.5, live(lab)["b"]["model"])
    assert back.model != stored_results(lab.state)[0]["model"]


@pytest.mark.parametrize("choice", ["here", "there"])
def test_measuring_in_place_under_the_id_of_a_far_bag_asks_where_the_soil_is_from(lab, choice):
    drive(start_survey(lab), 8)
    lab.do("positions", places={"B1": (bag := lab.clock.vehicle.plane.degrees(0.0, 160.0))})
    result = lab.measure("B1", answers={"other_place": choice})
    assert " m away" in next(prompt["text"] for prompt in lab.prompts if prompt["kind"] == "other_place")
    assert ((result.lat, result.lon) == bag, result.fix_quality) == ((True, None) if choice == "there" else (False, 4))


def test_positions_says_why_a_live_fix_stands_and_can_overrule_it(lab):
    drive(start_survey(lab), 8)
    fix = lab.measure("stop").lat
    assert "keep their own GNSS fix: stop" in lab.do("positions", places={"stop": (51.0, 4.0)}).message
    assert live(lab)["stop"]["lat"] == fix
    assert "1 results are revised" in lab.do("positions", places={"stop": (51.0, 4.0)}, replace_fixes=True).message
    assert (live(lab)["stop"]["lat"], live(lab)["stop"]["fix_quality"]) == (51.0, None)


def test_the_job_cannot_change_during_a_survey(lab):
    assert "survey stop" in start_survey(lab).do("job", name="south", expect="refused").message
    lab.do("job", name="default")


def test_a_run_of_survey_points_is_voided_or_moved_with_its_bag(lab):
    drive(start_survey(lab), 20)
    lab.do("bag", sample="B1")
    lab.do("survey", running=False)
    points = list(live(lab))
    soilfuse("void", points[2], "--through", points[4], "--state", lab.state)
    assert list(live(lab)) == points[:2] + points[5:]
    lab.do("unvoid", sample=points[4], through=points[3])
    soilfuse("move", points[5], "--through", points[-1], "--to-job", "south", "--state", lab.state)
    assert (list(live(lab)), list(live(lab, "south"))) == (points[:2] + points[3:5], points[5:])
    assert list(lab.station.store.places.bags()) == [("south", "B1")]
    assert "not a point" in lab.do("void", sample=points[0], through="B1", expect="refused").message


def test_repredict_loses_no_attribute_without_a_yes(lab, tmp_path):
    first = lab.start().measure("a")
    (narrow := tmp_path / "clay.onnx").write_bytes(clay_model_bytes())
    refusal = soilfuse("repredict", "--state", lab.state, "--model", narrow, expect=2).stderr
    assert "1 would lose values" in refusal and "--yes" in refusal
    assert live(lab)["a"]["values"] == first.values
    soilfuse("repredict", "--state", lab.state, "--model", narrow, "--yes")
    assert list(live(lab)["a"]["values"]) == ["Clay"]
    assert "0 results have changed" in soilfuse("repredict", "--state", lab.state, "--model", narrow).stdout


def test_unvoid_brings_back_what_was_voided_last_whatever_was_revised_since(lab):
    good = lab.start().measure("a")
    lab.measure_nothing("a", "replace")
    lab.do("void", sample="a")
    lab.do("positions", places={"a": (51.0, 4.0)})
    assert lab.do("unvoid", sample="a").data.id == good.id


def test_soil_that_is_prepared_otherwise_is_no_replicate(lab):
    lab.start().measure("a")
    lab.settings["procedure"] = BRIEF | {"preparation": "field-moist"}
    response = lab.start().do("measure", sample="a", answers={"used_id": "replicate"}, expect="refused")
    assert "cannot be pooled" in response.message


def test_only_a_replicate_with_all_of_a_sensors_scans_makes_up_for_an_incomplete_one(lab):
    def lift_the_cup_after_one_position():
        if [prompt["kind"] for prompt in lab.prompts].count("position") == 2:
            lab.bench.on_window = NOTHING

    xrf = lab.settings.pop("xrf")
    lab.start().measure("a")
    lab.settings |= {"xrf": xrf, "procedure": BRIEF | {"positions": 2}}
    answers = {"used_id": "replicate", "position": lift_the_cup_after_one_position}
    assert "incomplete:xrf" in lab.start().measure("a", answers=answers).flags
    assert "incomplete:xrf" not in lab.measure("a", answers={"used_id": "replicate"}).flags


def test_a_damaged_scan_withholds_its_own_result_and_stops_nothing(tmp_path, model_path):
    with Lab(tmp_path, model=model_path, procedure=BRIEF).start() as lab:
        lab.measure("a")
        lab.stop()
        with closing(sqlite3.connect(lab.state / "store.sqlite")) as database, database:
            database.execute("UPDATE scans SET counts = x'00' WHERE id = 1")
        assert lab.start().do("relabel", sample="a", to="b").data.flags == ["not_predicted"]
        assert lab.measure("c").quality == "ok"


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("answer", "attributes"), [("n", 5), ("y", 1)])
def test_at_a_terminal_repredict_asks_before_it_loses_an_attribute(lab, tmp_path, answer, attributes):
    lab.start().measure("a")
    (narrow := tmp_path / "clay.onnx").write_bytes(clay_model_bytes())
    near, far = os.openpty()
    with os.fdopen(near, "wb", buffering=0) as keyboard, os.fdopen(far, "rb") as terminal:
        keyboard.write(f"{answer}\n".encode())
        options = {"input": None, "stdin": terminal, "expect": 0 if answer == "y" else 1}
        assert "Go ahead?" in soilfuse("repredict", "--state", lab.state, "--model", narrow, **options).stdout
    assert len(live(lab)["a"]["values"]) == attributes
