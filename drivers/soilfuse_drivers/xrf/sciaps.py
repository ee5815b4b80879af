"""SciAps X-series handhelds, over HTTP and JSON under /api/v2.

An acquisition is one request that blocks until it ends, so its spectrum cannot be watched as it grows.
HTTP 200 does not mean success: the body's status and errorCode do.
"""

import http.client
import json
import socket
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from threading import Event
from typing import Any
from urllib.parse import urlencode

import numpy as np

from soilfuse_drivers.clock import Clock
from soilfuse_drivers.errors import InputError, InstrumentError, ScanRefusedError
from soilfuse_drivers.instruments import Enough, Settings, raise_if_stopped
from soilfuse_drivers.scans import Beam, XrfScan
from soilfuse_drivers.transport import trace

_LARGEST_REPLY_BYTES = 8_000_000
_ENERGY_CALIBRATION_S = 120.0
_ABORT_AGAIN_S = 0.2
_CAUSES = {
    1: "it was stopped on the instrument",
    102: "the detector's temperature is out of range",
    103: "the tube has no power",
    104: "the tube is too hot",
    105: "the count rate is too low; check that the sample is on the window",
    106: "the test stand's interlock is open",
    107: "the shutter did not open",
    108: "the tube current was not set",
    109: "the filter wheel timed out",
    210: "it does not accept this beam",
    401: "it is busy with another request",
    402: "its RemoteService is off",
}


class SciApsSettings(Settings, frozen=True, tag="sciaps"):
    host: str
    filters: dict[str, int]  # each beam's filter text, and its position on the wheel
    port: int = 8080
    mode: str = "Soil"
    timeout_s: float = 10.0

    def connect(self, clock: Clock) -> SciAps:
        return SciAps(self)


def decode_spectrum(spectrum: dict[str, Any], beam: Beam, position: int, instrument: str) -> XrfScan:
    """The vendor states no units. Times are told by the requested duration, and energies by their size."""
    try:
        reported = {name: float(spectrum[name]) for name in ("liveTime", "realTime")}
        multiplier = reported["liveTimeMultiplier"] = float(spectrum.get("liveTimeMultiplier") or 1)
        slope, offset, kv, ua = (float(spectrum[name]) for name in ("energySlope", "energyOffset", "keV", "uA"))
        counts = np.array(spectrum["data"], np.float64)
        detector_c = float(spectrum["detectorTemp"]) if "detectorTemp" in spectrum else None
        whole = counts.ndim == 1 and len(counts) == spectrum.get("numBins", len(counts)) >= 256
        if not (whole and slope > 0 and np.isfinite([counts.sum(), slope, offset, kv, ua, *reported.values()]).all()):
            raise ValueError("its values make no sense")
    except (KeyError, TypeError, ValueError) as error:
        raise InstrumentError(f"{instrument} sent a damaged spectrum ({error}).") from error
    seconds = 0.001 if reported["realTime"] > 30 * beam.duration_s else 1.0
    kev = 0.001 if slope > 1 else 1.0
    filter_text = (
        beam.filter if spectrum.get("filterPos", position) == position else f"position {spectrum['filterPos']}"
    )
    live, real = (reported[name] * seconds / multiplier for name in ("liveTime", "realTime"))
    return XrfScan(
        counts,
        offset * kev,
        slope * kev,
        live,
        real,
        kv,
        ua,
        filter_text,
        detector_c,
        instrument,
        tuple(reported.items()),
    )


class SciAps:
    def __init__(self, settings: SciApsSettings) -> None:
        self._settings = settings
        self.name = f"The SciAps XRF at {settings.host}:{settings.port}"
        self._mode = urlencode({"mode": settings.mode})
        self._known_off = False
        identity = self._call("GET", "/id")
        if identity.get("family") != "XRF" or settings.mode not in identity.get("apps", ()):
            raise InputError(
                f'{self.name} is not an XRF with the mode "{settings.mode}". It has {identity.get("apps")}.'
            )
        self.name = f"SciAps {identity.get('model', '')} {identity.get('id', '')}".strip()
        self._pending: Future[dict[str, Any]] | None = None
        self._blocked: http.client.HTTPConnection | None = None
        self.poll()
        self._worker = ThreadPoolExecutor(1, "sciaps")

    def poll(self) -> None:
        self._needs_calibration = str(self._call("GET", "/status").get("isECalNeeded")).lower() == "true"

    def close(self) -> None:
        if self._blocked and self._blocked.sock:
            with suppress(OSError):
                self._blocked.sock.shutdown(socket.SHUT_RDWR)
        self._worker.shutdown(wait=False)

    def check(self, beam: Beam) -> None:
        if beam.filter not in self._settings.filters:
            raise InputError(
                f'The filters of {self.name} (`station.toml`) give no position for "{beam.filter}". Add it.'
            )

    def expose(self, beam: Beam, enough: Enough, stop: Event) -> XrfScan:
        self.check(beam)
        position = self._settings.filters[beam.filter]
        stored = self._call("GET", f"/acquisitionParams/factory?{self._mode}")
        own = {
            "voltage": beam.voltage_kv,
            "current": beam.current_ua,
            "filterPosition": position,
            "beamTimeMs": beam.duration_s * 1000,
            "setCountRate": 0,  # with a rate to aim for, the analyser may choose the current itself
        }
        try:
            first, *others = stored["beams"]
            beams = [first | own | {"enabled": True}, *(other | {"enabled": False} for other in others)]
        except (KeyError, TypeError, ValueError) as error:
            raise InstrumentError(f"{self.name} sent no beam settings for its mode.") from error
        # Posted and not stored, so that the analyser's own settings stay as they are.
        spectra = self._fire(f"/acquire/final?{self._mode}", stored | {"beams": beams}, beam.duration_s, stop).get(
            "spectra"
        )
        if not (isinstance(spectra, list) and len(spectra) == 1 and isinstance(spectra[0], dict)):
            raise InstrumentError(f"{self.name} did not send the one spectrum that was asked for.")
        return decode_spectrum(spectra[0], beam, position, self.name)

    def ensure_off(self, in_any_case: bool = False) -> None:
        if self._known_off and not in_any_case:
            return
        give_up_s = time.monotonic() + self._settings.timeout_s
        self._abort()
        # An abort can reach the analyser before the request that it is meant to end.
        while self._pending and not wait([self._pending], _ABORT_AGAIN_S).done:
            if time.monotonic() > give_up_s:
                raise InstrumentError(f"{self.name} goes on scanning after being told to stop.")
            self._abort()
        if self._pending and self._pending.exception():
            self._abort()  # the request's link broke, which says nothing of its beam
        self._known_off = True

    def reports_beam(self) -> bool:
        return False  # its status does not say

    def maintenance_due(self) -> str | None:
        return "energy calibration" if self._needs_calibration else None

    def maintain(self, stop: Event) -> None:
        self._fire("/energyCal", None, _ENERGY_CALIBRATION_S, stop)
        self.poll()

    def _abort(self) -> None:
        if outcome_code(self._call("POST", "/abort")) not in (0, 1):
            raise InstrumentError(f"{self.name} refused to abort.")

    def _fire(self, path: str, body: object, duration_s: float, stop: Event) -> dict[str, Any]:
        raise_if_stopped(stop)
        allowed_s = duration_s + 2 * self._settings.timeout_s
        self._known_off = False
        # Sent from this thread, so that an abort cannot overtake a request that is still waiting to connect.
        self._blocked = self._send("POST", path, body, allowed_s)
        self._pending = self._worker.submit(self._reply, self._blocked)
        deadline = time.monotonic() + allowed_s
        while not wait([self._pending], 0.05).done:
            raise_if_stopped(stop)
            if time.monotonic() > deadline:
                raise InstrumentError(f"{self.name} ran past its time.")
        outcome = self._pending.result()
        if not outcome.keys() & {"status", "errorCode"}:
            raise InstrumentError(f"{self.name} did not say how its scan ended.")
        code = outcome_code(outcome)
        self._known_off = code in (0, 1)
        if code:
            raise ScanRefusedError(
                f"{self.name} gave up the scan: {_CAUSES.get(code, 'see its own screen')} (code {code})."
            )
        return outcome

    def _call(self, method: str, path: str) -> dict[str, Any]:
        return self._reply(self._send(method, path, None, self._settings.timeout_s))

    def _send(self, method: str, path: str, body: object, reply_s: float) -> http.client.HTTPConnection:
        content = b"" if body is None else json.dumps(body).encode()
        trace.record("The SciAps XRF", "out", f"{method} {path}\n".encode() + content)
        connection = http.client.HTTPConnection(self._settings.host, self._settings.port, self._settings.timeout_s)
        try:
            connection.request(method, f"/api/v2{path}", content or None, {"Content-Type": "application/json"})
            connection.sock.settimeout(reply_s)
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise InstrumentError(
                f"{self.name} is not reachable ({error}). Keep its RemoteService screen in front."
            ) from error
        return connection

    def _reply(self, connection: http.client.HTTPConnection) -> dict[str, Any]:
        try:
            with connection.getresponse() as response:
                content = response.read(_LARGEST_REPLY_BYTES)
            trace.record("The SciAps XRF", "in", content)
            reply = json.loads(content or b"{}") if response.status == http.client.OK else None
        except (OSError, http.client.HTTPException, ValueError, RecursionError) as error:
            raise InstrumentError(
                f"{self.name} sent no whole reply ({error}). Keep its RemoteService screen in front."
            ) from error
        finally:
            connection.close()
        if not isinstance(reply, dict):
            raise InstrumentError(f"{self.name} answered with HTTP status {response.status} and no result.")
        return reply


def outcome_code(outcome: dict[str, Any]) -> int:
    """0 for success. The vendor's examples give status as a name and its code gives a number; both occur."""
    if str(outcome.get("abortedByUser")).lower() == "true":
        return 1
    status = outcome.get("status", 0)
    codes = [outcome.get("errorCode", 0), 0 if status == "CODE_SUCCESS" else status]
    return next((int(code) if str(code).isdecimal() else 101 for code in codes if code not in (0, "0", None)), 0)
