"""From a measurement's stored scans to its next revision in the outbox."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from soilfuse_calibration.model import Model, Prediction
from soilfuse_calibration.prepare import Reduced, Taken
from soilfuse_daemon.config import BeamSetting
from soilfuse_daemon.messages import Result
from soilfuse_daemon.predictor import Predictor
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_drivers.errors import InputError

_BATCH = 100

Scanned = Mapping[int, tuple[Taken, Reduced]]  # by the scans' ids


def in_batches(numbers: Sequence[int]) -> Iterable[Sequence[int]]:
    """A transaction's worth at a time, so that a running station never waits long for the store."""
    return (numbers[start : start + _BATCH] for start in range(0, len(numbers), _BATCH))


class Results:
    def __init__(self, store: Store) -> None:
        self._store, self._station = store, store.setting("station")
        self._kept = Predictor()  # the last that was loaded from the store

    def reduce(self, number: int, predictor: Predictor, is_soil: bool = True) -> dict[int, tuple[Taken, Reduced]]:
        return {
            scan: (taken, predictor.preparer.reduce(taken, is_soil))
            for scan, taken in self._store.scans.of(number).items()
        }

    def issue(self, number: int, predictor: Predictor, scanned: Scanned | None = None) -> Result:
        """Predicts a measurement. `scanned` spares reading and reducing its scans again."""
        with self._store.transaction():
            measurement = self._store.measurements.get(number)
            if scanned is None:
                scanned = self.reduce(number, predictor, measurement.kind != "blank")
            reduced = [each for _, each in scanned.values()]
            for scan, (_, each) in scanned.items():
                if each.flags:
                    self._store.scans.note_checks(scan, flags=each.flags, dropped_frames=each.dropped)
            instruments = {taken.scan.sensor: taken.scan.instrument for taken, _ in scanned.values()}
            flags = [*measurement.flags.split(), *["voided"] * measurement.voided]
            if measurement.kind == "blank":
                prediction, units = _without_values([*flags, *(flag for each in reduced for flag in each.flags)]), {}
            else:
                flags += predictor.mismatches(measurement.preparation, instruments)
                place = measurement.place
                if place is None and measurement.kind == "soil" and predictor.area:
                    place = self._store.measurements.surveyed_place(measurement.job)
                field = self.library_field(measurement.job) if measurement.kind == "soil" else predictor.any_field
                prediction = predictor.predict(reduced, flags, measurement.mode, place, field, measurement.preparation)
                units = predictor.units
            live_time_s = sum(each.weight for each in reduced if each.sensor == "xrf")
            model = predictor.model.id if predictor.model else None
            return self.publish(measurement, prediction, units, model, round(live_time_s, 2) or None)

    def amend(self, number: int, flag: str | None = None, **changes: Any) -> Result | None:
        """Changes a measurement's record or adds a flag, and publishes its last prediction again with that."""
        measurements = self._store.measurements
        with self._store.transaction():
            if changes:
                measurements.update(number, **changes)
            if flag:
                measurements.set_flag(number, flag)
            measurement = measurements.get(number)
            if (last := measurements.result(measurement)) is None:
                return None
            prediction = Prediction(
                last.values, last.lo, last.hi, last.extrapolated, tuple(last.sensors), last.quality, last.flags
            )
            for each in [flag, "voided" if measurement.voided else None]:
                if each:
                    prediction.add_flag(each)
            return self.publish(measurement, prediction, last.units, last.model, last.live_time_s)

    def reissue(self, measurement: Measurement, installed: Predictor) -> Result:
        """Predicts a measurement again after a correction, with the model of its last result."""
        return self.issue(measurement.number, self._own_predictor(measurement, installed))

    def move(self, measurement: Measurement, installed: Predictor, **changes: Any) -> Result | None:
        """As `amend`, for a change of position, which decides whether the model knows the soil's field."""
        predictor, number = self._own_predictor(measurement, installed), measurement.number
        with self._store.transaction():
            if not (predictor.area and measurement.message):
                return self.amend(number, **changes)
            self._store.measurements.update(number, **changes)
            if self._store.scans.of(number):
                return self.issue(number, predictor)
            moved = self._store.measurements.get(number)  # pruned, so its intervals cannot be worked out again
            is_new = predictor.area.is_new_field(moved.place, self.library_field(moved.job))
            return self.amend(number, "untested_field" if is_new else None)

    def library_field(self, job: str) -> str | None:
        return self._store.setting(f"library field of {job}") or None

    def reconsider_field(self, measurement: Measurement, installed: Predictor) -> bool:
        """After a change of its job's library field. Whether that can have changed its result."""
        area = self._own_predictor(measurement, installed).area
        if area is None or not area.fails_elsewhere or (area.circles and measurement.place):
            return False
        self.move(measurement, installed, job=measurement.job)
        return True

    def keep_model(self, model: Model, content: bytes) -> None:
        """For corrections to its results."""
        self._store.run("INSERT OR IGNORE INTO models VALUES (?, ?)", model.id, content)

    def predictor_for(self, model: Model, name: str) -> Predictor:
        """For stored scans. The station's stated beams tell apart those that the model does not know."""
        needs_beams = len(model.layout.beams) > 1 and None in model.layout.beams
        stated = msgspec.json.decode(self._store.setting("beams", "[]"), type=list[BeamSetting]) if needs_beams else []
        if needs_beams and not stated:
            raise InputError(f"{name} does not know which of its beams is which. Calibrate again with --beam.")
        return Predictor(model, [each.beam() for each in stated], name)

    def _own_predictor(self, measurement: Measurement, installed: Predictor) -> Predictor:
        last = self._store.measurements.result(measurement)
        if last is None or (installed.model and installed.model.id == last.model):
            return installed
        if not (self._kept.model and self._kept.model.id == last.model):
            if (content := self._store.value("SELECT content FROM models WHERE id = ?", last.model)) is None:
                return installed
            self._kept = self.predictor_for(Model(content, "A stored model"), "A stored model")
        return self._kept

    def publish(
        self,
        measurement: Measurement,
        prediction: Prediction,
        units: dict[str, str],
        model: str | None,
        live_time_s: float | None,
    ) -> Result:
        result = Result(
            id=measurement.id,
            revision=measurement.revision + 1,
            station=self._station,
            stream="",
            seq=0,
            job=measurement.job,
            sample=measurement.sample,
            kind=measurement.kind,
            mode=measurement.mode,
            time=measurement.time,
            lat=measurement.lat,
            lon=measurement.lon,
            values=_rounded(prediction.values),
            lo=_rounded(prediction.lo),
            hi=_rounded(prediction.hi),
            extrapolated=_rounded(prediction.extrapolated),
            units=units,
            sensors=list(prediction.sensors),
            quality=prediction.quality,
            flags=prediction.flags,
            model=model,
            live_time_s=live_time_s,
            fix_quality=measurement.fix_quality,
            speed_m_s=measurement.speed_m_s,
        )
        message = self._store.outbox.add(result)
        self._store.measurements.update(measurement.number, revision=result.revision, message=message, stage="done")
        return result


def _without_values(flags: list[str]) -> Prediction:
    """A blank has no attributes, only a verdict."""
    prediction = Prediction({}, {}, {}, {}, ("xrf",), "ok", [])
    for flag in flags:
        prediction.add_flag(flag)
    return prediction


def _rounded(values: Mapping[str, float | None]) -> dict[str, Any]:
    """Six digits are far more than any interval bears out, and keep messages short."""
    return {name: value and float(f"{value:.6g}") for name, value in values.items()}
