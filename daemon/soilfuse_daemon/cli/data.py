"""Commands on a station's store: export, repredict and prune. They work while it runs."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option, Typer, confirm

from soilfuse_daemon.cli import options as o
from soilfuse_drivers.errors import InputError

app = Typer()


@app.command()
def export(
    out: Annotated[
        Path | None, Option(help="A .csv, .geojson, .gpkg or .zip (shapefile) of the newest revisions.")
    ] = None,
    spectra: Annotated[Path | None, Option(help="A folder for the spectra, as tables that `calibrate` reads.")] = None,
    job: o.Job = None,
    since: o.Since = None,
    until: o.Until = None,
    mode: o.OnlyMode = None,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Write results or spectra to files."""
    from soilfuse_daemon.fields.export import export_results
    from soilfuse_daemon.store import Store

    if not (out or spectra):
        raise InputError("Give --out for the results, or --spectra for the spectra.")
    chosen = o.selection(job, since, until, mode)
    with Store(o.state_folder(state, config)) as store:
        if out:
            print(export_results(store, chosen, out))
        if spectra:
            from soilfuse_daemon.fields.spectra_export import export_spectra

            print(export_spectra(store, chosen, spectra))


@app.command()
def repredict(
    model: Annotated[Path, Option(help="The new model.")],
    job: o.Job = None,
    since: o.Since = None,
    until: o.Until = None,
    mode: o.OnlyMode = None,
    yes: Annotated[bool, Option("--yes", help="Go ahead although results would lose values or attributes.")] = False,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Run stored scans through a model, and publish what changes as new revisions. It asks before losing a value."""
    from soilfuse_calibration.runtime.model_info import MOST_MODEL_BYTES
    from soilfuse_daemon.prediction.reprediction import Reprediction
    from soilfuse_daemon.store import Store
    from soilfuse_drivers.io.text import read_bytes

    content = read_bytes(model, MOST_MODEL_BYTES)
    with Store(o.state_folder(state, config)) as store:
        plan = Reprediction(store, content, str(model), o.selection(job, since, until, mode))
        if (losses := plan.losses()) and not yes:
            if not sys.stdin.isatty():
                raise InputError(f"{losses} Nothing was changed. To go ahead, add --yes.")
            confirm(f"{losses} Go ahead?", abort=True)
        plan.apply()
    print(plan.summary())


@app.command()
def prune(
    job: o.Job = None,
    since: o.Since = None,
    until: o.Until = None,
    mode: o.OnlyMode = None,
    yes: Annotated[bool, Option("--yes", help="Delete them. Without it, only say how many.")] = False,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Delete raw scans to free the disk. Their results stay, and can never be predicted again."""
    from soilfuse_daemon.core.errors import DiskFullError
    from soilfuse_daemon.prediction.resolver import Resolver
    from soilfuse_daemon.store import Store

    if not (job or until):
        raise InputError("Say which scans to delete, with --job or --until.")
    with Store(o.state_folder(state, config)) as store:
        numbers = store.measurements.finished(o.selection(job, since, until, mode))
        if yes:
            with suppress(DiskFullError):  # what is stale is passed over, and the rest makes room
                Resolver(store).resolve_all()
            pruned = len(numbers) - store.scans.prune(numbers)
            print(f"Deleted the raw scans of {pruned} measurements. {store.free_bytes() / 1e6:,.0f} MB is free.")
            if pruned < len(numbers):
                print(f"{len(numbers) - pruned} were being measured or revised, and are left. Run this again.")
        else:
            print(
                f"This would delete the raw scans of {len(numbers)} measurements for good. "
                "Make a backup, then add --yes."
            )
