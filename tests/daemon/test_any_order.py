"""A station driven by every command, in any order. After each step, what is published follows from the facts."""

import csv
import os
import random
from base64 import b64encode
from contextlib import suppress

import pytest

from soilfuse_daemon.commands.arguments import COMMANDS
from soilfuse_daemon.fields.export import export_results
from soilfuse_daemon.prediction.reprediction import Reprediction
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError
from support.facts import afresh, published
from support.station import BRIEF, SOILS, Lab, stored_results
from support.survey import DrivingClock, drive
from support.synthetic import placed_model_bytes, synthetic_model_bytes

STEPS = 45
SEEDS = int(os.environ.get("SOILFUSE_SEEDS", "3"))
JOBS, IDS = ["north", "south"], ["a", "b", "c", "B1"]


class Operator:
    """Each `do_` method is one step. A command may be refused, and must never break."""

    def __init__(self, lab, seed):
        self.lab, self.rng, self.commands = lab, random.Random(seed), set()
        self.models = [placed_model_bytes(), synthetic_model_bytes("iv")]

    def steps(self):
        """All of them once, and then some at random."""
        names = [name for name in dir(self) if name.startswith("do_")]
        names += self.rng.choices([*names, *["do_measure"] * 6], k=STEPS - len(names))
        self.rng.shuffle(names)
        return ["do_job", "do_measure", *names]

    def send(self, command, /, **arguments):
        self.commands.add(command)
        response = self.lab.do(command, expect=None, **arguments)
        assert "log has the details" not in response.message

    def pick(self, choices):
        return self.rng.choice(choices)

    def points(self):
        job = self.lab.station.store.settings.job
        own = [each["sample"] for each in self.lab.newest() if each["mode"] == "moving" and each["job"] == job]
        return {"sample": self.pick(own or IDS), "through": self.pick(own or IDS)}

    def do_measure(self):
        answers = {"used_id": self.pick(["replace", "replicate"]), "check_due": self.pick(["go", "skip"])}
        answers["position"] = self.pick([None, None, None, "cancel"])
        self.lab.soil = self.pick(SOILS).specimen()
        self.send("measure", sample=self.pick(IDS), in_place=self.pick([True, False]), answers=answers)

    def do_measure_nothing(self):
        self.lab.measure_nothing(self.pick(IDS), self.pick(["replace", "replicate"]))

    def do_blank(self):
        self.send("blank")

    def do_failing_blank(self):
        self.lab.fail_a_blank()

    def do_check(self):
        self.lab.soil = self.pick([SOILS[0], max(SOILS, key=lambda soil: soil.traits[0])]).specimen()
        self.send("check")

    def do_white(self):
        self.send("reference")

    def do_survey(self):
        lab = self.lab
        lab.bench.ground, lab.clock.has_fix = lab.clock.ground, self.pick([True, True, False])
        self.send("survey", running=True)
        lab.clock.advance(self.pick([0, 0, 2000]))  # the white falls due
        drive(lab, 4)
        self.send("bag", sample=self.pick(IDS))
        self.send("survey", running=False)
        lab.bench.ground = None

    def do_job(self):
        self.send("job", name=self.pick([*JOBS, JOBS[0]]), library_field=self.pick([None, "", "2"]))

    def do_void(self):
        self.send("void", sample=self.pick(IDS), replicate=self.pick([None, None, 1, 2]))

    def do_unvoid(self):
        self.send("unvoid", sample=self.pick(IDS), replicate=self.pick([None, None, 1, 2]))

    def do_void_a_run(self):
        self.send(self.pick(["void", "void", "unvoid"]), **self.points())

    def do_move(self):
        self.send("move", to_job=self.pick(JOBS), **self.points())

    def do_relabel(self):
        self.send("relabel", sample=self.pick(IDS), to=self.pick(IDS), to_job=self.pick([None, *JOBS]))

    def do_positions(self):
        place = self.pick([(52.0, 4.0), (51.001, 4.05)])
        self.send("positions", places={self.pick(IDS): place}, replace_fixes=self.pick([True, False]))

    def do_install_a_model(self):
        self.send("model", content=b64encode(self.pick(self.models)).decode())

    def do_what_adds_no_fact(self):
        for command in ("status", "stop", "xrays-off", "replay"):
            self.send(command)
        self.send("answer", prompt="gone", choice="go")
        self.send("finish", sample=self.pick(IDS))

    def do_prune(self):
        with Store(self.lab.state) as store:
            store.scans.prune(store.measurements.finished(Selection(self.pick(JOBS))))

    def do_restart(self):
        self.lab.clock.track = self.lab.start().station.instruments.track

    def do_repredict_with_no_station(self):
        self.lab.stop()
        with Store(self.lab.state) as store, suppress(InputError):
            Reprediction(store, self.pick(self.models), "other", Selection(self.pick([None, *JOBS]))).apply()
        assert published(self.lab.state) == afresh(self.lab.state)
        self.do_restart()


def exported(lab):
    path = lab.folder / "export.csv"
    with Store(lab.state) as store:
        export_results(store, Selection(), path)
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["id"]: (row["sample"], row["quality"], float(row["Clay"] or 0)) for row in csv.DictReader(file)}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_newest_revisions_follow_from_the_facts_and_match_the_export(tmp_path, seed):
    (model := tmp_path / "model.onnx").write_bytes(placed_model_bytes())
    checks = {"blank_every": 5, "soil": {"Clay": [SOILS[0].attributes()[0].item(), 40]}}
    with Lab(tmp_path, visnir="asd", model=model, clock=DrivingClock(), procedure=BRIEF, checks=checks) as lab:
        operator = Operator(lab, seed)
        operator.do_restart()
        for step in (steps := operator.steps()):
            getattr(operator, step)()
            results = published(lab.state)
            assert results == afresh(lab.state), (step, steps)
            soil = [each for each in results.values() if each["kind"] == "soil" and "voided" not in each["flags"]]
            labels = [(each["job"], each["sample"], each["mode"]) for each in soil]
            assert len(set(labels)) == len(labels), step
            if soil:
                assert exported(lab) == {r["id"]: (r["sample"], r["quality"], r["values"]["Clay"] or 0) for r in soil}
    assert operator.commands == COMMANDS.keys()
    assert [each["seq"] for each in stored_results(lab.state)] == list(range(1, len(stored_results(lab.state)) + 1))
