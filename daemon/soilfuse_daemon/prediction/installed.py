"""The station's model for each mode. A changed file takes over only once it has passed its checks."""

import logging
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import get_args

from soilfuse_calibration.runtime.model import Model
from soilfuse_daemon.core.config import Config
from soilfuse_daemon.core.events import Events
from soilfuse_daemon.core.messages import Mode
from soilfuse_daemon.prediction.predictor import Predictor
from soilfuse_daemon.store.models import ModelTable
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.output import replacing

log = logging.getLogger(__name__)


class InstalledModels:
    """Each one in use is also kept in the `stored` models, so that its results can be worked out again.

    Each of `checks` raises an InputError for a new model that the instruments do not cover.
    """

    def __init__(self, config: Config, events: Events, stored: ModelTable | None = None) -> None:
        self.checks: list[Callable[[Mode, Predictor], None]] = []
        self._config, self._events, self._stored = config, events, stored
        self._unkept: dict[Mode, bytes] = {}
        self._lock = threading.Lock()
        self._seen = {mode: self._stamp(mode) for mode in get_args(Mode)}
        self._predictors: dict[Mode, Predictor] = {}
        for mode in get_args(Mode):
            path = config.model_path(mode)
            is_named = getattr(config.models, mode) is not None
            self._predictors[mode] = (
                self._predictor(mode, Model.load(path), str(path)) if is_named or path.exists() else Predictor()
            )
            self._keep(mode)

    def __getitem__(self, mode: Mode) -> Predictor:
        """With no model of its own, moving mode uses the station's vis-NIR, and flags any known mismatch."""
        own, station = self._predictors[mode], self._predictors["station"]
        return station if own.model is None and station.uses("visnir") else own

    def path_in_use(self, mode: Mode) -> Path | None:
        if self[mode].model is None:
            return None
        return self._config.model_path(mode if self._predictors[mode].model else "station")

    def install(self, mode: Mode, data: bytes, name: str) -> Predictor:
        """Checks a model, then puts it in the mode's file. The one that it replaces is kept beside it."""
        path = self._config.model_path(mode)
        with self._lock:
            predictor = self._predictor(mode, Model(data, name), name)
            self._check(mode, predictor)
            with replacing(path) as temporary:
                temporary.write_bytes(data)
                if (old := self._predictors[mode].model) and path.exists():
                    shutil.copyfile(path, path.with_suffix(f".{old.id}.onnx"))
            self._seen[mode] = self._stamp(mode)
            self._take(mode, predictor)
        return predictor

    def reload_changed(self) -> None:
        with self._lock:
            for mode in get_args(Mode):
                if (stamp := self._stamp(mode)) == self._seen[mode]:
                    if mode in self._unkept:
                        self._keep(mode)
                    continue
                self._seen[mode], path = stamp, self._config.model_path(mode)
                try:
                    predictor = self._predictor(mode, Model.load(path), str(path))
                    self._check(mode, predictor)
                except InputError as error:
                    self._events.warn(f"model:{mode}", f"The {mode} model was not changed. {error}")
                else:
                    self._take(mode, predictor)

    def _take(self, mode: Mode, predictor: Predictor) -> None:
        self._predictors[mode] = predictor
        self._unkept.pop(mode, None)
        self._keep(mode)
        log.info("The %s model is now %s.", mode, predictor.model_id)
        self._events.warn(f"model:{mode}", None)
        self._events.changed()

    def _check(self, mode: Mode, predictor: Predictor) -> None:
        for check in self.checks:
            check(mode, predictor)

    def _keep(self, mode: Mode) -> None:
        """A full disk must not stop the station, so this is tried until it works. The file may change meanwhile."""
        with suppress(OSError):
            if self._stored and (model := self._predictors[mode].model):
                content = self._unkept[mode] = self._unkept.get(mode) or self._config.model_path(mode).read_bytes()
                self._stored.add(model.id, content, self._config.procedure.beams if mode == "station" else ())
                del self._unkept[mode]

    def _predictor(self, mode: Mode, model: Model, name: str) -> Predictor:
        if mode == "moving" and "visnir" not in model.layout.sensors:
            raise InputError(f"{name} has no vis-NIR part, and moving mode has nothing else.")
        stated = [each.beam() for each in self._config.procedure.beams] if mode == "station" else []
        predictor = Predictor(model, stated, name)
        if mode == "station" and self._config.xrf:
            predictor.beams(self._config.procedure)
        unknown = [each for each in self._config.procedure.attributes if each not in predictor.units]
        if mode == "station" and unknown:
            raise InputError(
                f"{name} does not predict {', '.join(unknown)}, for which scans are to be long enough "
                f"(`[procedure] attributes`). It predicts {', '.join(predictor.units)}."
            )
        soil = self._config.checks.soil
        if mode == "station" and soil and not soil.keys() & predictor.units.keys():
            raise InputError(f"{name} predicts none of the check soil's {', '.join(soil)} (`[checks] soil`).")
        return predictor

    def _stamp(self, mode: Mode) -> tuple[int, int] | None:
        path: Path = self._config.model_path(mode)
        try:
            return path.stat().st_mtime_ns, path.stat().st_size
        except OSError:
            return None
