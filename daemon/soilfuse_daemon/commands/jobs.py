"""Changing the job. It needs only the store, so it works with or without a running station."""

from collections.abc import Sequence

from soilfuse_calibration.runtime.area import Area
from soilfuse_daemon.prediction.resolver import Resolver
from soilfuse_daemon.store import Store
from soilfuse_drivers.errors import InputError


def change_job(
    store: Store, resolver: Resolver, name: str, library_field: str | None, is_surveying: bool, areas: Sequence[Area]
) -> str:
    """`areas` are those of the installed models. Returns what changed, in words."""
    if is_surveying and name != store.settings.job:
        raise InputError(
            f"The survey of job {store.settings.job} is running, and would run on into job {name}. "
            "End it first (`soilfuse survey stop`)."
        )
    last_seq = store.outbox.last_seq(store.settings.stream)
    if library_field is not None:
        named = [area for area in areas if area.fields]
        if library_field and named and not any(library_field in area.fields for area in named):
            named[0].check_field(library_field)
        store.jobs.set_library_field(name, library_field or None)
        resolver.resolve_all()
    store.settings.job = name
    message = f"The job is {name}."
    if field := store.jobs.library_field(name):
        message += f" Its soil is taken to be from the library's field {field}."
    if revised := store.outbox.last_seq(store.settings.stream) - last_seq:
        message += f" {revised} results are revised."
    return message
