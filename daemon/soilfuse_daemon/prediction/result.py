"""The one function that turns measurements' facts into their results. It reads and writes nothing else."""

from collections.abc import Mapping, Sequence
from typing import Any

from soilfuse_calibration.runtime.flags import Flag
from soilfuse_calibration.runtime.model import Prediction
from soilfuse_daemon.core.messages import Result
from soilfuse_daemon.prediction import rules
from soilfuse_daemon.prediction.checked_scans import CheckedScan
from soilfuse_daemon.prediction.predictor import Predictor, ScannedSoil
from soilfuse_daemon.store.facts import Facts

Case = tuple[Facts, Sequence[CheckedScan]]  # a measurement's facts, and its counted scans


def results_from(cases: Sequence[Case], predictor: Predictor) -> list[Result]:
    """Of measurements that are assigned this model. Each follows from its own case alone."""
    predictions = predictor.predict([_soil(facts, scans, predictor) for facts, scans in cases])
    return [_result(*case, predictor, prediction) for case, prediction in zip(cases, predictions)]


def _result(facts: Facts, scans: Sequence[CheckedScan], predictor: Predictor, prediction: Prediction) -> Result:
    """`prediction` is of its scans, taken as soil. The store fills in the numbering."""
    measurement, kept = facts.measurement, facts.kept
    units, model = predictor.units, predictor.model_id
    live_time_s = round(sum(each.reduced.weight for each in scans if each.scan.sensor == "xrf"), 2) or None
    if kept and not _outdo(scans, predictor, kept):
        prediction = _as_kept(facts, kept, predictor)
        units, model, live_time_s = kept.units, kept.model, kept.live_time_s
    elif measurement.kind == "blank":
        prediction, units = _of_blank(facts, scans), {}
    place = rules.place_of(measurement.fix, facts.stated_place)
    is_live = place == measurement.fix
    return Result(
        id=measurement.id,
        revision=1,
        station="",
        stream="",
        seq=1,
        job=measurement.job,
        sample=measurement.sample,
        kind=measurement.kind,
        mode=measurement.mode,
        time=measurement.time,
        lat=place[0] if place else None,
        lon=place[1] if place else None,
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
        fix_quality=measurement.fix_quality if is_live else None,
        speed_m_s=measurement.speed_m_s if is_live else None,
    )


def says_the_same(one: Result, other: Result) -> bool:
    """Apart from the numbering, and the order of the flags."""
    numbering = ("revision", "station", "stream", "seq", "flags")
    return set(one.flags) == set(other.flags) and all(
        getattr(one, name) == getattr(other, name) for name in Result.__struct_fields__ if name not in numbering
    )


def _soil(facts: Facts, scans: Sequence[CheckedScan], predictor: Predictor) -> ScannedSoil:
    measurement = facts.measurement
    instruments = [(each.scan.sensor, each.scan.instrument) for each in scans]
    return ScannedSoil(
        [each.reduced for each in scans],
        [*rules.flags_of(facts), *predictor.mismatches(measurement.preparation, instruments)],
        measurement.mode,
        rules.place_in_its_field(facts),
        facts.library_field if measurement.kind == "soil" else predictor.any_field,
        measurement.preparation,
    )


def _of_blank(facts: Facts, scans: Sequence[CheckedScan]) -> Prediction:
    """A blank has no attributes, only a verdict."""
    prediction = Prediction.empty(sensors=("xrf",))
    for flag in [*rules.flags_of(facts), *(flag for each in scans for flag in each.reduced.flags)]:
        prediction.add_flag(flag)
    return prediction


def _outdo(scans: Sequence[CheckedScan], predictor: Predictor, kept: Result) -> bool:
    """Whether scans made since a prune can stand in for all that the kept result rests on. A few late files cannot."""
    usable = {each.scan.sensor for each in scans if each.passed}
    is_meant = any(each.record.file is None for each in scans) or predictor.model_id != kept.model
    return bool(predictor.model and usable) and usable >= set(kept.sensors) and is_meant


def _as_kept(facts: Facts, kept: Result, predictor: Predictor) -> Prediction:
    prediction = Prediction(
        values=dict(kept.values),
        lo=dict(kept.lo),
        hi=dict(kept.hi),
        extrapolated=dict(kept.extrapolated),
        sensors=tuple(kept.sensors),
        quality=kept.quality,
        flags=list(kept.flags),
    )
    for flag in rules.flags_of(facts):
        prediction.add_flag(flag)
    is_new_field = predictor.area and predictor.area.is_new_field(rules.place_in_its_field(facts), facts.library_field)
    # With no scans, its intervals cannot be widened.
    if is_new_field and kept.quality != "rejected" and Flag.NEW_FIELD not in kept.flags:
        prediction.add_flag(Flag.UNTESTED_FIELD)
    return prediction


def _rounded(values: Mapping[str, float | None]) -> dict[str, Any]:
    """Six digits are far more than any interval bears out, and keep messages short."""
    return {name: None if value is None else float(f"{value:.6g}") for name, value in values.items()}
