"""The spectra of a survey's points, read from the store a page at a time and kept only as scores."""

from collections.abc import Iterator

import numpy as np

from soilfuse_calibration.data.library import Library
from soilfuse_calibration.data.streamed_library import StreamedLibrary
from soilfuse_calibration.data.tables.spooled_rows import in_blocks
from soilfuse_calibration.runtime.prepare import Preparer
from soilfuse_daemon.fields.model.geometry import evenly
from soilfuse_daemon.fields.model.spectra import Scorer, Scores
from soilfuse_daemon.fields.survey import Scanned, Survey
from soilfuse_daemon.prediction.stored_library import spectra_of
from soilfuse_daemon.store import Store
from soilfuse_drivers.scans import Array, Sensor

FEWEST_SPECTRA = 5
_LEAST_SHARE = 0.5  # of the points: a sensor that fewer have would be guessed at more than it is known
_LEARNT_FROM = 1000
_PAGE = 1000


def survey_scores(store: Store, survey: Survey) -> dict[Sensor, Scores]:
    """A stop on a track lends its XRF to the nearest point. Its vis-NIR is of a dish, unlike the track's."""
    scores = _scores(store, survey.points)
    fewest = _LEAST_SHARE * len(survey.points)
    if len(survey.stops) >= fewest and "xrf" not in scores and (xrf := _scores(store, survey.stops).get("xrf")):
        distances_m, nearest = survey.point_tree.query(survey.metres(survey.stops.degrees[xrf.points]))
        near = np.flatnonzero(distances_m <= survey.spacing.usual_m / 2)
        points, firsts = np.unique(nearest[near], return_index=True)
        scores["xrf"] = Scores(points, xrf.rows[near[firsts]], xrf.is_strange[near[firsts]])
    most = max((len(own.points) for own in scores.values()), default=0)
    return {
        sensor: own for sensor, own in scores.items() if len(own.points) >= max(_LEAST_SHARE * most, FEWEST_SPECTRA)
    }


def library_scores(library: StreamedLibrary) -> dict[Sensor, Scores]:
    some = library.at(evenly(len(library), _LEARNT_FROM))
    return _scored(some, zip(in_blocks(len(library)), library.blocks()))


def _scores(store: Store, scanned: Scanned) -> dict[Sensor, Scores]:
    rows = np.flatnonzero(scanned.is_fit)
    are_moving = bool(scanned.is_moving.all())
    some = spectra_of(store, scanned.numbers[rows[evenly(len(rows), _LEARNT_FROM)]].tolist(), are_moving)
    if len(rows) <= _LEARNT_FROM:
        return _scored(some, iter([(rows, some)]))
    pages = (rows[start : start + _PAGE] for start in range(0, len(rows), _PAGE))
    preparer = Preparer(some.layout)
    return _scored(
        some, ((page, spectra_of(store, scanned.numbers[page].tolist(), are_moving, preparer)) for page in pages)
    )


def _scored(some: Library, pages: Iterator[tuple[Array, Library]]) -> dict[Sensor, Scores]:
    scorers: dict[Sensor, Scorer] = {}
    for sensor in some.layout.sensors:
        own = some.only(sensor)
        whole = own.spectra[np.isfinite(own.spectra.sum(axis=1))]
        if len(whole) >= FEWEST_SPECTRA:
            scorers[sensor] = Scorer(own.layout, sensor, whole)
    if not scorers:
        return {}
    parts: dict[Sensor, list[tuple[Array, Array, Array]]] = {sensor: [] for sensor in scorers}
    for points, library in pages:
        for sensor, scorer in scorers.items():
            spectra = library.spectra[:, library.layout.columns(sensor)]
            if (is_whole := np.isfinite(spectra.sum(axis=1))).any():
                parts[sensor].append((points[is_whole], *scorer.score(spectra[is_whole])))
    return {sensor: Scores(*map(np.concatenate, zip(*own))) for sensor, own in parts.items()}
