"""Repredicting a job, and a backup."""

import tempfile
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from soilfuse_daemon.commands.dispatch import Reply
from soilfuse_daemon.interfaces.web.tasks import Backup, Repredict
from soilfuse_daemon.maintenance import backup
from soilfuse_daemon.page_tasks.desk import Desk
from soilfuse_daemon.prediction.reprediction import Reprediction
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError


def repredict(task: Repredict, desk: Desk) -> Reply:
    plans = [
        Reprediction(desk.store, Path(path).read_bytes(), f"The {mode} model", Selection(task.job, mode=mode))
        for mode, path in desk.order.models.items()
        if desk.store.measurements.has(task.job, mode)
    ]
    if not plans:
        raise InputError("That needs a model, and scans in this job.")
    losses = " ".join(filter(None, (plan.losses() for plan in plans)))
    if losses and not task.may_lose_values:
        return Reply(f"{losses} Nothing was changed.", {"would_lose_values": True})
    for plan in plans:
        plan.apply()
    return Reply("\n".join(plan.summary() for plan in plans))


def back_up(task: Backup, desk: Desk) -> Reply:
    """Whoever has the page's link can fetch it, so it has no password, key or token."""
    settings = desk.order.settings
    out = desk.download(settings["station"], f"{datetime.now(UTC):%Y-%m-%d}", ending="zip")
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder) / "station.toml"
        config.write_bytes(msgspec.toml.encode(_without_nulls(settings)))
        count = backup.write_backup(config, out, with_secrets=False)
    return Reply(f"It has {count:,} measurements, the models and the settings, except for the broker's.")


def _without_nulls(settings: dict[str, Any]) -> dict[str, Any]:
    """TOML has none, and a key that is left out has that default."""
    given = {key: value for key, value in settings.items() if value is not None}
    return {key: _without_nulls(value) if isinstance(value, dict) else value for key, value in given.items()}
