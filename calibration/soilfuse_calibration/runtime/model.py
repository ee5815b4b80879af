"""Loads and runs model.onnx. It needs no scipy, scikit-learn or onnx, so a station starts small."""

import hashlib
import math
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Self

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported

import msgspec
import numpy as np
import onnxruntime

from soilfuse_calibration.runtime.area import Place
from soilfuse_calibration.runtime.flags import Effect, Flag, Quality, flag_of
from soilfuse_calibration.runtime.model_info import (
    BLANK_CHECKSUM,
    CHECKSUM_KEY,
    FORMAT_KEY,
    FORMAT_VERSION,
    INFO_KEY,
    MOIST_SOIL,
    MOST_MODEL_BYTES,
    ModelInfo,
    Preparation,
)
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.text import read_bytes
from soilfuse_drivers.scans import Array, Sensor

onnxruntime.disable_telemetry_events()

_BATCH_ROWS = 32


@dataclass(slots=True)
class Prediction:
    """One sample's attributes. A withheld one is None in `values`, `lo` and `hi`.

    Attributes
    ----------
    values, lo, hi : dict of attribute to float or None
        The estimate, and its 90 % interval.
    extrapolated : dict of attribute to float
        The estimates of those that are withheld. They are not to be used as values.
    sensors : tuple of str
        Those that answered.
    quality : {"ok", "degraded", "rejected"}
    flags : list of str
    """

    values: dict[str, float | None]
    lo: dict[str, float | None]
    hi: dict[str, float | None]
    extrapolated: dict[str, float]
    sensors: tuple[Sensor, ...]
    quality: Quality
    flags: list[str]

    @classmethod
    def empty(cls, *, sensors: tuple[Sensor, ...] = ()) -> Prediction:
        """With no attributes, and no flags yet."""
        return cls(values={}, lo={}, hi={}, extrapolated={}, sensors=sensors, quality="ok", flags=[])

    def add_flag(self, flag: str) -> None:
        """A flag that is more than a remark lowers the quality, and some withhold every value."""
        if flag not in self.flags:
            self.flags.append(str(flag))
        effect = flag_of(flag).effect
        if effect is Effect.REJECTS:
            self.quality = "rejected"
            self.extrapolated = {
                key: value for key, value in self.values.items() if value is not None
            } | self.extrapolated
            self.values, self.lo, self.hi = (dict.fromkeys(self.values) for _ in range(3))
        elif effect is not Effect.REMARK and self.quality == "ok":
            self.quality = "degraded"


class Model:
    """A model.onnx that has passed its checksum and its known answer. It needs no scipy or scikit-learn.

    Attributes
    ----------
    id : str
    names : list of str
        Its attributes.
    layout : Layout
    info : ModelInfo
        Its scores, checks and area.
    """

    def __init__(self, data: bytes, name: str, path: Path | None = None) -> None:
        """Given the data's `path`, onnxruntime reads that, and so keeps no copy of the data."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1  # more would spin between samples
        options.log_severity_level = 4
        options.enable_cpu_mem_arena = False  # which would keep the room that its largest batch took
        damaged = f"{name} is damaged or is not a soilfuse model: {{}}. Copy it again, or calibrate again."
        try:
            self._session = onnxruntime.InferenceSession(path or data, options, providers=["CPUExecutionProvider"])
            metadata = self._session.get_modelmeta().custom_metadata_map
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise InputError(damaged.format("it does not load as ONNX")) from error
        version = metadata.get(FORMAT_KEY, "")
        if not version.isdecimal():
            raise InputError(damaged.format("it has no soilfuse metadata"))
        if int(version) > FORMAT_VERSION:
            raise InputError(
                f"{name} has model format {version}, and this soilfuse reads up to {FORMAT_VERSION}. Upgrade soilfuse."
            )
        checksum = metadata.get(CHECKSUM_KEY) or "none"
        if hashlib.sha256(BLANK_CHECKSUM.join(data.rsplit(checksum.encode(), 1))).hexdigest() != checksum:
            raise InputError(damaged.format("its checksum is wrong"))
        self.id: str = checksum[:12]
        self.info = msgspec.json.decode(metadata[INFO_KEY], type=ModelInfo)
        self.layout = self.info.layout
        self.names = [attribute.name for attribute in self.info.attributes]
        known = self.info.known_answer
        self._outputs = list(known.outputs)
        self.typical_row = np.array(known.inputs["spectra"])
        self._seconds = np.array([self.info.library_seconds])
        self._first_columns = [self.layout.columns(sensor).start for sensor in self.layout.sensors]
        self._moist_check = self.info.checks.index(MOIST_SOIL) if MOIST_SOIL in self.info.checks else None
        self._no_noise = [0.0] * len(known.outputs["estimate"])
        self._tolerated: dict[tuple[int, str, float, tuple[str, ...]], float] = {}
        answers = self.run(self.typical_row[None], np.array([known.inputs.get("live_time_s", [])]))
        margin = 1e-6 * (np.array(known.outputs["hi"]) - known.outputs["lo"])
        if not all(
            np.allclose(answers[name][0], expected, rtol=1e-6, atol=1e-6 if name == "distance" else margin)
            for name, expected in known.outputs.items()
        ):
            raise InputError(damaged.format("it does not give its known answers on this computer"))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read and check a file. A damaged or newer one raises InputError."""
        return cls(read_bytes(Path(path), MOST_MODEL_BYTES), str(path), Path(path))

    def run(self, rows: Array, live_time_s: Array) -> dict[str, Array]:
        """The graph's outputs, for whole rows and (rows, beams) live times."""
        inputs = {"spectra": rows, "live_time_s": live_time_s} if self.layout.beams else {"spectra": rows}
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs)))

    def predict(
        self,
        rows: Array,
        live_time_s: Array | None = None,
        expected: Sequence[Sensor] | None = None,
        places: Sequence[Place | None] | None = None,
        library_field: str | None = None,
        preparation: Preparation = "unstated",
    ) -> list[Prediction]:
        """Predict each row, and withhold what the model cannot stand behind.

        Parameters
        ----------
        rows : ndarray of shape (rows, values)
            NaN where a sensor is missing, and then the other answers alone.
        live_time_s : ndarray of shape (rows, beams), optional
            Where it is not given, or is NaN, it is taken to be the library's.
        expected : sequence of sensors, optional
            A missing one is flagged if it is among these, as by default all are.
        places : sequence of (lat, lon) or None, optional
            A row from outside the library's fields gets only what the model has shown that it can do on a new one.
            So does a row with no place, if the model has failed on new fields.
        library_field : str, optional
            The library's field that the rows with no place are from.
        preparation : {"unstated", "dried", "field-moist"}

        Returns
        -------
        list of Prediction
        """
        rows = np.asarray(rows, np.float64)
        if rows.ndim != 2 or rows.shape[1] != len(self.typical_row):
            raise InputError(f"The rows are {rows.shape}, but the model takes rows of {len(self.typical_row)} values.")
        if live_time_s is None:
            seconds = self._seconds.repeat(len(rows), axis=0)
        else:
            seconds = np.where(np.isnan(live_time_s), self._seconds, live_time_s)
        predictions: list[Prediction] = []
        for start in range(0, len(rows), _BATCH_ROWS):
            batch = rows[start : start + _BATCH_ROWS]
            sensors = [self.layout.sensors] * len(batch)
            if not (finite := np.isfinite(batch)).all():
                whole = np.logical_and.reduceat(finite, self._first_columns, axis=1)
                sensors = [tuple(s for s, is_whole in zip(self.layout.sensors, row) if is_whole) for row in whole]
                batch = np.where(finite, batch, self.typical_row)
            outputs = self.run(batch, seconds[start : start + _BATCH_ROWS])
            columns = (outputs[name].tolist() for name in ("estimate", "lo", "hi", "distance"))
            noises = outputs["noise"].tolist() if "noise" in outputs else repeat(self._no_noise)
            own = repeat(None) if places is None else places[start : start + _BATCH_ROWS]
            for place, scanned, noise, estimates, los, his, distances in zip(own, sensors, noises, *columns):
                result = self._judged(scanned, expected or self.layout.sensors, distances, preparation)
                is_new_field = self.info.area is not None and self.info.area.is_new_field(place, library_field)
                if result.sensors:
                    self._fill(result, is_new_field, list(zip(estimates, los, his, noise)))
                predictions.append(result)
        return predictions

    def seconds_needed(
        self, beam: int, total_rate: float, head: str, share: float, each_of: Collection[str] = ()
    ) -> float:
        """The live time at which a beam's counting noise adds this share to the intervals of attributes with skill.

        That is on their average, or else for each of the named ones. A name with no skill is passed over.
        """
        each_of = [a.name for a in self.info.attributes if a.name in each_of and head in a.skilled]
        if (key := (beam, head, share, tuple(each_of))) not in self._tolerated:
            self._tolerated[key] = min(
                self._tolerated_excess(beam, head, share, names)
                for names in [[name] for name in each_of] or [self.names]
            )
        return 1 / (1 / self.info.library_seconds[beam] + self._tolerated[key] * total_rate)

    def _tolerated_excess(self, beam: int, head: str, share: float, names: Collection[str]) -> float:
        """The widening depends on a scan only through its variance beyond the library's, as 1 ÷ counts."""
        first = self.layout.heads.index(head) * len(self.names)
        columns = [
            first + i for i, each in enumerate(self.info.attributes) if head in each.skilled and each.name in names
        ]
        if not columns:
            return 0.0
        seconds, full_s = self._seconds.copy(), self.info.library_seconds[beam]
        short_s, enough_s = full_s / 1000, full_s
        while enough_s > 1.001 * short_s:
            seconds[0, beam] = middle_s = (short_s * enough_s) ** 0.5
            is_enough = self.run(self.typical_row[None], seconds)["widening"][0, columns].mean() <= 1 + share
            short_s, enough_s = (short_s, middle_s) if is_enough else (middle_s, enough_s)
        return float((1 / enough_s - 1 / full_s) / self.typical_row[self.layout.parts("xrf")[beam][0]].sum())

    def _judged(
        self, scanned: tuple[Sensor, ...], expected: Sequence[Sensor], distances: list[float], preparation: Preparation
    ) -> Prediction:
        """A prediction with no values yet: the sensors that answer, and the flags of their checks."""
        result = Prediction.empty(sensors=scanned)
        if not scanned:
            result.values = dict.fromkeys(self.names)
            result.add_flag(Flag.NO_SCAN)
            return result
        for sensor in expected:
            if sensor not in scanned:
                result.add_flag(Flag.MISSING.about(sensor))
        if self._moist_check is not None and "xrf" in scanned:
            if "visnir" not in scanned:
                if preparation != "dried":
                    result.add_flag(Flag.MOISTURE_UNKNOWN)
            elif distances[self._moist_check] > 1 or preparation == "field-moist":
                result.sensors = ("visnir",)
                result.add_flag(MOIST_SOIL.name)
        head = _head(result.sensors)
        for check, distance in zip(self.info.checks, distances):
            if not distance <= 1 and check != MOIST_SOIL and (check.head == head or check.head in result.sensors):
                result.add_flag(check.name if check.head == "fused" else f"{check.name}:{check.head}")
        return result

    def _fill(self, result: Prediction, is_new_field: bool, columns: list[tuple[float, float, float, float]]) -> None:
        """Each column, head by head, has its estimate, its interval, and its noise as a share of what it can bear."""
        head = _head(result.sensors)
        elsewhere = self.info.area.elsewhere[head] if self.info.area and is_new_field else None
        if elsewhere is not None:
            result.add_flag(Flag.NEW_FIELD if elsewhere else Flag.UNTESTED_FIELD)
        first = self.layout.heads.index(head) * len(self.names)
        for attribute, (estimate, lo, hi, noise) in zip(self.info.attributes, columns[first:]):
            name, usable = attribute.name, False
            if head not in attribute.skilled or (elsewhere and name not in elsewhere):
                result.flags.append(Flag.NO_SKILL.about(name))
            elif result.quality != "rejected" and noise > 1:
                result.add_flag(Flag.LOST_IN_NOISE.about(name))
            elif result.quality != "rejected":
                if elsewhere:
                    lo = min(lo, attribute.possible(estimate - elsewhere[name]))
                    hi = max(hi, attribute.possible(estimate + elsewhere[name]))
                # The graph clips the interval to what is possible, so an empty one was wholly impossible.
                usable = lo < hi
                if not usable:
                    result.add_flag(Flag.IMPOSSIBLE.about(name))
                elif not lo <= estimate <= hi:
                    result.flags.append(Flag.AT_LIMIT.about(name))
            if usable:
                result.values[name], result.lo[name], result.hi[name] = min(max(estimate, lo), hi), lo, hi
            else:
                result.values[name] = result.lo[name] = result.hi[name] = None
                if math.isfinite(estimate):
                    result.extrapolated[name] = estimate


def _head(sensors: tuple[Sensor, ...]) -> str:
    return "fused" if len(sensors) > 1 else sensors[0]
