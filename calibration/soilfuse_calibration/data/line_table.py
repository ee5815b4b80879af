"""Each XRF sample's net line areas, as `lines` writes them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from soilfuse_calibration.data.streamed_library import StreamedLibrary
from soilfuse_calibration.data.tables.writing import table_writer
from soilfuse_calibration.preprocessing.counting_noise import library_seconds, spread_over
from soilfuse_calibration.preprocessing.line_areas import line_weights
from soilfuse_calibration.preprocessing.peaks import MeanSpectrum
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array

_SAMPLES_FOR_THE_MEAN = 500


@dataclass(frozen=True, eq=False)
class _BeamLines:
    """`weights` are (channels, names). `seconds` stands in for a live time that a sample lacks."""

    names: list[str]
    columns: slice
    weights: Array
    seconds: float

    def areas_and_errors(self, spectra: Array, live_time_s: Array) -> Array:
        rates, seconds = spectra[:, self.columns], np.nan_to_num(live_time_s, nan=self.seconds)
        errors = np.sqrt(np.maximum(rates, 0) @ self.weights**2 / seconds[:, None])
        return np.dstack([rates @ self.weights, errors]).reshape(len(rates), -1)


def write_lines(path: Path, library: StreamedLibrary) -> list[str]:
    """In counts a second, each with its standard counting error. Returns notes."""
    labels = library.labels
    if not labels.layout.beams:
        raise InputError(f"{labels.name} has no XRF spectra.")
    some = library.at(spread_over(len(library), min(len(library), _SAMPLES_FOR_THE_MEAN))).spectra
    beams = [_beam_lines(labels.layout, some, number) for number in range(len(labels.layout.beams))]
    headings = [name + ending for beam in beams for name in beam.names for ending in ("", "_error")]
    with table_writer(path, ["id", "flags", *headings]) as write:
        for block in library.blocks():
            numbers = np.hstack([own.areas_and_errors(block.spectra, t) for own, t in zip(beams, block.live_time_s.T)])
            for sample, row in zip(block.ids, numbers.tolist()):
                write([sample, ";".join(labels.flags.get(sample, ()))], (float(f"{value:.6g}") for value in row))
    return [
        f"The live time is unknown, so the errors are for the {own.seconds:.0f} s that the spectra's noise suggests. "
        "To state it, give --beam."
        for own, stated, seconds in zip(beams, labels.layout.beams, labels.live_time_s.T)
        if stated is None and np.isnan(seconds).all()
    ]


def _beam_lines(layout: Layout, rows: Array, number: int) -> _BeamLines:
    (columns, energies), beam = layout.parts("xrf")[number], layout.beams[number]
    rows = rows[np.isfinite(rows[:, columns].sum(axis=1))]
    mean = MeanSpectrum(energies, rows[:, columns].sum(axis=0) / max(len(rows), 1))
    if not (weights := line_weights(mean, beam.voltage_kv if beam else None)):
        raise InputError(f"XRF beam {number + 1} has no usable scan with an element's line.")
    names = list(weights)
    if len(layout.beams) > 1:
        names = [f"{name}_{beam.voltage_kv:g}kV" if beam else f"{name}_beam{number + 1}" for name in names]
    return _BeamLines(names, columns, np.column_stack(list(weights.values())), library_seconds(layout, rows, number))
