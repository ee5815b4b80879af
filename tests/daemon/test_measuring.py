"""The procedure at a station, on emulators."""

import json
from base64 import b64encode
from dataclasses import replace

import numpy as np
import pytest

from soilfuse_calibration import calibrate, join
from soilfuse_calibration.runtime.model_info import Provenance
from soilfuse_daemon.demo.programme import synthetic_library
from soilfuse_daemon.prediction.stored_library import library_of, stored_samples
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.emulators.bench import NOTHING, Specimen
from soilfuse_drivers.emulators.synthetic import SyntheticSoil
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Beam
from support.processes import soilfuse, wait_for
from support.station import QUICK, SOILS, Lab, stored_results
from support.synthetic import placed_model_bytes, synthetic_model_bytes


@pytest.fixture
def lab(tmp_path, model_path):
    with Lab(tmp_path, model=model_path, timeout_s=1.0) as lab:
        yield lab


def reflectance_error(lab, sample, soil=SOILS[0]):
    library = library_of(lab.station.store, stored_samples(lab.station.store, Selection(), [sample])).only("visnir")
    return np.abs(library.spectra[0] / soil.reflectance(np.array(library.layout.wavelengths_nm)) - 1).mean()


def test_the_default_procedure_is_javadis_and_needs_no_model(tmp_path):
    with Lab(tmp_path, procedure={}).start() as lab:
        result = lab.measure("007")
        scans = [each.scan for each in lab.scans(1)]
    assert [prompt["kind"] for prompt in lab.prompts] == ["white", *["dish"] * 3, *["position"] * 3]
    assert [scan.counts.shape[0] for scan in scans[:3]] == [10] * 3
    assert [(s.voltage_kv, s.current_ua, s.real_time_s) for s in scans[3:]] == [(15, 30, 60), (45, 30, 60)] * 3
    assert (result.sample, result.quality, result.flags, result.values) == ("007", "rejected", ["no_model"], {})


def test_a_fused_result_brackets_the_truth(lab):
    result = lab.start().measure("a", SOILS[3])
    assert (result.quality, result.sensors, result.lat, result.seq) == ("ok", ["visnir", "xrf"], None, 1)
    assert all(result.lo[name] < true < result.hi[name] for name, true in zip(result.values, SOILS[3].attributes()))


def test_a_reference_falls_due_is_taken_and_removes_the_lamps_drift(lab):
    lab.bench.lamp_drift_an_hour = -0.04
    assert lab.start().waiting_for() == ["reference"]
    lab.do("reference")
    assert lab.station.status.state().state == "ready"
    lab.clock.advance(28 * 60)
    lab.measure("before")
    lab.clock.advance(2 * 60)
    assert (lab.station.status.state().state, lab.waiting_for()) == ("waiting", ["reference"])
    drifted = reflectance_error(lab, "before")
    lab.do("reference")
    lab.measure("after")
    assert reflectance_error(lab, "after") < 0.002 < 0.012 < drifted


@pytest.mark.parametrize("sign", [1, -1])
def test_an_asds_drift_is_taken_off_unless_its_own_darks_show_otherwise(tmp_path, sign):
    dark_soil = Specimen(lambda nm: np.full(len(nm), 0.04))
    with Lab(tmp_path, None, "asd") as lab:
        lab.visnir.drift_sign, lab.bench.lamp_drift_an_hour, lab.bench.visnir_noise = sign, 0, False
        lab.start().do("reference")
        errors = []
        for sample in ("after one white", "after two"):
            lab.clock.advance(700)
            lab.soil = dark_soil
            lab.measure(sample)
            errors.append(reflectance_error(lab, sample, dark_soil))
            lab.do("reference")
    assert (errors[0] < 0.002, errors[1] < 0.002) == (sign == 1, True)


def test_a_large_drift_revises_the_results_between_the_two_whites(lab):
    lab.bench.lamp_drift_an_hour = -0.12
    lab.start().do("reference")
    lab.clock.advance(20 * 60)
    first = lab.measure("a")
    lab.clock.advance(9 * 60)
    lab.do("reference")
    revised = stored_results(lab.state)[-1]
    assert (revised["id"], revised["revision"], "white_drift" in revised["flags"]) == (first.id, 2, True)
    reduced = lab.scans(1)[0].reduced
    assert np.mean(reduced.seen[1] / SOILS[0].reflectance(reduced.seen[0])) == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize("visnir", ["ocean", "asd"])
@pytest.mark.parametrize(
    ("white", "brightness", "cause"),
    [(SOILS[0].specimen(), 1, "not the white"), (NOTHING, 1, "dark"), (None, 500, "saturated")],
)
def test_a_white_that_is_soil_dark_or_saturated_is_refused(tmp_path, visnir, white, brightness, cause):
    with Lab(tmp_path, xrf=None, visnir=visnir).start() as lab:
        lab.do("reference")
        lab.start()
        lab.white, lab.bench.lamp_brightness = white or lab.white, brightness
        assert cause in lab.do("reference", expect="failed").message
        assert (lab.count("whites"), lab.waiting_for()) == (1, ["reference"])


def test_a_first_white_that_was_soil_gives_no_values_and_falls_due(lab):
    lab.white = lab.soil
    lab.start().do("reference")
    response = lab.do("measure", sample="a", answers={"dish": lambda: setattr(lab, "white", NOTHING)})
    assert (response.data.sensors, "brighter_than_soil:visnir" in response.data.flags) == (["xrf"], True)
    assert "reference" in lab.waiting_for()


def test_a_dimmer_lamp_needs_the_operators_word_and_a_certified_disc_is_allowed_for(tmp_path):
    with Lab(tmp_path, xrf=None, white={"disc_reflectance": [[400, 0.95], [2400, 0.85]]}) as lab:
        lab.white = Specimen(lambda nm: np.interp(nm, [400, 2400], [0.95, 0.85]))
        lab.start().do("reference")
        lab.bench.lamp_brightness = 0.5
        assert "--new-lamp" in lab.do("reference", expect="failed").message
        lab.do("reference", new_lamp=True)
        lab.measure("a")
        assert reflectance_error(lab, "a") < 0.002


def test_with_no_shutter_the_operator_covers_the_probe(tmp_path):
    with Lab(tmp_path, xrf=None) as lab:
        lab.settings["visnir"]["lamp_line_shutter"] = False
        lab.start().station.instruments.visnir.instrument.set_shutter(False)  # this lamp has a switch of its own
        lab.measure("a")
        assert [prompt["kind"] for prompt in lab.prompts][:3] == ["white", "dark", "light"]
        assert reflectance_error(lab, "a") < 0.002


def test_a_rig_with_control_lines_takes_its_own_whites(tmp_path, monkeypatch):
    from serial.urlhandler import protocol_loop

    with Lab(tmp_path, xrf=None, white={"lines": {"port": "loop://", "shutter": "dtr", "reference": "rts"}}) as lab:
        port = protocol_loop.Serial
        monkeypatch.setattr(port, "_update_dtr_state", lambda own: setattr(lab.bench, "probe_covered", own.dtr))
        monkeypatch.setattr(
            port, "_update_rts_state", lambda own: setattr(lab.bench, "under_probe", lab.white if own.rts else NOTHING)
        )
        lab.start()
        wait_for(lambda: lab.count("whites") == 1 and not lab.station.turns.dialogue)
        lab.clock.advance(31 * 60)
        wait_for(lambda: lab.count("whites") == 2 and not lab.station.turns.dialogue)
        lab.measure("a")
        assert {prompt["kind"] for prompt in lab.prompts} == {"dish"}
        assert reflectance_error(lab, "a") < 0.002


def test_scans_stop_early_at_every_position_unless_the_time_is_fixed(lab):
    lab.settings["procedure"] = {}
    early, full = lab.start().measure("early"), lab.measure("full", full_time=True)
    assert (lab.xrf.tube.exposures, early.quality) == (12, "ok")
    assert early.live_time_s < 0.5 * full.live_time_s
    widening = np.mean([(early.hi[name] - early.lo[name]) / (full.hi[name] - full.lo[name]) for name in full.values])
    assert 1.02 < widening < 1.1


def test_together_both_sensors_scan_on_one_prompt(lab):
    lab.settings["procedure"] = QUICK | {"together": True}
    assert lab.start().measure("a").sensors == ["visnir", "xrf"]
    assert [prompt["kind"] for prompt in lab.prompts] == ["white", "position", "position"]


def test_a_used_id_asks_to_replace_add_or_cancel(lab):
    first = lab.start().measure("a")
    lab.do("measure", sample="a", answers={"used_id": "cancel"}, expect="failed")
    added = lab.measure("a", answers={"used_id": "replicate"})
    assert (added.id, added.revision, lab.count("scans")) == (first.id, 2, 12)
    assert added.live_time_s > 1.5 * first.live_time_s
    replaced = lab.measure("a", SOILS[1], answers={"used_id": "replace"})
    voided = stored_results(lab.state)[-2]
    assert (voided["id"], voided["quality"], voided["flags"], replaced.revision) == (
        first.id,
        "rejected",
        ["voided"],
        1,
    )
    lab.do("job", name="south")
    lab.prompts.clear()
    assert lab.measure("a").job == "south"
    assert "used_id" not in [prompt["kind"] for prompt in lab.prompts]


def test_a_rescan_that_is_cancelled_leaves_the_first_standing(lab):
    first = lab.start().measure("a")
    lab.do("measure", sample="a", answers={"used_id": "replace", "position": "cancel"}, expect="failed")
    assert lab.station.store.measurements.find("default", "a").id == first.id
    assert lab.count("scans") == 8


def test_void_and_relabel_keep_the_scans_and_publish_revisions(lab):
    first, _ = lab.start().measure("a"), lab.measure("b")
    assert "already has" in lab.do("relabel", sample="a", to="b", expect="refused").message
    renamed = lab.do("relabel", sample="a", to="c").data
    assert (renamed.id, renamed.revision, renamed.sample, renamed.values) == (first.id, 2, "c", first.values)
    voided = lab.do("void", sample="c").data
    assert (voided.quality, set(voided.values.values()), voided.extrapolated, voided.seq) == (
        "rejected",
        {None},
        first.values,
        4,
    )
    assert [sample.sample for sample in stored_samples(lab.station.store, Selection())] == ["b"]
    assert lab.count("scans") == 12
    lab.do("void", sample="c", expect="refused")


@pytest.mark.parametrize("fault", ["unplug", "silence", "short", "corrupt"])
@pytest.mark.parametrize(
    ("xrf", "visnir", "failing"),
    [
        ("bruker", "ocean", "xrf"),
        ("amptek", "asd", "xrf"),
        ("sciaps", "ocean", "xrf"),
        ("bruker", "ocean", "visnir"),
        ("bruker", "asd", "visnir"),
    ],
)
def test_when_one_sensor_fails_in_mid_scan_the_other_answers(tmp_path, model_path, xrf, visnir, failing, fault):
    with Lab(
        tmp_path,
        xrf,
        visnir,
        model_path,
        timeout_s=0.6,
        procedure=QUICK | {"beams": [each | {"seconds": 3} for each in QUICK["beams"]]},
    ).start() as lab:
        lab.do("reference")
        getattr(lab, failing).faults.inject(fault, after=1)
        result = lab.measure("a")
        assert (result.quality, len(result.sensors), f"missing:{failing}" in result.flags) == ("degraded", 1, True)
        getattr(lab, failing).faults.clear()
        assert lab.measure("b").sensors == ["visnir", "xrf"]
        assert [prompt["kind"] for prompt in lab.prompts].count("white") >= 1 + (failing == "visnir")


def test_a_failed_scan_is_stored_with_its_checks_and_repeated_only_on_the_operators_word(lab):
    lab.xrf.tube.true_kv = 45
    result = lab.start().measure("a", answers={"retry": lambda: setattr(lab.xrf.tube, "true_kv", None) or "retry"})
    (retry,) = (prompt for prompt in lab.prompts if prompt["kind"] == "retry")
    assert retry["fires"] and "above the voltage" in retry["text"]
    assert (lab.xrf.tube.exposures, result.sensors) == (5, ["visnir", "xrf"])
    checks = lab.query("SELECT checks FROM scans WHERE checks IS NOT NULL")
    assert json.loads(checks)["flags"] == ["voltage_too_high:xrf"]


def test_wet_soil_is_rejected(lab):
    result = lab.start().measure("wet", SyntheticSoil(SOILS[0].traits, moisture=0.2))
    assert (result.quality, set(result.values.values()), len(result.extrapolated)) == ("rejected", {None}, 5)


def test_a_blank_falls_due_and_its_failure_marks_the_results_since_the_last_good_one(lab):
    lab.settings["checks"] = {"blank_every": 2}
    lab.start().measure("a")
    assert lab.do("blank").data.quality == "ok"
    lab.measure("b"), lab.measure("c")
    fired = lab.xrf.tube.exposures
    assert lab.waiting_for() == ["blank"]
    clean = lab.blank
    lab.blank = Specimen(clean.reflectance, lambda beam, kev: clean.rates(beam, kev) + 0.03 * SOILS[0].rates(beam, kev))
    assert lab.xrf.tube.exposures == fired
    lab.measure("d")
    newest = {result["sample"]: result for result in stored_results(lab.state)}
    assert {sample: (r["revision"], r["flags"]) for sample, r in newest.items() if r["kind"] == "soil"} == {
        "a": (1, []), "b": (2, ["blank_failed"]), "c": (2, ["blank_failed"]), "d": (1, ["blank_failed"]),
    }  # fmt: skip
    lab.blank = clean
    lab.do("blank")
    assert (lab.waiting_for(), lab.measure("e").quality) == ([], "ok")


def test_a_check_soil_out_of_tolerance_marks_earlier_results(lab):
    lab.settings["checks"] = {"soil": {"Clay": [SOILS[3].attributes()[0].item(), 30]}}
    lab.soil = SOILS[3].specimen()
    assert lab.start().do("check").data.flags == []
    lab.measure("a", max(SOILS[:9], key=lambda soil: abs(soil.traits[0] - SOILS[3].traits[0])))
    assert lab.do("check").data.flags == ["check_failed"]
    assert [(r["sample"], r["quality"]) for r in stored_results(lab.state)][1:3] == [("a", "ok"), ("a", "degraded")]


def other_model(method="ls2", beams=None, **provenance):
    library, values = synthetic_library(40, 3, beams)
    library = replace(library, provenance=Provenance(**provenance))
    return calibrate(join(library, values), method=method, validate="cv:1x3").model_bytes()


def test_a_known_mismatch_is_announced_first_and_is_never_ok(lab):
    (lab.state / "station.onnx").write_bytes(other_model(preparation="dried", instruments={"xrf": ("Another",)}))
    lab.settings["procedure"] = QUICK | {"preparation": "field-moist"}
    assert {"preparation_mismatch", "instrument_mismatch:xrf"} <= lab.start().warnings().keys()
    result = lab.measure("a")
    assert result.quality != "ok" and {"preparation_mismatch", "instrument_mismatch:xrf"} <= set(result.flags)
    assert "will not be ok" in lab.remarks[0]


def test_a_new_model_takes_over_without_a_restart_and_a_bad_one_does_not(lab):
    lab.settings["procedure"] = {"positions": 1, "dishes": 1}
    old = lab.start().measure("a").model
    assert "damaged" in lab.do("model", content=synthetic_model_bytes()[:-9], expect="refused").message
    assert "cannot run" in lab.do("model", content=other_model(beams=[Beam(60, 30, 60)]), expect="refused").message
    (lab.state / "station.onnx").write_bytes(b"half a copy")
    wait_for(lambda: "model:station" in lab.warnings())
    assert lab.measure("b").model == old
    (lab.state / "station.onnx").write_bytes(other_model(beams=[Beam(40, 10, 30)]))
    wait_for(lambda: "model:station" not in lab.warnings())
    assert lab.measure("c").model != old
    assert [taken.scan.voltage_kv for taken in lab.scans(3) if taken.scan.sensor == "xrf"] == [40]


def test_a_model_that_the_instruments_do_not_cover_is_refused_at_the_start(lab):
    lab.settings["visnir"]["serial_numbers"] = ["USB4E00001"]
    with pytest.raises(InputError, match=r"needs 400–2400 nm, and Ocean USB4000.*lacks"):
        lab.start()


def test_a_position_outside_the_librarys_fields_revises_the_result(tmp_path):
    (model := tmp_path / "placed.onnx").write_bytes(placed_model_bytes())
    with Lab(tmp_path, model=model).start() as lab:
        assert "new_field" in lab.measure("a").flags
        assert "Its fields are 1 (" in lab.do("job", name="default", library_field="North", expect="refused").message
        assert "1 results are revised" in soilfuse("job", "default", "--library-field", 2, "--state", lab.state).stdout
        assert stored_results(lab.state)[-1]["quality"] == "ok"
        lab.do("model", content=b64encode(synthetic_model_bytes()).decode())
        for place, is_new in (((52.0, 4.0), True), ((51.001, 4.05), False)):
            lab.do("positions", places={"a": place})
            result = stored_results(lab.state)[-1]
            assert ("new_field" in result["flags"], result["values"]["by field"] is None) == (is_new, is_new)
        soilfuse("prune", "--state", lab.state, "--job", "default", "--yes")
        lab.do("positions", places={"a": (52.0, 4.0)})
        assert stored_results(lab.state)[-1]["quality"] == "rejected"


def test_unvoid_brings_a_measurement_back_unless_its_id_is_taken(tmp_path, model_path):
    with Lab(tmp_path, model=model_path).start() as lab:
        first = lab.measure("a")
        lab.measure("a", SOILS[2], answers={"used_id": "replace", "position": "cancel"}, expect="failed")
        lab.do("void", sample="a")
        lab.measure("a", SOILS[1])
        lab.do("unvoid", sample="a", expect="refused")
        lab.do("relabel", sample="a", to="b")
        back = lab.do("unvoid", sample="a").data
    assert (back.id, back.revision, back.quality, back.values) == (first.id, 3, "ok", first.values)
