"""Giving positions to samples. It needs only the store, so it works with or without a running station."""

from soilfuse_calibration.runtime.notes import listed
from soilfuse_daemon.commands import arguments
from soilfuse_daemon.core.names import checked_name
from soilfuse_daemon.prediction import rules
from soilfuse_daemon.prediction.resolver import Resolver
from soilfuse_daemon.store import Store
from soilfuse_drivers.errors import InputError


def give_positions(store: Store, resolver: Resolver, command: arguments.Positions) -> str:
    """Returns what changed, in words."""
    job = command.job or store.settings.job
    is_new = job not in (store.settings.job, *store.jobs.all_names())
    revised, unmeasured, with_fix = 0, [], []
    with store.transaction():
        for name, place in command.places.items():
            if place == (0, 0):
                raise InputError(f"The position of {name} is 0, 0, which means no fix. Leave it out.")
            sample = checked_name(name, "sample id")
            found, before = store.measurements.find(job, sample), store.places.find(job, sample)
            store.places.add(job, sample, place, overrules_fix=command.replace_fixes)
            if found is None:
                unmeasured.append(sample)
            elif rules.place_of(found.fix, store.places.find(job, sample)) != place:
                with_fix.append(sample)
            elif found.stage == "done" and rules.place_of(found.fix, before) != place:
                revised += 1
    resolver.resolve_all()
    message = f"Job {job} has {len(command.places)} positions, and {revised} results are revised."
    if is_new:
        message += " That job is new: check its spelling."
    if with_fix:
        message += (
            f" These were measured in place, and keep their own GNSS fix: {listed(with_fix)}."
            " It can be overruled (`--replace-fixes`)."
        )
    if unmeasured:
        message += f" Not measured yet under these ids: {listed(unmeasured)}."
    return message
