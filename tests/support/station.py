"""A station on emulators, in this process or in its own."""

import json
import sqlite3
from contextlib import ExitStack, closing, contextmanager

import msgspec

from soilfuse_daemon.app import running
from soilfuse_daemon.core.config import parse_config
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.interfaces.control.client import NotRunningError, Request
from soilfuse_drivers.emulators.bench import NOTHING, WHITE_DISC, Bench, Specimen
from soilfuse_drivers.emulators.catalogue import VISNIR_EMULATORS, XRF_EMULATORS
from soilfuse_drivers.emulators.clocks import SteppedClock
from soilfuse_drivers.emulators.synthetic import blank, random_soils
from support.processes import COMMAND, background, wait_for

SOILS = random_soils(40, seed=7)
QUICK = {
    "positions": 2,
    "dishes": 2,
    "frames": 10,
    "beams": [{"kv": 15, "ua": 30, "seconds": 20}, {"kv": 45, "ua": 30, "seconds": 20}],
}
BRIEF = QUICK | {"positions": 1, "dishes": 1}


def stored_results(state):
    with closing(sqlite3.connect(state / "store.sqlite")) as database:
        return [json.loads(payload) for (payload,) in database.execute("SELECT payload FROM messages ORDER BY id")]


class Lab(ExitStack):
    """Emulators, their configuration, and an operator who does as the prompts say."""

    def __init__(self, folder, xrf="bruker", visnir="ocean", model=None, clock=None, timeout_s=None, **sections):
        super().__init__()
        self.folder, self.state, self.clock = folder, folder / "state", clock or SteppedClock(0.0001)
        self.bench = Bench(self.clock, range_nm=(400, 2400))
        self.xrf = self.enter_context(closing(XRF_EMULATORS[xrf](self.bench))) if isinstance(xrf, str) else None
        self.visnir = (
            self.enter_context(closing(VISNIR_EMULATORS[visnir](self.bench))) if isinstance(visnir, str) else None
        )
        self.settings = {"station": "test", "state": str(self.state), "procedure": QUICK, "web": {"enabled": False}}
        for name, emulator, given in (("xrf", self.xrf, xrf), ("visnir", self.visnir, visnir)):
            if own := emulator.settings if emulator else given:
                own = {key: value for key, value in msgspec.to_builtins(own).items() if value is not None}
                self.settings[name] = own | ({"timeout_s": timeout_s} if timeout_s and "timeout_s" in own else {})
        if model:
            self.state.mkdir(exist_ok=True)
            (self.state / "station.onnx").write_bytes(model.read_bytes())
        self.settings |= sections
        self.soil, self.white, self.blank = SOILS[0].specimen(), WHITE_DISC, blank()
        self.prompts, self.remarks, self.station = [], [], None
        self._running = self.enter_context(ExitStack())

    def start(self):
        self._running.close()
        self.station = self._running.enter_context(
            running(parse_config(self.settings, self.folder / "station.toml"), self.clock)
        )
        return self

    def stop(self):
        self._running.close()

    def obey(self, prompt):
        self.prompts.append(prompt)
        if prompt["kind"] != "retry":
            self.bench.under_probe = self.white if prompt["kind"] in ("white", "dark", "light") else self.soil
            self.bench.on_window = self.blank if prompt["kind"] == "blank" else self.soil
        self.bench.probe_covered = prompt["kind"] == "dark"
        return "skip" if prompt["kind"] == "retry" else prompt["choices"][0]

    def do(self, command, /, answers=None, expect="ok", **arguments):
        """`answers` gives, for a kind of prompt, its choice or a function that may return one."""

        def listen(dialogue, remark):
            if remark:
                self.remarks.append(remark)
            if (prompt := dialogue.prompt) and not remark:
                usual, own = self.obey(msgspec.to_builtins(prompt)), (answers or {}).get(prompt.kind)
                dialogue.answer(prompt.id, (own() if callable(own) else own) or usual)

        response = self.station.commands.execute(command, arguments, Dialogue(listen))
        self.bench.under_probe = NOTHING
        assert expect in (None, response.status), response.message
        return response

    def measure(self, sample, soil=None, **options):
        self.soil = soil.specimen() if soil else self.soil
        return self.do("measure", sample=sample, **options).data

    def measure_nothing(self, sample, choice):
        """With no soil under either sensor, so that every scan fails."""
        soil, self.soil = self.soil, NOTHING
        response = self.do("measure", sample=sample, answers={"used_id": choice, "check_due": "skip"}, expect=None)
        self.soil = soil
        return response

    def fail_a_blank(self):
        clean = self.blank
        self.blank = Specimen(clean.reflectance, lambda beam, kev: clean.rates(beam, kev) + SOILS[0].rates(beam, kev))
        assert "blank_failed" in self.do("blank").data.flags
        self.blank = clean

    def prompt(self):
        """The one that stands, in this process or in the daemon's."""
        return (msgspec.to_builtins(self.station.status.state()) if self.station else self.status())["prompt"]

    def waiting_for(self):
        return [notice.code for notice in self.station.status.state().waiting_for]

    def warnings(self):
        return {notice.code: notice.text for notice in self.station.status.state().warnings}

    def count(self, table):
        return self.query(f"SELECT count(*) FROM {table}")

    def query(self, sql):
        """One value, read from the file and not through the store's own code."""
        with closing(sqlite3.connect(self.state / "store.sqlite")) as database:
            return database.execute(sql).fetchone()[0]

    def scans(self, number, mode="station"):
        """A measurement's stored scans, as the mode's model checks them."""
        station = self.station
        return station.resolver.checker.stored(station.store.scans.of(number), station.models[mode])

    def newest(self):
        """Each measurement's newest published revision, in the order first published."""
        return list({result["id"]: result for result in stored_results(self.state)}.values())

    def write_config(self):
        path = self.folder / "station.toml"
        path.write_bytes(msgspec.toml.encode(self.settings))
        return path

    @contextmanager
    def daemon(self, *options, **process):
        """`soilfuse run`, in a process of its own."""
        with background(
            [*COMMAND, "run", "--config", self.write_config(), *options], self.folder / "log", **process
        ) as daemon:
            wait_for(lambda: daemon.poll() is not None or self.status(), 60)
            assert daemon.poll() is None, (self.folder / "log").read_text()
            yield daemon

    def status(self):
        try:
            return self.ask("status")["data"]["state"]
        except NotRunningError:
            return None

    def ask(self, command, /, **arguments):
        """A command to the daemon's process."""
        with Request(self.state, command, arguments) as request:
            for event in request:
                if prompt := event.get("prompt"):
                    request.answer(prompt["id"], self.obey(prompt))
        return event["response"]
