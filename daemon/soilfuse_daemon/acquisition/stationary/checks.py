"""Blanks and check soils: when they fall due, and their verdicts."""

from dataclasses import replace

from soilfuse_calibration.runtime.instrument_shift import changed_instrument_advice, rejecting_sensors
from soilfuse_calibration.runtime.model import Prediction
from soilfuse_calibration.runtime.xrf_checks import soil_line_share
from soilfuse_daemon.acquisition.stationary.replicate import ReplicateRecorder
from soilfuse_daemon.core.config import Config
from soilfuse_daemon.core.messages import CheckKind
from soilfuse_daemon.prediction.installed import InstalledModels
from soilfuse_daemon.prediction.predictor import ScannedSoil
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.verdicts import Verdict
from soilfuse_drivers.scans import Sensor, XrfScan

CHECK_NAMES: dict[CheckKind, str] = {"blank": "blank", "check": "check soil"}
_FIRST_BLANK_SHARE = 0.15  # an instrument's own iron shows in a clean blank, but soil gives far more
_BLANK_RISE = 0.02


class ScheduledChecks:
    def __init__(self, config: Config, store: Store, models: InstalledModels) -> None:
        self._settings, self._store, self._models = config.checks, store, models
        self._has_xrf = config.xrf is not None and "xrf" not in config.folders

    def due(self) -> list[CheckKind]:
        """A check that has failed stays due until one passes."""
        verdicts = self._store.verdicts
        intervals: dict[CheckKind, int] = {"blank": self._settings.blank_every, "check": self._settings.soil_every}
        return [
            kind
            for kind, every in intervals.items()
            if self.can_measure(kind)
            and (verdicts.is_failing(kind) or (every and verdicts.samples_since_a_pass(kind, every) >= every))
        ]

    def can_measure(self, kind: CheckKind) -> bool:
        predictor = self._models["station"]
        if kind == "blank":
            return self._has_xrf and predictor.uses("xrf")
        return bool(self._settings.soil and predictor.model)

    def is_overdue(self) -> bool:
        """For soil that is measured although a check is due. One that has failed has a flag of its own."""
        return any(not self._store.verdicts.is_failing(kind) for kind in self.due())

    def lift_failures_that_cannot_be_checked(self) -> None:
        """With the XRF or the check soil gone from station.toml, no later verdict could end a failure."""
        is_set_up: dict[CheckKind, bool] = {"blank": self._has_xrf, "check": bool(self._settings.soil)}
        for kind in CHECK_NAMES:
            if not is_set_up[kind] and self._store.verdicts.is_failing(kind):
                self._store.verdicts.add(Verdict(kind, self._store.scans.next_id(), passed=True, measurement=None))

    def judge(self, kind: CheckKind, replicate: ReplicateRecorder) -> str:
        """Records the verdict on a finished blank or check soil, and returns it in words."""
        if not any(each.passed for each in replicate.scans):
            return "No scan was usable, so the check is still due."
        cause = self._judge_blank(replicate) if kind == "blank" else self._judge_soil(replicate)
        measurement = replicate.measurement
        self._store.verdicts.add(Verdict(kind, measurement.first_scan, not cause, measurement.number))
        if cause:
            return f"{cause} The results since the last good one are marked, and so are new ones until one passes."
        unjudged = [name for name in self._settings.soil if name not in replicate.predictor.units]
        if kind == "check" and unjudged:
            return f"The check soil passed, without {', '.join(unjudged)}, which the model does not predict."
        return f"The {CHECK_NAMES[kind]} passed."

    def _judge_blank(self, replicate: ReplicateRecorder) -> str:
        """Against the cleanest blank that each beam has given."""
        cleanest = dict(self._store.settings.cleanest_blanks)
        for each in replicate.scans:
            if isinstance(scan := each.scan, XrfScan) and each.passed:
                beam, share = f"{scan.instrument} {scan.voltage_kv:.0f} {scan.filter}", soil_line_share(scan)
                if share > (cleanest[beam] + _BLANK_RISE if beam in cleanest else _FIRST_BLANK_SHARE):
                    return (
                        f"The blank failed: {100 * share:.0f} % of its counts are in soil's lines. "
                        "Clean or replace the window."
                    )
                cleanest[beam] = min(share, cleanest.get(beam, share))
        self._store.settings.cleanest_blanks = cleanest
        return ""

    def _judge_soil(self, replicate: ReplicateRecorder) -> str:
        soil = ScannedSoil(
            [each.reduced for each in replicate.scans],
            library_field=replicate.predictor.any_field,
            preparation=replicate.measurement.preparation,
        )
        (prediction,) = replicate.predictor.predict([soil])
        if prediction.quality == "rejected":
            causes = map(changed_instrument_advice, rejecting_sensors(prediction.flags))
            return " ".join(["The check soil failed: the model rejected it.", *causes])
        if not (off := self._off_values(prediction)):
            return ""
        # Only if the other sensor finds the soil as it should be, or the soil itself may have changed.
        alone = {sensor: _only(soil, sensor) for sensor in prediction.sensors}
        own = zip(alone, replicate.predictor.predict([*alone.values()]))
        suspects = [sensor for sensor, answer in own if self._off_values(answer, skilled_only=True)]
        causes = map(changed_instrument_advice, suspects if len(suspects) == 1 else ())
        return " ".join([f"The check soil failed: {'; '.join(off)}.", *causes])

    def _off_values(self, prediction: Prediction, skilled_only: bool = False) -> list[str]:
        found = {name: value for name, value in prediction.values.items() if value is not None}
        if not skilled_only:
            found |= prediction.extrapolated
        return [
            f"{name} is {found[name]:.3g}, not {value:g} ± {tolerance:g}"
            for name, (value, tolerance) in self._settings.soil.items()
            if name in found and abs(found[name] - value) > tolerance
        ]


def _only(soil: ScannedSoil, sensor: Sensor) -> ScannedSoil:
    return replace(soil, scans=[scan for scan in soil.scans if scan.sensor == sensor])
