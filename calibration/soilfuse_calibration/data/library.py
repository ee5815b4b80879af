"""A library: one row of spectra for each sample, from tables, files or a station's store."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from soilfuse_calibration.runtime.area import Place
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.runtime.model_info import Preparation, Provenance
from soilfuse_calibration.runtime.notes import listed
from soilfuse_calibration.runtime.prepare import check_coverage
from soilfuse_drivers.axes import band_means, rebin
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.scans import Array, Sensor


@dataclass(frozen=True, eq=False)
class Library:
    """Spectra, one row a sample.

    Attributes
    ----------
    ids : list of str
        A sample from a station's store has the id job/sample, and `short_ids` gives it without the job.
    layout : Layout
    spectra : ndarray of shape (samples, values)
        NaN where a sample lacks a sensor.
    live_time_s : ndarray of shape (samples, beams)
        NaN if unknown.
    notes : list of str
        What was assumed or left out in reading.
    flags : dict of id to list of str
    places : dict of id to (lat, lon)
    """

    name: str
    ids: list[str]
    layout: Layout
    spectra: Array
    live_time_s: Array
    provenance: Provenance = field(default_factory=Provenance)
    notes: list[str] = field(default_factory=list)
    flags: dict[str, list[str]] = field(default_factory=dict)
    short_ids: dict[str, str] = field(default_factory=dict)
    places: dict[str, Place] = field(default_factory=dict)
    jobs: dict[str, str] = field(default_factory=dict)

    def rows(self, ids: Sequence[str]) -> Library:
        """The samples with these ids, in this order."""
        if list(ids) == self.ids:
            return self
        numbers = {sample: row for row, sample in enumerate(self.ids)}
        keep = [numbers[sample] for sample in ids]
        return replace(self, ids=list(ids), spectra=self.spectra[keep], live_time_s=self.live_time_s[keep])

    def prepared_as(self, preparation: Preparation) -> Library:
        """The same samples, said to have been prepared in this way."""
        return replace(self, provenance=msgspec.structs.replace(self.provenance, preparation=preparation))

    def only(self, sensor: Sensor) -> Library:
        """The same samples, with one sensor's values."""
        layout = self.layout
        own = Layout(layout.wavelengths_nm) if sensor == "visnir" else Layout((), layout.energies_kev, layout.beams)
        return replace(
            self,
            layout=own,
            spectra=self.spectra[:, layout.columns(sensor)],
            live_time_s=self.live_time_s[:, : len(own.beams)],
        )

    def onto(self, layout: Layout) -> Library:
        """The same samples on another layout's axes. A sensor that this library lacks is NaN."""
        order = self.layout.beams_as_in(layout)
        has_its_axes = (layout.wavelengths_nm, layout.energies_kev) == (
            self.layout.wavelengths_nm,
            self.layout.energies_kev,
        )
        if has_its_axes and order == sorted(order):
            return replace(self, layout=layout)
        spectra = np.full((len(self.ids), layout.width), np.nan)
        live_time_s = np.full((len(self.ids), len(layout.beams)), np.nan)
        shared = [sensor for sensor in layout.sensors if sensor in self.layout.sensors]
        if not shared:
            raise InputError(f"The model takes {layout.sensors[0]} spectra, and {self.name} holds none.")
        if "xrf" in shared:
            if len(self.layout.beams) != len(layout.beams):
                raise InputError(
                    f"The model takes {len(layout.beams)} XRF beams, and {self.name} holds {len(self.layout.beams)}. "
                    "Give one --xrf table for each, in the order used to calibrate."
                )
            live_time_s = self.live_time_s[:, order]
        for sensor in shared:
            for (own, source), (columns, target) in zip(self.layout.parts_as_in(layout, sensor), layout.parts(sensor)):
                check_coverage(sensor, source, target, self.name)
                if np.array_equal(source, target):
                    spectra[:, columns] = self.spectra[:, own]
                    continue
                resample = band_means if sensor == "visnir" else rebin
                for row, values in enumerate(self.spectra[:, own]):
                    spectra[row, columns] = resample(values, source, target)
        return replace(self, layout=layout, spectra=spectra, live_time_s=live_time_s)


def common_ids(name: str, ids: Sequence[str], other_name: str, other_ids: Sequence[str]) -> list[str]:
    others = set(other_ids)
    common = [sample for sample in ids if sample in others]
    if not common:
        raise InputError(
            f"{name} and {other_name} have no id in common: one has {listed(ids, 3)}; the other {listed(other_ids, 3)}."
            f"{near_matches(ids, other_ids)} Make the ids agree, or name their columns (`--id FILE=COLUMN`)."
        )
    return common


def near_matches(ids: Sequence[str], other_ids: Sequence[str]) -> str:
    """A sentence on ids that differ only in case, punctuation or leading zeros. They are never joined."""

    def loose(sample: str) -> tuple[str, ...]:
        return tuple(part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", sample.casefold().removesuffix(".0")))

    others = {loose(sample): sample for sample in other_ids}
    pairs = [f'"{sample}" and "{other}"' for sample in ids if (other := others.get(loose(sample), sample)) != sample]
    return f" These nearly match: {listed(pairs, 5)}." if pairs else ""
