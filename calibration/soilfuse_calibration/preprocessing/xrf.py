"""Steps for XRF spectra, for any number of beams."""

from typing import Literal

import numpy as np
from scipy import sparse

from soilfuse_calibration.graph.expression import Expr, concat
from soilfuse_calibration.preprocessing.counting_noise import library_seconds
from soilfuse_calibration.preprocessing.general import TINY, Positive
from soilfuse_calibration.preprocessing.peaks import MeanSpectrum, Window
from soilfuse_calibration.preprocessing.training import Signal, Step, Training
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array
from soilfuse_drivers.xray_lines import ANODE_L_ALPHA_KEV, K_ALPHA_KEV

Anode = Literal["Rh", "Ag", "Pd", "Mo", "W", "Ta", "Au"]
SOIL_ELEMENTS = (
    "Mg", "Al", "Si", "P", "S", "K", "Ca", "Ti", "V", "Cr", "Mn", "Fe", "Ni", "Cu", "Zn", "Rb", "Sr", "Y", "Zr",
    "Nb",
)  # fmt: skip


class Baseline(Step, frozen=True, tag="baseline"):
    """Subtract the continuum, found by SNIP: clip each channel to the mean of ever wider neighbours."""

    half_width: Positive = 0.6

    def transform(self, signal: Signal, training: Training) -> Signal:
        size = signal.expr.width
        reach = min(max(round(self.half_width / float(np.median(np.diff(signal.axis)))), 1), (size - 1) // 2)
        floor = signal.expr.take(np.clip(np.arange(-reach, size + reach), 0, size - 1))
        for i in range(1, reach + 1):
            clipped = floor[i:-i].at_most((floor[: -2 * i] + floor[2 * i :]) * 0.5)
            floor = concat([floor[:i], clipped, floor[-i:]])
        return Signal(signal.expr - floor[reach:-reach], signal.axis)


class Compton(Step, frozen=True, tag="compton"):
    """Divide each beam by the counts that the soil scattered from the tube.

    The window is `window_kev`, or the anode's Compton peak as the training spectra show it. A beam too low
    to have one uses another beam's. With none at all, the anode's scattered L line serves, or all counts.
    """

    window_kev: Window | None = None
    anode: Anode | None = None

    def apply(self, signals: list[Signal], training: Training) -> list[Signal]:
        return [Signal(signal.expr / by, signal.axis) for signal, by in zip(signals, self.scatter(training))]

    def scatter(self, training: Training) -> list[Expr]:
        """Each beam's divisor, from the raw spectra, so that earlier steps cannot empty its window."""
        beams = list(zip(training.signals("xrf"), _mean_spectra(training)))
        anode = self.anode or _anode(training)
        windows = [self.window_kev or (mean.compton(anode) if anode else None) for _, mean in beams]
        own = [_window_sum(raw, mean, window) for (raw, mean), window in zip(beams, windows)]
        if borrowed := next((total for total in reversed(own) if total), None):
            return [total or borrowed for total in own]
        if self.window_kev:
            raise InputError(
                f"The recipe's Compton window, {self.window_kev[0]:g}–{self.window_kev[1]:g} keV, holds no "
                "counts in any beam. Correct it, or remove window_kev to have the peak found."
            )
        return [
            _window_sum(raw, mean, mean.line(ANODE_L_ALPHA_KEV[anode]) if anode else None)
            or raw.expr.reduce("Sum").at_least(TINY)
            for raw, mean in beams
        ]


class Lines(Step, frozen=True, tag="lines"):
    """The areas of emission lines, divided by the Compton peak, and of the tube's three scatter peaks.

    A line is kept where its signal-to-noise ratio, net counts over the root of the background counts, is
    above `min_snr` in the library's mean spectrum (Tavares et al. 2021, section 2.3).
    """

    elements: tuple[str, ...] = SOIL_ELEMENTS
    net: bool = True
    min_snr: float = 10.0
    normalise_scatter: bool = True
    anode: Anode | None = None

    def __post_init__(self) -> None:
        if unknown := set(self.elements) - set(K_ALPHA_KEV):
            raise ValueError(f"no Kα line is known for {', '.join(sorted(unknown))}")

    def apply(self, signals: list[Signal], training: Training) -> list[Signal]:
        anode = self.anode or _anode(training)
        divisors = Compton(anode=self.anode).scatter(training)
        means, raws = _mean_spectra(training), training.signals("xrf")
        found = []
        for beam, (raw, mean, divisor) in enumerate(zip(raws, means, divisors)):
            seconds = library_seconds(training.layout, training.rows, beam)
            lines = [mean.line(K_ALPHA_KEV[element]) for element in self.elements]
            lines = [line for line in lines if mean.holds(line) and _snr(mean, line, seconds) > self.min_snr]
            scatter = _scatter_windows(mean, anode)
            if not lines and not scatter:
                continue
            matrix = np.column_stack(
                [mean.mask(line) - self.net * mean.background(line) for line in lines]
                + [mean.mask(window).astype(float) for window in scatter]
            )
            areas = raw.expr @ sparse.csc_array(matrix)
            if self.normalise_scatter or not scatter:
                areas = areas / divisor
            elif lines:
                areas = concat([areas[: len(lines)] / divisor, areas[len(lines) :]])
            found.append(Signal(areas, np.mean(lines + scatter, axis=1)))
        if not found:
            raise NoLinesError(
                f"No emission line stands {self.min_snr:g} times above its noise in the XRF spectra. "
                "Check that their headings are energies, or use a recipe without the lines step."
            )
        return found


class NoLinesError(InputError):
    """The spectra show no usable line."""


def _mean_spectra(training: Training) -> list[MeanSpectrum]:
    return [MeanSpectrum(axis, training.mean_row[columns]) for columns, axis in training.layout.parts("xrf")]


def _anode(training: Training) -> str | None:
    """The anode that a beam with a Compton peak shows, or failing that any beam."""
    found = [(mean.compton(mean.anode) is not None, mean.anode) for mean in _mean_spectra(training) if mean.anode]
    return max(found)[1] if found else None


def _window_sum(raw: Signal, mean: MeanSpectrum, window: Window | None) -> Expr | None:
    if window is None or not mean.holds(window):
        return None
    channels: Array = np.flatnonzero(mean.mask(window))
    return raw.expr[int(channels[0]) : int(channels[-1]) + 1].reduce("Sum").at_least(TINY)


def _snr(mean: MeanSpectrum, line: Window, seconds: float) -> float:
    background = float(mean.background(line) @ mean.rates) * seconds
    return float((mean.rates[mean.mask(line)].sum() * seconds - background) / np.sqrt(max(background, 1)))


def _scatter_windows(mean: MeanSpectrum, anode: str | None) -> list[Window]:
    if anode is None:
        return []
    windows = [mean.line(ANODE_L_ALPHA_KEV[anode])]
    if compton := mean.compton(anode):
        windows += [compton, mean.line(K_ALPHA_KEV[anode])]
    return [window for window in windows if mean.holds(window)]
