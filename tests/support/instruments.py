"""A library as a second, simulated instrument would have scanned it."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from soilfuse_calibration.runtime.xrf_checks import energy_gain
from soilfuse_drivers.axes import rebin

OTHER_XRFS = {
    "the same XRF again": {},
    "a window that loses 2 % at Ca": {"loss_at_ca": 0.02},
    "10 % at Ca, 1 % more gain, 15 % wider peaks": {"loss_at_ca": 0.1, "gain": 1.01, "blur_kev": 0.036},
}


def through_another_xrf(library, loss_at_ca=0.0, gain=1.0, blur_kev=0.0, brightness=1.0, seed=0):
    """With a second scan's counting noise, and the energy scale put right as reading a table does."""
    spectra, rng = library.spectra.copy(), np.random.default_rng(seed)
    for (columns, kev), beam in zip(library.layout.parts("xrf"), library.layout.beams):
        passed = brightness * (1 - loss_at_ca) ** ((3.69 / np.maximum(kev, 0.5)) ** 3)
        for rates in spectra[:, columns]:
            seen = np.interp(kev / gain, kev, rates * passed) / gain
            if blur_kev:
                seen = ndimage.gaussian_filter1d(seen, blur_kev / (kev[1] - kev[0]))
            counts = rng.poisson(seen * beam.duration_s).astype(float)
            rates[:] = rebin(counts, kev, kev, energy_gain(counts, kev)) / beam.duration_s
    return replace(library, spectra=spectra)


def through_another_visnir(library, shift_nm=0.0, seed=0):
    """A white disc with a colour of its own, noise, and each dish packed anew."""
    ((columns, nm),), rng = library.layout.parts("visnir"), np.random.default_rng(seed)
    spectra = library.spectra.copy()
    for row in spectra[:, columns]:
        disc = 0.93 + 0.03 * np.sin(nm / 130) + 0.005 * np.sin(nm / 17)
        row[:] = np.interp(nm + shift_nm, nm, row) * disc * rng.normal(1, 0.005) * rng.normal(1, 2e-4, len(nm))
    return replace(library, spectra=spectra)
