"""A library from raw scans, whether they come from files or from a station's store."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from soilfuse_calibration.data.library import Library
from soilfuse_calibration.runtime.flags import advice, fails
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.runtime.model_info import Provenance
from soilfuse_calibration.runtime.notes import listed
from soilfuse_calibration.runtime.prepare import Preparer, ReferencedScan
from soilfuse_calibration.runtime.reflectance import white_level
from soilfuse_calibration.runtime.xrf_checks import is_beam
from soilfuse_drivers.axes import uncovered
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array, Beam, XrfScan

_FINEST_BAND_NM = 2.0
_SAMPLES_FOR_LAYOUT = 300


@dataclass(frozen=True)
class ScannedSamples:
    """`load` is called for each id as it is needed, since a season's raw scans do not fit in memory."""

    name: str
    ids: Sequence[str]
    load: Callable[[str], list[ReferencedScan]]


def library_from_scans(samples: ScannedSamples, preparer: Preparer | None = None) -> Library:
    """With no preparer, the axes and beams are those that the scans have in common."""
    own_layout = preparer is None
    preparer = preparer or Preparer(_common_layout(samples))
    layout = preparer.layout
    spectra, live_time_s = np.empty((len(samples.ids), layout.width)), np.empty((len(samples.ids), len(layout.beams)))
    flags: dict[str, list[str]] = {}
    instruments: dict[str, set[str]] = {}
    for row, sample in enumerate(samples.ids):
        scans = samples.load(sample)
        prepared = preparer.pool([preparer.reduce(each) for each in scans])
        spectra[row], live_time_s[row], flags[sample] = prepared.row, prepared.live_time_s, prepared.flags
        for each in scans:
            instruments.setdefault(each.scan.sensor, set()).add(each.scan.instrument)
    failures: dict[str, list[str]] = {}
    for sample, own in flags.items():
        for flag in own:
            if fails([flag]):
                failures.setdefault(flag, []).append(sample)
    notes = [f"Scans of {listed(ids)} are left out ({flag}). {advice(flag)}" for flag, ids in failures.items()]
    if own_layout:
        seconds = [
            float(np.median(each[np.isfinite(each)])) if np.isfinite(each).any() else 1.0 for each in live_time_s.T
        ]
        beams = tuple(
            beam and replace(beam, duration_s=round(time_s, 1)) for beam, time_s in zip(layout.beams, seconds)
        )
        layout = Layout(layout.wavelengths_nm, layout.energies_kev, beams)
    provenance = Provenance(instruments={sensor: tuple(sorted(names - {""})) for sensor, names in instruments.items()})
    return Library(samples.name, list(samples.ids), layout, spectra, live_time_s, provenance, notes, flags)


def _common_layout(samples: ScannedSamples) -> Layout:
    axes: dict[bytes, Array] = {}
    beams: list[tuple[Beam | None, list[XrfScan]]] = []
    some = samples.ids[:: len(samples.ids) // _SAMPLES_FOR_LAYOUT + 1]
    for referenced in (referenced for sample in some for referenced in samples.load(sample)):
        scan = referenced.scan
        if not isinstance(scan, XrfScan):
            axis = (
                scan.wavelengths_nm[np.isfinite(white_level(referenced.reference))]
                if referenced.reference
                else scan.wavelengths_nm
            )
            axes[axis.tobytes()] = axis
        elif same := [scans for beam, scans in beams if (is_beam(scan, beam) if beam else not scan.voltage_kv)]:
            same[0].append(scan)
        elif scan.voltage_kv and not scan.current_ua:
            raise InputError(
                f"{samples.name} has scans with a voltage but no current. Put {{ua}} in their names and in the pattern."
            )
        else:
            kv, ua = scan.voltage_kv, scan.current_ua
            beams.append((Beam(round(kv, 1), round(ua, 1), 0, scan.filter or "") if kv and ua else None, [scan]))
    # A beam that few samples have, such as an instrument's own check, is no part of the procedure.
    most = max((len(scans) for _, scans in beams), default=0)
    beams = sorted(
        (each for each in beams if len(each[1]) * 2 > most),
        key=lambda each: (each[0].voltage_kv, each[0].filter) if each[0] else (0, ""),
    )
    return Layout.of(
        _common_bands(axes.values(), samples.name),
        [scans[0].energies_kev for _, scans in beams],
        [beam for beam, _ in beams],
    )


def _common_bands(axes: Iterable[Array], name: str) -> Array | None:
    """Bands no finer than 2 nm or the pixels, over the range that every scan covers."""
    if not (axes := [axis for axis in axes if len(axis) > 8]):
        return None
    step = max(_FINEST_BAND_NM, float(np.ceil(np.quantile(np.diff(axes[0]), 0.98) - 1e-6)))
    bands = np.arange(np.ceil(axes[0][0] / step) * step, axes[0][-1] + 1e-6, step)
    for axis in axes:
        bands = np.setdiff1d(bands[(bands >= axis[0]) & (bands <= axis[-1])], uncovered(axis, bands))
    if len(bands) < 8:
        raise InputError(
            f"The vis-NIR scans in {name} have almost no wavelengths in common. Calibrate each instrument on its own."
        )
    return np.asarray(bands)
