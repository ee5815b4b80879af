"""A SciAps X-550. At worst case, its beam stays on when the connection drops."""

import json
import socket
import threading
import time
from http.client import parse_headers
from typing import Any

from soilfuse_drivers.emulators.bench import Bench
from soilfuse_drivers.emulators.wire import HOST, Faults, LoopbackServer
from soilfuse_drivers.emulators.xray_source import Counter, Tube
from soilfuse_drivers.scans import Beam
from soilfuse_drivers.xrf.sciaps import SciApsSettings

_SUCCESS = {"status": "CODE_SUCCESS", "abortedByUser": "false", "errorCode": 0}
_FACTORY_BEAM = {
    "voltage": 40,
    "current": 20,
    "filterPosition": 2,
    "beamTimeMs": 30000,
    "enabled": True,
    "setCountRate": 90000,
    "maxCountRate": 0,
}


class SciApsEmulator:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.faults, self.tube = bench, Faults(), Tube()
        self.requests: list[str] = []
        self.always_sets_current = False  # at worst case, even with no setCountRate
        self._abort = threading.Event()
        self._firing = threading.Lock()
        self._server = LoopbackServer(self._serve)

    @property
    def settings(self) -> SciApsSettings:
        return SciApsSettings(
            host=HOST, port=self._server.port, filters={text: i for i, text in enumerate(self.bench.filters)}
        )

    def close(self) -> None:
        self._abort.set()
        self._server.close()

    def pull_trigger(self, beam: Beam) -> None:
        settings = _FACTORY_BEAM | {"voltage": beam.voltage_kv, "beamTimeMs": beam.duration_s * 1000}
        threading.Thread(target=self._acquire, args=(settings,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        self.faults.check_plugged()
        with connection.makefile("rb") as stream:
            method, _, rest = stream.readline().decode().partition(" ")
            body = stream.read(int(parse_headers(stream).get("Content-Length", 0)))
        request = f"{method} {rest.partition(' ')[0].removeprefix('/api/v2')}"
        self.requests.append(request)
        time.sleep(self.faults.delays_s()[0])  # each request has its own connection, so another can overtake it
        reply = self._handle(request, body)
        content = json.dumps(reply).encode()
        head = f"HTTP/1.1 {'200 OK' if reply else '404 Not Found'}\r\nContent-Length: {len(content)}\r\n\r\n"
        for delay_s in self.faults.delays_s():
            time.sleep(delay_s)
            connection.sendall(self.faults.reply(head.encode() + content))
        connection.recv(1)  # held open, so that silence is not taken for a hang-up

    def _handle(self, request: str, body: bytes) -> dict[str, Any] | None:
        match request:
            case "GET /id":
                return {"family": "XRF", "id": "X550-00001", "model": "X-550 emulator", "apps": ["Mining", "Soil"]}
            case "GET /status":
                return {"isECalNeeded": self.tube.maintenance_due, "detectorTemp": self.tube.detector_c}
            case "GET /acquisitionParams/factory?mode=Soil":
                return {"testType": 0, "beams": [_FACTORY_BEAM | {"name": f"Beam {n}"} for n in (1, 2, 3)]}
            case "POST /abort":
                self._abort.set()
                with self._firing:
                    return _SUCCESS
            case "POST /energyCal":
                outcome = self._acquire(_FACTORY_BEAM | {"beamTimeMs": 5000})
                self.tube.maintenance_due &= "spectra" not in outcome
                return _SUCCESS if "spectra" in outcome else outcome
            case "POST /acquire/final?mode=Soil":
                outcomes = [self._acquire(beam) for beam in json.loads(body)["beams"] if beam["enabled"]]
                return outcomes[-1] | {"spectra": [each for outcome in outcomes for each in outcome.get("spectra", [])]}
        return None

    def _acquire(self, settings: dict[str, Any]) -> dict[str, Any]:
        position = settings["filterPosition"]
        filter_text = "".join(self.bench.filters[position : position + 1])
        current_ua = settings["current"]
        if settings.get("setCountRate") or self.always_sets_current:
            current_ua *= 1.4  # as if to reach that rate
        beam = Beam(settings["voltage"], current_ua, settings["beamTimeMs"] / 1000, filter_text)
        counter = Counter(self.bench, self.tube)
        with self._firing:
            self._abort.clear()
            if not self.tube.interlock_open:
                self.tube.fire(beam)
            try:
                while counter.real_s < beam.duration_s:
                    self.bench.clock.sleep(1.0)
                    if self.tube.interlock_open or self._abort.is_set():
                        return {
                            "status": 106 if self.tube.interlock_open else 1,
                            "abortedByUser": self._abort.is_set(),
                            "errorCode": 0,
                        }
                    self.faults.tick()
                    counter.count(1.0)
            finally:
                self.tube.beam = None
        spectrum = {
            "data": counter.counts.astype(float).tolist(),
            "numBins": len(counter.counts),
            "energyOffset": counter.offset_kev * 1000,
            "energySlope": counter.gain_kev * 1000,
            "liveTime": counter.live_s,
            "realTime": counter.real_s,
            "liveTimeMultiplier": 1.0,
            "keV": beam.voltage_kv,
            "uA": beam.current_ua,
            "filterPos": position,
            "detectorTemp": self.tube.detector_c,
        }
        return {"status": 0, "abortedByUser": False, "errorCode": 0, "spectra": [spectrum]}
