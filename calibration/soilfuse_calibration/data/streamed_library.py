"""A library whose spectra are read as they are needed, since a season's do not fit in memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from soilfuse_calibration.data.library import Library, common_ids, near_matches
from soilfuse_calibration.data.tables.spooled_rows import in_blocks
from soilfuse_calibration.runtime.layout import Layout
from soilfuse_calibration.runtime.model_info import Provenance
from soilfuse_calibration.runtime.notes import listed
from soilfuse_drivers.scans import Array


@dataclass(frozen=True, eq=False)
class StreamedLibrary:
    """`labels` is the library with no values in its spectra. `read` gives those, for some of its row numbers."""

    labels: Library
    read: Callable[[Array], Array]

    @classmethod
    def of(cls, library: Library) -> StreamedLibrary:
        return cls(replace(library, spectra=library.spectra[:, :0]), library.spectra.__getitem__)

    def __len__(self) -> int:
        return len(self.labels.ids)

    def at(self, rows: Array) -> Library:
        ids = [self.labels.ids[row] for row in rows.tolist()]
        return replace(self.labels, ids=ids, spectra=self.read(rows), live_time_s=self.labels.live_time_s[rows])

    def blocks(self) -> Iterator[Library]:
        """The next is read while the caller works on this one, so the caller must read nothing else meanwhile."""
        with ThreadPoolExecutor(1) as reader:
            yield from reader.map(self.at, in_blocks(len(self)), buffersize=2)

    def whole(self) -> Library:
        spectra = np.empty((len(self), self.labels.layout.width))
        for rows in in_blocks(len(self)):
            spectra[rows] = self.read(rows)
        return replace(self.labels, spectra=spectra)

    def only(self, kept: Array) -> StreamedLibrary:
        """The samples with these row numbers."""
        labels = self.labels.rows([self.labels.ids[row] for row in kept.tolist()])
        return StreamedLibrary(labels, lambda rows: self.read(kept[rows]))

    def onto(self, layout: Layout) -> StreamedLibrary:
        """The same samples on another layout's axes. If they do not cover those, it raises at once."""
        self.at(np.arange(0)).onto(layout)
        live_time_s = np.full((len(self), len(layout.beams)), np.nan)
        if len(self.labels.layout.beams) == len(layout.beams):
            live_time_s = self.labels.live_time_s[:, self.labels.layout.beams_as_in(layout)]
        labels = replace(self.labels, layout=layout, live_time_s=live_time_s)
        return StreamedLibrary(labels, lambda rows: self.at(rows).onto(layout).spectra)


def side_by_side(sources: Sequence[StreamedLibrary]) -> StreamedLibrary:
    """One library from a vis-NIR one and one for each beam, joined on the sample id."""
    if len(sources) == 1:
        return sources[0]
    labels = _joined_labels([source.labels for source in sources])
    own_rows = [_rows_of(labels.ids, source.labels.ids) for source in sources]

    def read(rows: Array) -> Array:
        return np.hstack([_or_missing(source.read, own[rows]) for source, own in zip(sources, own_rows)])

    live_times = [_or_missing(source.labels.live_time_s.__getitem__, own) for source, own in zip(sources, own_rows)]
    return StreamedLibrary(replace(labels, live_time_s=np.hstack(live_times)), read)


def _rows_of(ids: Sequence[str], among: Sequence[str]) -> Array:
    numbers = {sample: row for row, sample in enumerate(among)}
    return np.array([numbers.get(sample, -1) for sample in ids])


def _or_missing(read: Callable[[Array], Array], rows: Array) -> Array:
    """NaN for a row number of -1."""
    found = read(rows[rows >= 0])
    if len(found) == len(rows):
        return found
    values = np.full((len(rows), found.shape[1]), np.nan)
    values[rows >= 0] = found
    return values


def _joined_labels(parts: Sequence[Library]) -> Library:
    for part in parts[1:]:
        common_ids(parts[0].name, parts[0].ids, part.name, part.ids)
    ids = list(dict.fromkeys(sample for part in parts for sample in part.ids))
    layout = Layout(
        parts[0].layout.wavelengths_nm,
        tuple(axis for part in parts for axis in part.layout.energies_kev),
        tuple(beam for part in parts for beam in part.layout.beams),
    )
    notes = [note for part in parts for note in part.notes]
    flags: dict[str, list[str]] = {}
    for part in parts:
        flags |= {sample: flags.get(sample, []) + own for sample, own in part.flags.items()}
        held = set(part.ids)
        if lacking := [sample for sample in ids if sample not in held]:
            notes.append(f"{part.name} lacks {listed(lacking)}.{near_matches(lacking, part.ids)}")
    instruments = {sensor: names for part in parts for sensor, names in part.provenance.instruments.items()}
    return Library(
        name=" and ".join(part.name for part in parts),
        ids=ids,
        layout=layout,
        spectra=np.empty((len(ids), 0)),
        live_time_s=np.empty((len(ids), 0)),
        provenance=Provenance(instruments=instruments),
        notes=notes,
        flags=flags,
        places={sample: place for part in reversed(parts) for sample, place in part.places.items()},
    )
