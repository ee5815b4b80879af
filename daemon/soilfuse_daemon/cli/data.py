"""Commands on a station's store: export, map, select, repredict and prune. They work while it runs."""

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


@app.command("map")
def make_map(
    out: Annotated[
        list[Path],
        Option(help="A picture (.png, .svg, .pdf) or grid cells (.geojson, .gpkg, .zip, .csv). May be repeated."),
    ],
    attribute: Annotated[str | None, Option(help="By default, the first.")] = None,
    zones: Annotated[
        int | None, Option(min=2, max=12, help="Draw this many spectral zones, which need no model.")
    ] = None,
    boundary: Annotated[
        Path | None, Option(help="The field's outline, as GeoJSON or a shapefile. By default, the surveyed area.")
    ] = None,
    cell: Annotated[float | None, Option(min=0.5, max=1000, help="The cells' size in metres. By default, 5.")] = None,
    job: o.Job = None,
    since: o.Since = None,
    until: o.Until = None,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Interpolate an attribute over a field, with its uncertainty."""
    from soilfuse_daemon.fields import picture
    from soilfuse_daemon.fields.field_map import ZONES_TITLE, NoValuesError, attribute_map, zone_map
    from soilfuse_daemon.fields.grid import read_boundary
    from soilfuse_daemon.fields.writers import check_format
    from soilfuse_daemon.store import Store

    for path in out:
        check_format(path, picture.FORMATS)
    o.check_outputs(out, [boundary])
    outline = read_boundary(boundary) if boundary else None
    cause = ""
    with Store(o.state_folder(state, config)) as store:
        if job is None and len(jobs := store.jobs.names()) > 1 and not (since or until or boundary):
            raise InputError(f"The store has several jobs: {', '.join(jobs)}. Name one with --job.")
        chosen, title = o.selection(job, since, until), job or ", ".join(jobs[:3])
        try:
            field = (
                zone_map(store, chosen, zones, outline, cell)
                if zones
                else attribute_map(store, chosen, attribute, outline, cell)
            )
        except NoValuesError as error:
            field, cause = zone_map(store, chosen, 4, outline, cell), f"{error} "
    for path in out:
        if path.suffix.lower() in picture.FORMATS:
            picture.draw(field, path, title)
        else:
            field.write(path, title)
    print(
        f"{cause}Wrote {ZONES_TITLE.lower() if field.half_widths is None else field.name} to "
        f"{' and '.join(map(str, out))}. {field.caption}"
    )


@app.command()
def select(
    count: Annotated[
        int, Option("--count", "--samples", "-n", min=1, max=1000, help="How many samples to propose.")
    ] = 10,
    out: Annotated[
        Path | None,
        Option(help="Waypoints, as .csv, .geojson, .gpkg or .zip. The CSV serves as `calibrate --spike`'s list."),
    ] = None,
    job: o.Job = None,
    since: o.Since = None,
    until: o.Until = None,
    mode: o.OnlyMode = None,
    visnir: o.VisNir = None,
    visnir_unit: o.VisNirUnit = None,
    xrf: o.Xrf = None,
    ids: o.Ids = None,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Propose which scanned samples to send to the lab, spread over spectra and space."""
    from soilfuse_daemon.fields.waypoints import propose_from_library, propose_from_store
    from soilfuse_daemon.store import Store

    o.check_outputs([out], [visnir, *(xrf or ())])
    if visnir or xrf:
        o.check_no_selection(job, since, until, mode)
        with o.id_columns(ids) as id_columns:
            library = o.spectra(visnir, visnir_unit, xrf, None, id_columns)
        proposal = propose_from_library(library, count, out)
    else:
        with Store(o.state_folder(state, config)) as store:
            proposal = propose_from_store(store, o.selection(job, since, until, mode), count, out)
    where = f"; they are in {out}" if out else ""
    print(f"Send these {len(proposal.places)} of {proposal.candidates} samples to the lab, under these ids{where}.")
    for sample, place in proposal.places.items():
        print(sample, *(place or ()), sep="\t")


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
    from soilfuse_daemon.prediction.reprediction import ADD_YES, Reprediction
    from soilfuse_daemon.store import Store
    from soilfuse_drivers.io.text import read_bytes

    content = read_bytes(model, MOST_MODEL_BYTES)
    with Store(o.state_folder(state, config)) as store:
        plan = Reprediction(store, content, str(model), o.selection(job, since, until, mode))
        if (losses := plan.losses()) and not yes:
            if not sys.stdin.isatty():
                raise InputError(f"{losses} {ADD_YES}")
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
