"""What a measurement's facts say, before any model: which scans count, its flags, its place and its recency."""

from soilfuse_calibration.runtime.area import Place
from soilfuse_calibration.runtime.flags import Flag
from soilfuse_daemon.core.messages import CheckKind
from soilfuse_daemon.store.facts import Facts
from soilfuse_daemon.store.places import StatedPlace
from soilfuse_daemon.store.replicates import Replicate
from soilfuse_daemon.store.scans import ScanRecord
from soilfuse_drivers.scans import SENSOR_NAMES, Sensor

FAILED_CHECK_FLAGS: dict[CheckKind, Flag] = {"blank": Flag.BLANK_FAILED, "check": Flag.CHECK_FAILED}


def counted_replicates(facts: Facts) -> list[Replicate]:
    """One that was cut short, or whose every scan failed, counts only while there is no finished one."""
    ended = [each for each in facts.replicates if each.outcome != "scanning" and not each.voided]
    return [each for each in ended if each.outcome == "finished"] or ended


def replicate_of(facts: Facts, scan: ScanRecord) -> Replicate | None:
    """None for a scan from a file or from a survey."""
    begun = [each for each in facts.replicates if each.first_scan <= scan.id]
    return begun[-1] if begun and scan.file is None else None


def counted_scans(facts: Facts) -> list[ScanRecord]:
    counted = [None, *counted_replicates(facts)]
    return [scan for scan in facts.scans if replicate_of(facts, scan) in counted]


def flags_of(facts: Facts) -> list[str]:
    measurement, replicates = facts.measurement, counted_replicates(facts)
    flags: set[str] = set(measurement.flags)
    flags |= {Flag.INCOMPLETE.about(sensor) for sensor in SENSOR_NAMES if _is_incomplete(facts, replicates, sensor)}
    if any(Flag.CHECK_OVERDUE in each.flags for each in replicates):
        flags.add(Flag.CHECK_OVERDUE)
    if any(each.outcome == "interrupted" for each in replicates):
        flags.add(Flag.INTERRUPTED)
    flags |= {flag for kind, flag in FAILED_CHECK_FLAGS.items() if _has_failed(facts, kind)}
    if measurement.voided:
        flags.add(Flag.VOIDED)
    return sorted(map(str, flags))


def place_of(fix: Place | None, stated: StatedPlace | None) -> Place | None:
    return stated.place if stated and (stated.overrules_fix or fix is None) else fix


def true_place(facts: Facts) -> Place | None:
    """As a model may use it: a position that the demo made up is none."""
    measurement = facts.measurement
    return None if Flag.EMULATED_POSITION in measurement.flags else place_of(measurement.fix, facts.stated_place)


def place_in_its_field(facts: Facts) -> Place | None:
    """A sample with no position is from the field that its job has surveyed."""
    point = facts.track_point
    return true_place(facts) or (point.fix if point and Flag.EMULATED_POSITION not in point.flags else None)


def recency(facts: Facts) -> int | None:
    """The highest is the `latest`. A blank, a check soil, an abandoned replacement and an import have none."""
    measurement = facts.measurement
    if measurement.kind != "soil" or measurement.replaces:
        return None
    newest = max([measurement.first_scan, *(each.first_scan for each in counted_replicates(facts))])
    return None if 0 < newest <= measurement.imported_through else newest


def _is_incomplete(facts: Facts, replicates: list[Replicate], sensor: Sensor) -> bool:
    """One replicate that has all of a sensor's scans makes up for the others, unless they have been pruned."""
    incomplete, missing = Flag.INCOMPLETE.about(sensor), Flag.MISSING.about(sensor)
    if not any(incomplete in each.flags for each in replicates):
        return False
    with_scans = {replicate_of(facts, scan) for scan in facts.scans}
    giving = [each for each in replicates if each in with_scans and missing not in each.flags]
    return bool(giving) and all(incomplete in each.flags for each in giving)


def _has_failed(facts: Facts, kind: CheckKind) -> bool:
    """Soil is in doubt if the check just before any of its scans failed, or the one just after."""
    measurement = facts.measurement
    verdicts = [verdict for verdict in facts.verdicts if verdict.kind == kind]
    if measurement.kind != "soil":
        return any(verdict.measurement == measurement.number and not verdict.passed for verdict in verdicts)
    if kind == "blank" and measurement.mode == "moving":  # a blank speaks only for the XRF
        return False
    for scan in _first_scans(facts):
        before = [verdict for verdict in verdicts if verdict.first_scan <= scan]
        after = verdicts[len(before) :]
        if not all(verdict.passed for verdict in before[-1:] + after[:1]):
            return True
    return False


def _first_scans(facts: Facts) -> list[int]:
    """Of each counted replicate and file, and of a measurement that began with a file or in a survey.

    Only those that were made at this station.
    """
    scans = [each.first_scan for each in counted_replicates(facts)]
    scans += [scan.id for scan in facts.scans if scan.file]
    if all(each.first_scan != facts.measurement.first_scan for each in facts.replicates):
        scans.append(facts.measurement.first_scan)
    return [scan for scan in scans if not 0 < scan <= facts.measurement.imported_through]
