"""What a page is told when it asks for the state, which it does several times a second."""

import time
import zlib
from typing import Any

import msgspec
from msgspec.structs import replace

from soilfuse_daemon.core.messages import Notice, Result, State
from soilfuse_daemon.interfaces.port import StationPort
from soilfuse_daemon.interfaces.web.readings import coarse, flags_in_words
from soilfuse_daemon.interfaces.web.wording import Wording

ANSWER_LIFE_S = 3.0  # from the state that showed a prompt to its answer's arrival
_REFRESH_S = 2.0  # some of the state changes with time alone, as when a white falls due
_REMARKS_SHOWN = 3


class Snapshots:
    def __init__(self, station: StationPort, wording: Wording) -> None:
        self._station, self._wording = station, wording

    def since(self, known_version: str, known_spectra: str | None) -> dict[str, Any]:
        """Only the parts that differ from the versions that the page has. One that shows no spectra names none."""
        station, now_s = self._station, time.monotonic()
        version = f"{station.status.instance} {station.events.version} {now_s // _REFRESH_S}"
        news: dict[str, Any] = {"stamp_s": now_s, "vehicle": self._vehicle()}
        if version == known_version:
            return news
        payload = station.store.results.latest_sample(station.store.settings.job)
        sample = msgspec.json.decode(payload, type=Result) if payload else None
        may_fire, dialogue = self._may_fire(), station.status.turns.dialogue
        news |= {
            "version": version,
            "state": self._state(),
            "may_fire": may_fire or self._may_fire(),  # asked on both sides, so that no gap opens around a beam
            "answer_life_s": ANSWER_LIFE_S,
            "info": station.status.info(),
            "sample": sample and {"result": sample, "flags": flags_in_words(sample)},
            "in_place": station.status.config.procedure.in_place,
            "remarks": self._wording.of_the_past(*dialogue.remarks[-_REMARKS_SHOWN:]) if dialogue else "",
        }
        return news if known_spectra is None else news | self._spectra(known_spectra)

    def _state(self) -> State:
        state, plain = self._station.status.state(), self._wording.plain
        state.waiting_for = [Notice(each.code, plain(each.text)) for each in state.waiting_for]
        state.warnings = [Notice(each.code, plain(each.text)) for each in state.warnings]
        state.waiting_samples = [replace(each, needs=plain(each.needs)) for each in state.waiting_samples]
        if state.prompt:
            state.prompt = replace(state.prompt, text=plain(state.prompt.text))
        return state

    def _vehicle(self) -> dict[str, float | None] | None:
        """Where its probe is."""
        track = self._station.status.instruments.track
        if (fix := track.now()) is None:
            return None
        return {"lat": fix.lat_deg, "lon": fix.lon_deg, "quality": fix.quality, "course_deg": track.course_deg}

    def _spectra(self, known_version: str) -> dict[str, Any]:
        spectra = self._station.status.instruments.spectra.copy()
        version = str([zlib.crc32(values.tobytes()) for _, values in spectra.values()])
        if version == known_version:
            return {}
        lines = [{"sensor": sensor, "x": coarse(x), "y": coarse(y)} for sensor, (x, y) in spectra.items()]
        return {"spectra_version": version, "spectra": lines}

    def _may_fire(self) -> bool:
        dialogue = self._station.status.turns.dialogue
        return dialogue is not None and dialogue.may_fire
