"""Preprocessing steps. Each is written once, as a graph fragment or a matrix, and named in recipes."""

from soilfuse_calibration.preprocessing.general import (
    Autoscale,
    Bin,
    MaxNormalise,
    SavitzkyGolay,
    Snv,
    SquareRoot,
    TotalNormalise,
    Trim,
)
from soilfuse_calibration.preprocessing.visnir import Absorbance, ContinuumRemoval, Detrend, Jump, Msc
from soilfuse_calibration.preprocessing.xrf import Baseline, Compton, Lines

_General = Autoscale | Bin | MaxNormalise | SavitzkyGolay | Snv | SquareRoot | TotalNormalise | Trim
VisNirStep = _General | Absorbance | ContinuumRemoval | Detrend | Jump | Msc
XrfStep = _General | Baseline | Compton | Lines
