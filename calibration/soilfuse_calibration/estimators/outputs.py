"""What the graph outputs: estimates, their intervals, and each check's distance from its limit.

Estimates have one column for each head and attribute, head by head.
"""

from collections.abc import Sequence

import numpy as np

from soilfuse_calibration.data.samples import Samples
from soilfuse_calibration.estimators.attribute_fits import answer
from soilfuse_calibration.estimators.cross_validation import HeldOut, fit_domains
from soilfuse_calibration.estimators.estimate import Estimate
from soilfuse_calibration.estimators.fused_regressor import FusedRegressor
from soilfuse_calibration.graph.expression import Expr, concat
from soilfuse_calibration.preprocessing.counting_noise import CountingNoise, spread_over
from soilfuse_calibration.runtime.model_info import MOIST_SOIL, Attribute, Check
from soilfuse_calibration.uncertainty.domain import upper_limit
from soilfuse_calibration.uncertainty.intervals import HALF_WIDTH_DEVIATIONS, fit_intervals
from soilfuse_calibration.uncertainty.moisture import moistness
from soilfuse_calibration.uncertainty.reflectance_noise import ReflectanceNoise
from soilfuse_drivers.scans import Array

_DISAGREEMENT_FALSE_ALARMS = 0.005
_MOST_SKILL_LOST_TO_NOISE = 0.5  # of the variance that the model explains


class Outputs:
    """`apart` holds predictions for soils whose neighbours in the field were left out with them."""

    def __init__(
        self,
        regressor: FusedRegressor,
        samples: Samples,
        held_out: HeldOut,
        attributes: Sequence[Attribute],
        apart: HeldOut | None = None,
    ) -> None:
        layout = regressor.layout
        self._regressor, self._held_out, self._heads = regressor, held_out, layout.heads
        self._columns = np.arange(len(self._heads) * len(attributes)).reshape(len(self._heads), -1)
        self._weights = samples.weights[held_out.rows]
        self._targets = np.tile(held_out.targets, len(self._heads))
        self.intervals = fit_intervals(*self._errors(held_out, samples))
        if apart:
            self.intervals = self.intervals.covering(*self._errors(apart, samples))
        self._full = self._estimates(False)
        library = samples.spectra[spread_over(len(samples), min(len(samples), 500))]
        self.noise = CountingNoise(layout, regressor.spectra_, library) if layout.beams else None
        self._domains = fit_domains(regressor, samples)
        self._reflectance_noise = self._fit_reflectance_noise(library)
        self.by_name = self._for_this_scan()
        estimate = self.by_name["estimate"]
        half = self.intervals.half_width(estimate)
        if widening := self.by_name.get("widening"):
            half = half * widening
        lowest = np.tile([-np.inf if a.lowest is None else a.lowest for a in attributes], len(self._heads))
        highest = np.tile([np.inf if a.highest is None else a.highest for a in attributes], len(self._heads))
        self.by_name["lo"] = (estimate - half).at_least(lowest).at_most(highest)
        self.by_name["hi"] = (estimate + half).at_least(lowest).at_most(highest)
        distances = self._distances(samples, attributes)
        self.checks = [check for checks in distances for check in checks]
        self.by_name["distance"] = concat(list(distances.values()))

    def _estimates(self, *is_short: bool) -> Expr:
        """Every head's, for each of these kinds of scan."""
        names = [answer(head, kind) for kind in is_short for head in self._heads]
        return Estimate.side_by_side([self._regressor.estimates_[name] for name in names]).expression()

    def _unseen(self, is_short: bool, held_out: HeldOut | None = None) -> Array:
        predictions = (held_out or self._held_out).predictions
        return np.hstack([predictions[answer(head, is_short)] for head in self._heads])

    def _errors(self, held_out: HeldOut, samples: Samples) -> tuple[Array, Array, Array, Array]:
        """Estimates and lab values for each column, the rows' weights, and each column's count of soils."""
        targets, soils = np.tile(held_out.targets, len(self._heads)), samples.groups[held_out.rows]
        counts = np.array([len(np.unique(soils[known])) for known in np.isfinite(targets).T])
        return self._unseen(False, held_out), targets, samples.weights[held_out.rows], counts

    def _fit_reflectance_noise(self, library: Array) -> ReflectanceNoise | None:
        if "visnir" not in self._domains:
            return None
        wavelengths_nm = np.array(self._regressor.layout.wavelengths_nm)
        return ReflectanceNoise.of(self._regressor.spectra_, library, wavelengths_nm, self._domains["visnir"].signal)

    def _for_this_scan(self) -> dict[str, Expr]:
        """The estimates, and what both sensors' noise does to them."""
        outputs, shares = {"estimate": self._full}, []
        if self.noise:
            outputs["estimate"], share = self._for_this_live_time(self.noise)
            shares.append(share)
        if self._reflectance_noise:
            # Not a share of the usual width: an estimate that noise has pushed low would get a narrow interval.
            variance = self._reflectance_noise.variance(self._full)
            half = self.intervals.half_width(outputs["estimate"])
            shares.append(variance * HALF_WIDTH_DEVIATIONS**2 / (half * half))
            outputs["noise"] = variance * (1 / (_MOST_SKILL_LOST_TO_NOISE * self._explained_variance()))
        if shares:
            outputs["widening"] = (sum(shares[1:], shares[0]) + 1).map("Sqrt")
        return outputs

    def _explained_variance(self) -> Array:
        total = np.nanvar(self._targets, axis=0)
        explained = total - np.nanmean((self._unseen(False) - self._targets) ** 2, axis=0)
        return np.asarray(np.maximum(explained, 0.01 * total + 1e-150))

    def _for_this_live_time(self, noise: CountingNoise) -> tuple[Expr, Expr]:
        """Each attribute moves from the full scans' coefficients towards the short scans', as far as errs least.

        At a share s of the way, the squared error is 1 + own + 2 s cross + s² (cost + extra) times a full scan's.
        `cost` is what the change does to clean spectra, and the other terms are this scan's counting noise.
        Returns the estimates, and that squared error less 1.
        """
        if answer(self._heads[0], True) not in self._regressor.estimates_:
            return self._full, noise.excess @ self.intervals.noise_shares([self._full], noise)[0, 0]
        both = self._estimates(False, True)
        at_full = both[: self._columns.size]
        change = both[self._columns.size :] - at_full
        shares = self.intervals.noise_shares([at_full, change], noise)
        own, cross, extra = (noise.excess @ shares[pair] for pair in ((0, 0), (0, 1), (1, 1)))
        full = self._unseen(False)
        errors = np.maximum(np.nanmean((full - self._targets) ** 2, axis=0), 1e-300)
        curvature = extra + np.maximum(np.mean((self._unseen(True) - full) ** 2, axis=0) / errors, 1e-12)
        share = (cross * -1 / curvature).at_least(0).at_most(1)
        return at_full + change * share, own + share * (cross * 2 + share * curvature)

    def _distances(self, samples: Samples, attributes: Sequence[Attribute]) -> dict[tuple[Check, ...], Expr]:
        distances: dict[tuple[Check, ...], Expr] = {
            (Check(sensor, "beyond_library"), Check(sensor, "unlike_library")): domain.distances(
                self.noise if sensor == "xrf" else self._reflectance_noise
            )
            for sensor, domain in self._domains.items()
        }
        if self._reflectance_noise:
            distances[Check("visnir", "too_noisy"),] = self._reflectance_noise.beyond_measure()
        if self.noise and samples.has_wet.any():
            is_wet = np.arange(len(samples.origins)) >= len(samples)
            distances[MOIST_SOIL,] = moistness(
                self._regressor.training(samples), is_wet, samples.groups[samples.origins]
            )
        if self.noise:
            distances[Check("xrf", "count_rate"),] = self._count_rate(self.noise, samples.spectra[:])
        if any(both := [{"visnir", "xrf"} <= {*attribute.skilled} for attribute in attributes]):
            distances[Check("fused", "sensors_disagree"),] = self._disagreement(self._columns[1:, both])
        return distances

    def _count_rate(self, noise: CountingNoise, spectra: Array) -> Expr:
        """The rate may leave the library's range by what would move an estimate half its half width, up to 2×."""
        brighter = noise.rows.copy()
        brighter[:, noise.layout.columns("xrf")] *= np.exp(0.1)
        before, after = (self._regressor.run([self._full], rows)[0] for rows in (noise.rows, brighter))
        moved = np.mean(np.abs(after - before) / self.intervals.at(before), axis=0).max()
        margin = np.clip(0.05 / max(moved, 1e-9), 0.03, np.log(2))
        logs = noise.total_rates.map("Log")
        seen = self._regressor.run([logs], spectra)[0]
        low, high = seen.min(axis=0) - margin, seen.max(axis=0) + margin
        offsets: Expr = (logs - (low + high) / 2) * (2 / (high - low))
        return (offsets * offsets).reduce("Max")

    def _disagreement(self, columns: Array) -> Expr:
        """The squared differences between the two sensors' own estimates, over their held-out limit."""
        identity = np.eye(self._columns.size)
        contrast = identity[:, columns[0]] - identity[:, columns[1]]
        differences = self._unseen(False) @ contrast
        usual = np.maximum(np.sqrt(np.mean(differences**2, axis=0)), 1e-150)
        limit = upper_limit(((differences / usual) ** 2).sum(axis=1), self._weights, _DISAGREEMENT_FALSE_ALARMS)
        widening = self.by_name["widening"]
        scaled: Expr = self.by_name["estimate"] @ (contrast / usual / np.sqrt(limit))
        return (scaled / widening.take(columns[0]).at_least(widening.take(columns[1]))).reduce("SumSquare")
