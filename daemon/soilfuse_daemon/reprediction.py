"""Running stored scans through a new model."""

from collections import Counter

from soilfuse_calibration.flags import advice, fails
from soilfuse_calibration.model import Model
from soilfuse_daemon.results import Results, in_batches
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError


def repredict_stored(
    store: Store, model: Model, content: bytes, name: str, selection: Selection
) -> tuple[Counter[str], int]:
    """Returns the new revisions' count by quality, and how many measurements were left as they are.

    A measurement is left if the model can use none of its scans: a wrong model must not wipe out good results.
    """
    results = Results(store)
    predictor = results.predictor_for(model, name)
    numbers = store.measurements.numbers(selection)
    if not numbers:
        raise InputError(
            f"The selection has no measurements. The store's jobs are {', '.join(store.measurements.jobs()) or 'none'}."
        )
    qualities: Counter[str] = Counter()
    cause = "It uses another sensor, or the scans were pruned."
    for batch in in_batches(numbers):
        scanned = {number: results.reduce(number, predictor) for number in batch}
        with store.transaction():
            for number, own in scanned.items():
                if any(reduced.values is not None for _, reduced in own.values()):
                    if not qualities:
                        results.keep_model(model, content)
                    qualities[results.issue(number, predictor, own).quality] += 1
                else:
                    cause = next(
                        (advice(flag) for _, reduced in own.values() for flag in reduced.flags if fails([flag])), cause
                    )
    if not qualities:
        raise InputError(
            f"{name} can use none of the {len(numbers)} measurements' scans, so nothing was changed. {cause}"
        )
    return qualities, len(numbers) - qualities.total()
