"""Corrections on a store that no station is running on, as in an office."""

from typing import Any

from soilfuse_daemon.commands.corrections import CorrectionCommands
from soilfuse_daemon.commands.dispatch import Dispatcher
from soilfuse_daemon.commands.samples import SampleFinder
from soilfuse_daemon.commands.voiding import VoidingCommands
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.core.events import Events
from soilfuse_daemon.core.messages import Response
from soilfuse_daemon.core.turns import Turns
from soilfuse_daemon.prediction.resolver import Resolver
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_daemon.store.settings import FIRST_JOB
from soilfuse_drivers.errors import InputError


def usual_job(store: Store) -> str:
    """The current job, unless none was ever chosen and the store has only one."""
    names = store.jobs.all_names()
    return names[0] if len(names) == 1 and store.settings.job == FIRST_JOB else store.settings.job


def correct(store: Store, name: str, arguments: dict[str, Any]) -> Response:
    events = Events()
    finder, resolver = SampleFinder(store, Turns(events)), Resolver(store)
    handlers = {
        **VoidingCommands(store, finder, resolver).handlers(),
        **CorrectionCommands(store, finder, resolver, _cannot_finish).handlers(),
    }
    return Dispatcher(handlers, lambda: store.settings.xrays_may_be_on, events).execute(
        name, arguments | {"job": arguments["job"] or usual_job(store)}, Dialogue()
    )


def _cannot_finish(measurement: Measurement) -> None:
    raise InputError(f"Only a running station knows which files {measurement.sample} waits for.")
