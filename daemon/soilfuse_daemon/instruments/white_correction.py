"""What a new white says about the scans that were measured against the one before."""

from dataclasses import dataclass

from soilfuse_calibration.runtime.flags import Flag
from soilfuse_daemon.store import Store

_DRIFT_ACROSS_A_RESTART = 0.25  # a lamp that was off may come back this much changed without any fault


@dataclass(frozen=True)
class Renewal:
    """A new white against the one before. `interval_s` is None if the lamp may have been off in between.

    If so, only scans from `first_scan` on had the new white's lamp.
    """

    old: int
    new: int
    interval_s: float | None
    drift: float
    first_scan: int


def record_renewal(store: Store, renewal: Renewal, drift_limit: float) -> tuple[int, int]:
    """Sets between the two whites what was measured on an overdue one, and after a large drift all since the last.

    Returns how many measurements that corrects, and how many it cannot.
    """
    limit = drift_limit if renewal.interval_s is not None else max(drift_limit, _DRIFT_ACROSS_A_RESTART)
    has_drifted = renewal.drift > limit
    numbers = store.scans.measured_against(renewal.old, None if has_drifted else Flag.REFERENCE_DUE)
    corrected = 0
    for number in numbers:
        if store.scans.bracket(number, renewal.old, renewal.new, renewal.interval_s, renewal.first_scan):
            corrected += 1
        elif Flag.REFERENCE_DUE in store.measurements.get(number).flags:
            store.measurements.set_flag(number, Flag.REFERENCE_MISSED)
        store.measurements.set_flag(number, Flag.REFERENCE_DUE, present=False)
        if has_drifted:
            store.measurements.set_flag(number, Flag.WHITE_DRIFT)
    return corrected, len(numbers) - corrected
