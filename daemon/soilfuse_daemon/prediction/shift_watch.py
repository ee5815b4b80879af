"""The warning that an instrument seems to have changed, since it rejects one sample after another."""

from soilfuse_calibration.runtime.instrument_shift import RejectionTally
from soilfuse_daemon.core.events import Events
from soilfuse_daemon.prediction.installed import InstalledModels
from soilfuse_daemon.store import Store

_SAMPLES = 8


def warn_of_a_shift(store: Store, models: InstalledModels, events: Events) -> None:
    tally = RejectionTally()
    for result in store.results.latest_samples(store.settings.job, _SAMPLES):
        if result.model == models["station"].model_id:
            tally.add(result.sensors, result.flags)
    events.warn("instrument_shift", tally.advice())
