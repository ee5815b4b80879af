"""What a page is told when it asks for the state, which it does several times a second."""

import time
import zlib
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from soilfuse_calibration.runtime.flags import advice
from soilfuse_daemon.core.messages import Result
from soilfuse_daemon.interfaces.port import StationPort
from soilfuse_drivers.scans import Array

ANSWER_LIFE_S = 3.0  # from the state that showed a prompt to its answer's arrival
_SPECTRUM_POINTS = 700
_REFRESH_S = 2.0  # some of the state changes with time alone, as when a white falls due


class Snapshots:
    def __init__(self, station: StationPort, remarks: Iterable[str]) -> None:
        self._station, self._remarks = station, remarks

    def since(self, known_version: str, known_spectra: str) -> dict[str, Any]:
        """Only the parts that differ from the versions that the page has."""
        station, now_s = self._station, time.monotonic()
        version = f"{station.status.instance} {station.events.version} {now_s // _REFRESH_S}"
        news: dict[str, Any] = {"stamp_s": now_s}
        if version == known_version:
            return news
        job, results = station.store.settings.job, station.store.results
        sample, latest = (
            msgspec.json.decode(payload, type=Result) if payload else None
            for payload in (results.latest_sample(job), results.latest())
        )
        latest = latest if latest and latest.job == job else sample
        may_fire = self._may_fire()
        news |= {
            "version": version,
            "state": station.status.state(),
            "may_fire": may_fire or self._may_fire(),  # asked on both sides, so that no gap opens around a beam
            "answer_life_s": ANSWER_LIFE_S,
            "info": station.status.info(),
            "latest": latest,
            "sample": sample,
            "advice": {flag: advice(flag) for result in (latest, sample) if result for flag in result.flags},
            "in_place": station.status.config.procedure.in_place,
            "remarks": list(self._remarks),
        }
        spectra = station.status.instruments.spectra.copy()
        news["spectra_version"] = str([zlib.crc32(values.tobytes()) for _, values in spectra.values()])
        if news["spectra_version"] != known_spectra:
            news["spectra"] = {sensor: [_coarse(values) for values in pair] for sensor, pair in spectra.items()}
        return news

    def _may_fire(self) -> bool:
        dialogue = self._station.status.turns.dialogue
        return dialogue is not None and dialogue.may_fire


def _coarse(values: Array) -> list[float]:
    size = max(len(values) // _SPECTRUM_POINTS, 1)
    return list(np.round(values[: len(values) // size * size].reshape(-1, size).mean(axis=1), 4).tolist())
