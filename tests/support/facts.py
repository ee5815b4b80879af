"""Results as published, and as worked out afresh from a store's facts."""

import msgspec

from soilfuse_daemon.prediction import rules
from soilfuse_daemon.prediction.checked_scans import ScanChecker
from soilfuse_daemon.prediction.result import results_from
from soilfuse_daemon.prediction.stored_models import StoredModels
from soilfuse_daemon.store import Store
from support.station import stored_results

NUMBERING = ("revision", "station", "stream", "seq")


def _content(result):
    return {key: value for key, value in result.items() if key not in NUMBERING} | {"flags": sorted(result["flags"])}


def published(state):
    """By id, each newest revision without its numbering."""
    return {result["id"]: _content(result) for result in stored_results(state)}


def afresh(state):
    """The same, with no stale mark, no earlier revision and nothing that the station remembers."""
    results = {}
    with Store(state) as store:
        models = StoredModels(store)
        for number in range(1, store.measurements.count() + 1):
            facts = store.facts.of(number)
            if facts.measurement.stage == "done":
                predictor, is_soil = models.of(facts.measurement), facts.measurement.kind != "blank"
                scans = ScanChecker(store.scans).stored(rules.counted_scans(facts), predictor, is_soil)
                (result,) = results_from([(facts, scans)], predictor)
                results[result.id] = _content(msgspec.to_builtins(result))
    return results
