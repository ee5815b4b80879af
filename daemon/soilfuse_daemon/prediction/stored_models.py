"""The model that a measurement is assigned, whether or not the station still runs it."""

from collections.abc import Callable
from functools import lru_cache

from soilfuse_calibration.runtime.model import Model
from soilfuse_daemon.core.messages import Mode
from soilfuse_daemon.prediction.predictor import Predictor
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_drivers.scans import Beam

NO_MODEL = Predictor()


class StoredModels:
    """`loaded` gives a mode's model that is in memory already, which spares loading it again."""

    def __init__(self, store: Store, loaded: Callable[[Mode], Predictor] = lambda mode: NO_MODEL) -> None:
        self._store, self._loaded = store, loaded
        self._load = lru_cache(maxsize=2)(self._read)

    def of(self, measurement: Measurement) -> Predictor:
        if measurement.model is None:
            return NO_MODEL
        loaded = self._loaded(measurement.mode)
        if measurement.mode == "moving":  # it has no beams
            return loaded if loaded.model_id == measurement.model else self._load(measurement.model, ())
        stated = tuple(each.beam() for each in self._store.models.beams(measurement.model))
        is_loaded = (loaded.model_id, loaded.stated_beams) == (measurement.model, stated)
        return loaded if is_loaded else self._load(measurement.model, stated)

    def _read(self, model_id: str, stated: tuple[Beam, ...]) -> Predictor:
        if (content := self._store.models.content(model_id)) is None:
            return NO_MODEL
        model = Model(content, f"The stored model {model_id}")
        if not stated and needs_stated_beams(model):
            stated = tuple(each.beam() for each in self._store.settings.beams)
        return Predictor(model, stated)


def needs_stated_beams(model: Model) -> bool:
    """Whether only a station's own settings can tell its beams apart."""
    return len(model.layout.beams) > 1 and None in model.layout.beams
