"""Steps for either sensor. Positions and widths are in the axis's unit: nm or keV."""

from functools import lru_cache
from math import factorial, inf
from typing import Annotated

import numpy as np
from msgspec import Meta
from scipy import sparse

from soilfuse_calibration.graph.expression import concat
from soilfuse_calibration.preprocessing.training import Signal, Step, Training
from soilfuse_drivers.axes import segments
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

TINY = 1e-12  # keeps a flat or empty spectrum finite; the domain check rejects it
Positive = Annotated[float, Meta(gt=0)]


class Trim(Step, frozen=True, tag="trim"):
    """Keep the part from `low` to `high`."""

    low: float = -inf
    high: float = inf

    def transform(self, signal: Signal, training: Training) -> Signal:
        keep = slice(int(np.searchsorted(signal.axis, self.low)), int(np.searchsorted(signal.axis, self.high, "right")))
        if keep.stop - keep.start < 3:
            raise InputError(
                f"The recipe trims to {self.low:g}–{self.high:g}, but the spectra cover "
                f"{signal.axis[0]:g}–{signal.axis[-1]:g}. Change the recipe's trim step."
            )
        return Signal(signal.expr[keep], signal.axis[keep])


class Bin(Step, frozen=True, tag="bin"):
    """Add neighbours up into bins of about `width`. No bin reaches across a gap."""

    width: Positive

    def transform(self, signal: Signal, training: Training) -> Signal:
        parts = segments(signal.axis)
        size = round(self.width / float(np.median(np.diff(signal.axis))))
        size = min(size, *((part.stop - part.start) // 3 for part in parts))
        if size <= 1:
            return signal
        pooled = [signal.expr[part].pool(size) for part in parts]
        axes = [signal.axis[part][: expr.width * size] for part, expr in zip(parts, pooled)]
        return Signal(concat(pooled), np.concatenate(axes).reshape(-1, size).mean(axis=1))


class Snv(Step, frozen=True, tag="snv"):
    """Standard normal variate: each spectrum to mean 0 and standard deviation 1."""

    def transform(self, signal: Signal, training: Training) -> Signal:
        centred = signal.expr - signal.expr.reduce("Mean")
        deviation = (centred.reduce("SumSquare") / centred.width).at_least(TINY**2).map("Sqrt")
        return Signal(centred / deviation, signal.axis)


class MaxNormalise(Step, frozen=True, tag="max"):
    """Divide each spectrum by its largest absolute value."""

    def transform(self, signal: Signal, training: Training) -> Signal:
        largest = signal.expr.reduce("Max").at_least(signal.expr.reduce("Min") * -1)
        return Signal(signal.expr / largest.at_least(TINY), signal.axis)


class TotalNormalise(Step, frozen=True, tag="total"):
    """Divide each spectrum by its sum."""

    def transform(self, signal: Signal, training: Training) -> Signal:
        return Signal(signal.expr / signal.expr.reduce("Sum").at_least(TINY), signal.axis)


class SquareRoot(Step, frozen=True, tag="sqrt"):
    """Gives every XRF channel the same counting noise, so that iron does not drown the small peaks."""

    def transform(self, signal: Signal, training: Training) -> Signal:
        return Signal(signal.expr.at_least(0).map("Sqrt"), signal.axis)


class Autoscale(Step, frozen=True, tag="autoscale"):
    """Divide each variable by its standard deviation over the training samples."""

    def transform(self, signal: Signal, training: Training) -> Signal:
        deviation = training.values(signal.expr).std(axis=0)
        varies = deviation > TINY * deviation.max()
        return Signal(signal.expr * (varies / np.where(varies, deviation, 1)), signal.axis)


class SavitzkyGolay(Step, frozen=True, tag="savgol"):
    """Smooth or differentiate by local polynomials, over `window` points or a `width` of axis.

    The polynomials are fitted to the axis's true values and never across a gap.
    """

    window: Annotated[int, Meta(ge=3, le=1001)] | None = None
    width: Positive | None = None
    order: Annotated[int, Meta(ge=0, le=6)] = 2
    derivative: Annotated[int, Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        if (self.window is None) == (self.width is None):
            raise ValueError("savgol takes either window (points) or width (nm or keV)")
        if self.window is not None and (self.window % 2 == 0 or self.window <= self.order):
            raise ValueError("savgol's window must be odd and larger than its order")
        if self.derivative > self.order:
            raise ValueError("savgol's derivative cannot exceed its order")

    def transform(self, signal: Signal, training: Training) -> Signal:
        return Signal(signal.expr @ self.matrix(signal.axis), signal.axis)

    def matrix(self, axis: Array) -> sparse.csc_array:
        points = (self.width or 0) / float(np.median(np.diff(axis)))
        window = self.window or max(int(points / 2), self.order // 2 + 1) * 2 + 1
        return _savgol_matrix(axis.tobytes(), window, self.order, self.derivative)


@lru_cache(maxsize=64)
def _savgol_matrix(axis_bytes: bytes, window: int, order: int, derivative: int) -> sparse.csc_array:
    axis = np.frombuffer(axis_bytes)
    blocks = [_savgol_block(axis[part], window, order, derivative) for part in segments(axis)]
    return sparse.csc_array(sparse.block_diag(blocks))


def _savgol_block(axis: Array, window: int, order: int, derivative: int) -> sparse.csc_array:
    size = len(axis)
    window = min(window, size)
    if derivative >= window:
        return sparse.csc_array((size, size))
    neighbours = np.clip(np.arange(size) - window // 2, 0, size - window)[:, None] + np.arange(window)
    offsets = axis[neighbours] - axis[:, None]
    reach = np.abs(offsets).max(axis=1, keepdims=True)
    design = (offsets / reach)[:, :, None] ** np.arange(min(order + 1, window))
    taps = np.linalg.pinv(design)[:, derivative] * factorial(derivative) / reach**derivative
    return sparse.csc_array((taps.ravel(), neighbours.ravel(), np.arange(size + 1) * window), (size, size))
