"""A real daemon surveys at a set rate into Mosquitto, while its memory, threads and handles are watched.

python -m benchmarks.soak rate     100 results a second for ten minutes
python -m benchmarks.soak million  1,000,000 results, as fast as they come (about 10 GB of disk)
"""

import json
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import msgspec
import psutil

from benchmarks import row
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.emulators.field import Vehicle
from soilfuse_drivers.emulators.gnss import GnssEmulator
from support.broker import Mosquitto, Subscriber
from support.processes import wait_for
from support.station import SOILS, Lab
from support.synthetic import synthetic_model_bytes


class FrameClock(Clock):
    """Ends exposures on a fixed beat, as a free-running detector does. A beat that nobody read is a dropped frame."""

    def __init__(self, period_s):
        self.period_s, self.beat, self.frames, self.dropped = period_s, None, 0, 0

    def sleep(self, seconds):
        self.frames += 1
        if self.period_s:
            # The instrument holds a quarter of a second of frames.
            now = time.monotonic() / self.period_s
            late = 0 if self.beat is None else max(int(now - self.beat - 0.25 / self.period_s), 0)
            self.beat, self.dropped = (self.beat or now) + late + 1, self.dropped + late
            time.sleep(max(self.beat - now, 0) * self.period_s)


def main(period_s, count):
    with (
        tempfile.TemporaryDirectory() as name,
        Mosquitto(Path(name) / "broker") as broker,
        closing(GnssEmulator(Clock(), Vehicle())) as gnss,
    ):
        (model := Path(name) / "m.onnx").write_bytes(synthetic_model_bytes(None))
        clock = FrameClock(0)
        sections = {"survey": {"average_s": 1e-6}, "white": {"every_minutes": 600}, "web": {"port": 0}}
        if period_s:  # each result waits for the next fix, which would hold an unpaced run to 400 a second
            sections["gnss"] = {key: value for key, value in msgspec.to_builtins(gnss.settings).items() if value}
        with (
            Lab(
                Path(name), None, "asd", model, clock, mqtt={"host": "127.0.0.1", "port": broker.port}, **sections
            ) as lab,
            Subscriber(broker.port, keep=lambda payload: json.loads(payload).get("seq")) as subscriber,
            lab.daemon() as daemon,
        ):
            lab.bench.lamp_drift_an_hour = 0
            lab.ask("reference")
            lab.bench.under_probe = SOILS[3].specimen()
            clock.period_s, clock.frames = period_s, 0
            lab.ask("survey", running=True)
            process, start, arrived = psutil.Process(daemon.pid), time.monotonic(), subscriber.messages["result"]
            row("results", "seconds", "MB", "threads", "handles")
            for tenth in range(1, 11):
                while len(arrived) < count * tenth // 10:
                    time.sleep(0.2)
                    assert daemon.poll() is None
                row(
                    len(arrived),
                    time.monotonic() - start,
                    process.memory_info().rss / 2**20,
                    process.num_threads(),
                    process.num_fds(),
                )
            dropped = clock.dropped
            lab.ask("survey", running=False)
            wait_for(lambda: len(arrived) >= lab.status()["seq"], 120)
            frames = lab.query("SELECT sum(checks ->> 'frames') FROM scans")
            size = lab.query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
            print(
                f"{clock.frames} frames exposed, {dropped} dropped, {frames} stored; "
                f"{size / len(arrived):.0f} bytes a result"
            )
            print("seq arrived whole and in order:", arrived == list(range(1, len(arrived) + 1)))


if __name__ == "__main__":
    main(*{"rate": (0.01, 60_000), "million": (0, 1_000_000)}[sys.argv[1]])
