"""Blanks and check soils: when they fall due, their verdicts, and what a failure does to earlier results."""

import msgspec

from soilfuse_calibration.flags import fails
from soilfuse_calibration.xrf_checks import soil_line_share
from soilfuse_daemon.acquisition.sitting import Sitting
from soilfuse_daemon.messages import Kind
from soilfuse_daemon.results import in_batches
from soilfuse_daemon.rig import Rig
from soilfuse_drivers.scans import XrfScan

_FIRST_BLANK_SHARE = 0.15  # an instrument's own iron shows in a clean blank, but soil gives far more
_BLANK_RISE = 0.02


class ScheduledChecks:
    def __init__(self, rig: Rig) -> None:
        self._rig, self._store = rig, rig.store

    def due(self) -> list[Kind]:
        """A check that has failed stays due until one passes."""
        checks, predictor = self._rig.config.checks, self._rig.models["station"]
        intervals: dict[Kind, int] = {
            "blank": checks.blank_every * bool(self._rig.xrays and predictor.uses("xrf")),
            "check": checks.soil_every * bool(checks.soil and predictor.model),
        }
        return [
            kind
            for kind, every in intervals.items()
            if every
            and (
                self._store.setting(f"{kind} failed")
                or len(self._since_last_good(kind, "mode = 'station' AND kind = 'soil'", every)) >= every
            )
        ]

    def judge(self, sitting: Sitting) -> str:
        """Records the verdict on a finished blank or check soil, and returns it in words."""
        kind, number = sitting.measurement.kind, sitting.measurement.number
        if all(fails(each.flags) for _, each in sitting.scanned.values()):
            return "No scan was usable, so the check is still due."
        cause = self._judge_blank(sitting) if kind == "blank" else self._judge_soil(sitting)
        self._store.set(f"{kind} failed", cause)
        if not cause:
            self._store.set(f"last good {kind}", str(number))
            return f"The {'blank' if kind == 'blank' else 'check soil'} passed."
        flag = f"{kind}_failed"
        self._store.measurements.set_flag(number, flag)
        # A blank speaks only for the XRF, which moving results do not use.
        affected = f"kind = 'soil' AND NOT voided AND NOT instr(flags, '{flag}')" + " AND mode = 'station'" * (
            kind == "blank"
        )
        numbers = self._since_last_good(kind, affected)
        for batch in in_batches(numbers):
            with self._store.transaction():
                for each in batch:
                    self._rig.results.amend(each, flag)
        return f"{cause} {len(numbers)} results since the last good check are marked."

    def flags_for_soil(self) -> list[str]:
        """For soil that is measured although a check is due."""
        return [f"{kind}_failed" if self._store.setting(f"{kind} failed") else "check_overdue" for kind in self.due()]

    def _since_last_good(self, kind: Kind, condition: str, most: int = -1) -> list[int]:
        last = int(self._store.setting(f"last good {kind}", "0"))
        return [
            n
            for (n,) in self._store.rows(
                f"SELECT number FROM measurements WHERE {condition} AND number > ? LIMIT ?", last, most
            )
        ]

    def _judge_blank(self, sitting: Sitting) -> str:
        """Against the cleanest blank that each beam has given."""
        cleanest = msgspec.json.decode(self._store.setting("cleanest blanks", "{}"), type=dict[str, float])
        for taken, reduced in sitting.scanned.values():
            if isinstance(scan := taken.scan, XrfScan) and not fails(reduced.flags):
                beam, share = f"{scan.instrument} {scan.voltage_kv:.0f} {scan.filter}", soil_line_share(scan)
                if share > (cleanest[beam] + _BLANK_RISE if beam in cleanest else _FIRST_BLANK_SHARE):
                    return (
                        f"The blank failed: {100 * share:.0f} % of its counts are in soil's lines. "
                        "Clean or replace the window."
                    )
                cleanest[beam] = min(share, cleanest.get(beam, share))
        self._store.set("cleanest blanks", msgspec.json.encode(cleanest).decode())
        return ""

    def _judge_soil(self, sitting: Sitting) -> str:
        prediction = sitting.predictor.predict(
            [reduced for _, reduced in sitting.scanned.values()],
            [],
            library_field=sitting.predictor.any_field,
            preparation=sitting.measurement.preparation,
        )
        if prediction.quality == "rejected":
            return "The check soil failed: the model rejected it."
        found = prediction.extrapolated | {
            name: value for name, value in prediction.values.items() if value is not None
        }
        off = [
            f"{name} is {found[name]:.3g}, not {value:g} ± {tolerance:g}"
            for name, (value, tolerance) in self._rig.config.checks.soil.items()
            if abs(found[name] - value) > tolerance
        ]
        return f"The check soil failed: {'; '.join(off)}." if off else ""
