"""A fault campaign: a real daemon, measuring and surveying, while everything around it fails at random."""

import json
import os
import random
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import closing, suppress

from soilfuse_daemon.interfaces.control.client import NotRunningError
from soilfuse_drivers.clock import Clock
from support.broker import Subscriber
from support.processes import background, wait_for
from support.station import SOILS, Lab, stored_results

# The daemon as `soilfuse run` starts it, with a time of day that a file can move.
DAEMON = """
import sys, datetime, pathlib
from soilfuse_drivers.clock import Clock
true_now, offset = Clock.now, pathlib.Path(sys.argv.pop(1))
Clock.now = lambda self: true_now(self) + datetime.timedelta(days=int(offset.read_text() or 0))
from soilfuse_daemon.cli import main
main()
"""


class _HurriedClock(Clock):
    def sleep(self, seconds):
        time.sleep(seconds / 50)


def run_campaign(folder, model_bytes, broker, kills, seed=0):
    """With the right to mount one, the store lies on a small disk that is filled too."""
    (disk := folder / "disk").mkdir()
    is_mounted = not subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={100 + 2 * kills}m", "tmpfs", disk], capture_output=True
    ).returncode
    (folder / "model.onnx").write_bytes(model_bytes)
    procedure = {
        "positions": 2,
        "dishes": 1,
        "frames": 3,
        "beams": [{"kv": kv, "ua": 30, "seconds": 4} for kv in (15, 45)],
    }
    sections = {
        "procedure": procedure,
        "survey": {"average_s": 0.05},
        "mqtt": {"host": "127.0.0.1", "port": broker.port},
    }
    try:
        with (
            Lab(
                disk, visnir="asd", model=folder / "model.onnx", clock=_HurriedClock(), timeout_s=0.5, **sections
            ) as lab,
            Subscriber(broker.port) as subscriber,
        ):
            return _Campaign(lab, folder, broker, subscriber, is_mounted, random.Random(seed)).run(kills)
    finally:
        if is_mounted:
            subprocess.run(["umount", disk], check=True)


class _Campaign:
    def __init__(self, lab, folder, broker, subscriber, can_fill, rng):
        self.lab, self.folder, self.broker, self.subscriber, self.rng = lab, folder, broker, subscriber, rng
        self.faults = [
            self.kill_broker,
            self.freeze_broker,
            self.deny_topic,
            self.limit_size,
            self.unplug,
            self.jump_clock,
        ]
        self.faults += [self.fill_disk] * can_fill
        self.confirmed, self.done, self.counts = set(), threading.Event(), Counter()
        (folder / "offset").write_text("0")
        self.command = [sys.executable, "-c", DAEMON, folder / "offset", "run", "--config", lab.write_config()]
        lab.soil = SOILS[0].specimen()

    def run(self, kills):
        operator = threading.Thread(target=self.operate, daemon=True)
        operator.start()
        for number in range(kills):
            with background(self.command, self.folder / "log") as daemon:
                # One kill in six lands during start-up.
                wait_for(lambda number=number: number % 6 == 5 or self.lab.status(), 60)
                if number % 3 == 1:  # or on a slow computer, every measurement would be cut short
                    self.let_one_finish()
                for fault in (self.faults[number % len(self.faults)], self.rng.choice(self.faults)):
                    self.counts[fault.__name__] += 1
                    time.sleep(self.rng.uniform(0, 0.6))
                    undo = fault()
                    time.sleep(self.rng.uniform(0, 0.5))
                    if fault is not self.faults[number % len(self.faults)] or self.rng.random() < 0.3:
                        daemon.kill()
                    undo()
                assert daemon.poll() in (None, -signal.SIGKILL), (self.folder / "log").read_text()[-3000:]
                daemon.kill()
        self.done.set()
        operator.join(30)
        with background(self.command, self.folder / "log"):
            wait_for(self.lab.status, 60)
            self.lab.ask("survey", running=False)
            assert self.subscriber.subscribed.wait(10)
            wait_for(lambda: self.lab.status()["backlog"] == 0, 120)
            time.sleep(0.5)
            lost = self.missing()
            if lost:
                self.lab.ask("replay", seq=min(lost))
                with suppress(AssertionError):
                    wait_for(lambda: not self.missing(), 120)
        return {"kills": kills, **self.counts, "lost_by_the_broker_and_replayed": len(lost), **self.audit()}

    def let_one_finish(self):
        before = len(self.confirmed)
        wait_for(lambda: len(self.confirmed) > before, 60)

    def missing(self):
        return {result["seq"] for result in stored_results(self.lab.state)} - {
            result["seq"] for result in self.subscriber.messages["result"]
        }

    def audit(self):
        stored, arrived = stored_results(self.lab.state), self.subscriber.messages["result"]
        with closing(sqlite3.connect(self.lab.state / "store.sqlite")) as database:
            integrity = database.execute("PRAGMA integrity_check").fetchall()
            measured = {each for (each,) in database.execute("SELECT id FROM measurements")}
        checks = {
            "the database is damaged": integrity != [("ok",)],
            "seq has a gap": [result["seq"] for result in stored] != list(range(1, len(stored) + 1)),
            "a message never arrived, or changed": {json.dumps(each) for each in stored}
            != {json.dumps(each) for each in arrived},
            "a stored measurement has no result": measured != {result["id"] for result in arrived},
            "a confirmed measurement is not stored": not self.confirmed <= measured,
            "the beam is on": self.lab.xrf.tube.beam is not None,
            "the daemon logged a traceback": "Traceback" in (self.folder / "log").read_text(),
        }
        return {
            "measurements": len(measured),
            "messages": len(stored),
            "problems": [name for name, failed in checks.items() if failed],
        }

    def operate(self):
        for number in range(10**9):
            if self.done.wait(0.05):
                return
            with suppress(NotRunningError, OSError):
                if result := self.lab.ask("measure", sample=str(number))["data"]:
                    self.confirmed.add(result["id"])
                is_to_survey = len(self.confirmed) % 3 == 1
                self.lab.ask("survey", running=is_to_survey)
                self.lab.bench.under_probe = self.lab.soil
                time.sleep(0.4 * is_to_survey)

    def kill_broker(self):
        self.broker.kill()
        return self.broker.start

    def freeze_broker(self):
        os.kill(self.broker.process.pid, signal.SIGSTOP)
        return lambda: os.kill(self.broker.process.pid, signal.SIGCONT)

    def deny_topic(self):
        self.broker.restart(self.broker.acl("topic deny soilfuse/test/result\ntopic readwrite #"))
        return lambda: self.broker.restart("")

    def limit_size(self):
        self.broker.restart("max_packet_size 500")
        return lambda: self.broker.restart("")

    def unplug(self):
        faults = self.rng.choice([self.lab.xrf, self.lab.visnir]).faults
        faults.inject(self.rng.choice(["unplug", "silence", "short", "corrupt"]))
        return faults.clear

    def jump_clock(self):
        (self.folder / "offset").write_text(str(self.rng.randint(-400, 400)))
        return lambda: None

    def fill_disk(self):
        filler = self.lab.folder / "filler"
        with suppress(OSError), filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(1 << 20))
        return filler.unlink
