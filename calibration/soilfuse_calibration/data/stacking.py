"""Several libraries as one, on the range that they all cover."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from soilfuse_calibration.data.library import Library
from soilfuse_calibration.data.streamed_library import StreamedLibrary
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.runtime.model_info import Provenance
from soilfuse_calibration.runtime.notes import listed
from soilfuse_calibration.runtime.prepare import covers_energies
from soilfuse_calibration.runtime.xrf_checks import same_setting
from soilfuse_drivers.axes import uncovered
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import SENSOR_NAMES, Array, Beam

_FEWEST_BANDS = 8


def stacked(sources: Sequence[StreamedLibrary]) -> StreamedLibrary:
    """One below the other, on the first one's axes. Sensors and ranges that any of them lacks are left out."""
    if len(sources) == 1:
        return sources[0]
    parts = [source.labels for source in sources]
    _check_ids_differ(parts)
    layout = _common_layout(parts)
    sources = [_with_live_times(source).onto(layout) for source in sources]
    starts = np.cumsum([0, *map(len, sources)])

    def read(rows: Array) -> Array:
        spectra = np.empty((len(rows), layout.width))
        for source, start in zip(sources, starts):
            is_own = (rows >= start) & (rows < start + len(source))
            spectra[is_own] = source.read(rows[is_own] - start)
        return spectra

    notes = [note for part in parts for note in (*part.notes, *_what_is_cut(part, layout))]
    if len(preparations := {part.provenance.preparation for part in parts} - {"unstated"}) > 1:
        notes.append(f"The sources' soils were prepared in different ways ({', '.join(sorted(preparations))}).")
    labels = Library(
        name=" and ".join(part.name for part in parts),
        ids=[sample for part in parts for sample in part.ids],
        layout=layout,
        spectra=np.empty((starts[-1], 0)),
        live_time_s=np.vstack([source.labels.live_time_s for source in sources]),
        provenance=_common_provenance([part.provenance for part in parts]),
        notes=notes,
        flags={sample: own for part in parts for sample, own in part.flags.items()},
        short_ids={sample: short for part in parts for sample, short in part.short_ids.items()},
        places={sample: place for part in parts for sample, place in part.places.items()},
    )
    return StreamedLibrary(labels, read)


def _with_live_times(source: StreamedLibrary) -> StreamedLibrary:
    """A scan that states none took its own table's time, which may not be the first table's."""
    usual = [beam.duration_s if beam else np.nan for beam in source.labels.layout.beams]
    stated = source.labels.live_time_s
    return replace(source, labels=replace(source.labels, live_time_s=np.where(np.isnan(stated), usual, stated)))


def _check_ids_differ(parts: Sequence[Library]) -> None:
    counts = Counter(sample for part in parts for sample in part.ids)
    if shared := [sample for sample, count in counts.items() if count > 1]:
        names = " and ".join(part.name for part in parts if shared[0] in part.ids)
        raise InputError(
            f"{names} both have {listed(shared, 3)}. Give different soils different ids, in the lab's tables too. "
            "Replicates of one soil belong in one table."
        )


def _common_layout(parts: Sequence[Library]) -> Layout:
    sensors = set.intersection(*(set(part.layout.sensors) for part in parts))
    if not sensors:
        raise InputError(f"{' and '.join(part.name for part in parts)} have no sensor in common. Calibrate each alone.")
    wavelengths_nm = _common_wavelengths(parts) if "visnir" in sensors else None
    if "xrf" not in sensors:
        return Layout.of(wavelengths_nm)
    first = parts[0]
    for part in parts:
        if len(part.layout.beams) != len(first.layout.beams):
            raise InputError(
                f"{first.name} has {len(first.layout.beams)} XRF beams, and {part.name} has {len(part.layout.beams)}. "
                "One model needs one set of beams."
            )
    numbers = range(len(first.layout.beams))
    return Layout.of(wavelengths_nm, [_common_energies(parts, i) for i in numbers], [_beam(parts, i) for i in numbers])


def _common_wavelengths(parts: Sequence[Library]) -> Array:
    bands = np.array(parts[0].layout.wavelengths_nm)
    for part in parts[1:]:
        bands = np.setdiff1d(bands, uncovered(np.array(part.layout.wavelengths_nm), bands))
    return _enough(bands, parts, "wavelengths")


def _common_energies(parts: Sequence[Library], beam: int) -> Array:
    energies, *others = (part.layout.parts_as_in(parts[0].layout, "xrf")[beam][1] for part in parts)
    for own in others:
        if not covers_energies(own, energies, None):
            energies = _enough(energies[(energies >= own[0]) & (energies <= own[-1])], parts, "energies")
    return energies


def _enough(axis: Array, parts: Sequence[Library], what: str) -> Array:
    if len(axis) < _FEWEST_BANDS:
        names = " and ".join(part.name for part in parts)
        raise InputError(f"{names} have almost no {what} in common. Calibrate each alone.")
    return axis


def _beam(parts: Sequence[Library], number: int) -> Beam | None:
    beams = (part.layout.beams[part.layout.beams_as_in(parts[0].layout)[number]] for part in parts)
    stated = [(part.name, beam) for part, beam in zip(parts, beams) if beam]
    for name, beam in stated:
        if not same_setting(stated[0][1], beam):
            raise InputError(
                f"{stated[0][0]} was scanned at {stated[0][1]}, and {name} at {beam}. One model needs one set of beams."
            )
    return stated[0][1] if stated else None


def _what_is_cut(part: Library, layout: Layout) -> list[str]:
    notes = []
    for sensor in part.layout.sensors:
        name, unit = SENSOR_NAMES[sensor], "nm" if sensor == "visnir" else "keV"
        if sensor not in layout.sensors:
            notes.append(f"{part.name}: its {name} is not used, since not every source has one.")
        for (_, own), (_, common) in zip(part.layout.parts_as_in(layout, sensor), layout.parts(sensor)):
            if len(uncovered(common, own)):
                notes.append(
                    f"{part.name}: its {name} is cut to what every source covers, {common[0]:g}–{common[-1]:g} {unit}."
                )
    return notes


def _common_provenance(each: Sequence[Provenance]) -> Provenance:
    """Where the first source's instrument is unknown, so is the library's."""
    preparations = {own.preparation for own in each}
    instruments = {
        sensor: tuple(dict.fromkeys(name for own in each for name in own.instruments.get(sensor, ())))
        for sensor in each[0].instruments
    }
    is_synthetic = any(own.synthetic for own in each)
    return Provenance(preparations.pop() if len(preparations) == 1 else "unstated", instruments, is_synthetic)
