"""Putting records into a store and listing them: import, lab, positions, jobs and samples. No station need run."""

from dataclasses import astuple, fields
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from soilfuse_daemon.cli import options as o
from soilfuse_drivers.errors import InputError

app = Typer()


@app.command("import")
def import_work(
    visnir: o.VisNir = None,
    visnir_unit: o.VisNirUnit = None,
    xrf: o.Xrf = None,
    beam: o.Beams = None,
    job: Annotated[str | None, Option(help="The job that the spectra belong to.")] = None,
    mode: Annotated[o.Mode, Option(help="moving for a logged track, or station for samples.")] = "station",
    preparation: Annotated[
        Literal["dried", "field-moist", "unstated"], Option(help="How the soil was prepared.")
    ] = "unstated",
    source: Annotated[
        Path | None, Option("--from", help="Another station's state folder or backup, in place of spectra.")
    ] = None,
    sheet: o.Sheet = None,
    ids: o.Ids = None,
    pattern: o.Pattern = None,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Bring a logged track, a batch of samples or another station's work into the store, which is made if need be."""
    from soilfuse_daemon.core.names import checked_name
    from soilfuse_daemon.maintenance.import_spectra import Incoming
    from soilfuse_daemon.maintenance.importing import SpectraImport, installed_model, merge_from, open_or_make

    folder = o.state_folder(state, config)
    if bool(source) == bool(visnir or xrf) or bool(source) == bool(job):
        raise InputError("Give --job with --visnir or --xrf, or give --from alone.")
    if source:
        with open_or_make(folder) as store:
            print(merge_from(source, store))
        return
    own_config = config if state is None else None
    with o.id_columns(ids) as id_columns:
        incoming = Incoming(mode == "moving", visnir_unit, id_columns, o.folder_naming(pattern, own_config), sheet)
        incoming.read(visnir, xrf or (), o.parsed_beams(beam))
    o.print_notes(incoming.notes)
    name, model = checked_name(job or "", "job name"), installed_model(folder, own_config, mode)
    with open_or_make(folder) as store:
        print(SpectraImport(store, name, mode, preparation, model).run(incoming.samples))


@app.command()
def lab(
    files: Annotated[list[Path] | None, Argument(help="The lab's tables, one row a sample.")] = None,
    job: Annotated[str | None, Option(help="The job of the samples. It is needed if two jobs share an id.")] = None,
    unit: Annotated[
        list[str] | None, Option(metavar="A=UNIT", help="An attribute's unit, where its heading has none.")
    ] = None,
    method: Annotated[
        list[str] | None, Option(metavar="A=TEXT", help="An attribute's lab method, such as pH=CaCl2.")
    ] = None,
    depth: Annotated[str | None, Option(metavar="FROM-TO", help="How deep the bags were taken, in cm.")] = None,
    targets: Annotated[str | None, Option(metavar="A,B", help="By default, every column of lab values.")] = None,
    withdraw: Annotated[
        list[str] | None, Option(metavar="ID", help="Stop using this sample's lab values. They are kept.")
    ] = None,
    withdraw_attribute: Annotated[
        list[str] | None, Option(metavar="A", help="Stop using this column's lab values. They are kept.")
    ] = None,
    rename: o.Rename = None,
    sheet: o.Sheet = None,
    ids: o.Ids = None,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Take a lab's results into the store. A corrected value replaces the earlier one, which is kept."""
    from soilfuse_calibration.data.tables.lab import read_lab
    from soilfuse_daemon.lab.depths import checked_depth
    from soilfuse_daemon.lab.intake import LabIntake, Stated
    from soilfuse_daemon.prediction.resolver import Resolver
    from soilfuse_daemon.store import Store

    if not (files or withdraw or withdraw_attribute):
        raise InputError("Give the lab's file, or a sample to --withdraw.")
    units, methods = o.pairs(unit, "--unit", "Clay=g/kg"), o.pairs(method, "--method", "pH=CaCl2")
    stated = Stated(units, methods, checked_depth(depth) if depth else "")
    with Store(o.state_folder(state, config)) as store:
        intake = LabIntake(store, job)
        for sample in withdraw or ():
            print(f"The {intake.withdraw(sample)} lab values of {sample} are withdrawn.")
        for attribute in withdraw_attribute or ():
            print(f"The {intake.withdraw_attribute(attribute)} lab values of {attribute} are withdrawn.")
        if files:
            with o.id_columns(ids) as id_columns, o.renaming(rename) as renaming:
                names, known = targets.split(",") if targets else None, intake.telling_ids()
                batches = [read_lab(file, names, None, sheet, id_columns, known, renaming) for file in files]
            receipt = intake.take(batches, stated)
            Resolver(store).resolve_all()
            o.print_notes(receipt.notes)
            print("\n".join(receipt.sentences(store)))


@app.command()
def positions(
    table: Annotated[
        Path, Argument(help="A table of id, lat and lon, such as `select` writes, or a GIS file of points.")
    ],
    job: Annotated[str | None, Option(help="By default, the current job.")] = None,
    sheet: o.Sheet = None,
    ids: o.Ids = None,
    replace_fixes: Annotated[
        bool, Option("--replace-fixes", help="Also for samples that were measured in place, with a GNSS fix.")
    ] = False,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Give positions to samples that are measured away from where they were taken."""
    from soilfuse_calibration.data.tables.positions import read_positions
    from soilfuse_daemon.commands import arguments
    from soilfuse_daemon.commands.positions import give_positions
    from soilfuse_daemon.commands.without_station import usual_job
    from soilfuse_daemon.fields.files import GIS_ENDINGS
    from soilfuse_daemon.prediction.resolver import Resolver
    from soilfuse_daemon.store import Store

    with Store(o.state_folder(state, config)) as store:
        job = job or usual_job(store)
        with o.id_columns(ids) as id_columns:
            if table.suffix.lower() in GIS_ENDINGS:
                from soilfuse_daemon.fields.files.points import read_points

                places = read_points(table, id_columns, store.jobs.sample_ids(job))
            else:
                places = read_positions(table, id_columns, sheet)
        command = arguments.Positions(places=places, job=job, replace_fixes=replace_fixes)
        print(give_positions(store, Resolver(store), command))


@app.command()
def jobs(state: o.State = None, config: o.ConfigFile = o.DEFAULT_CONFIG) -> None:
    """List the store's jobs."""
    from soilfuse_daemon.cli.display import table_lines
    from soilfuse_daemon.lab.inventory import ListedJob, jobs_of
    from soilfuse_daemon.store import Store

    with Store(o.state_folder(state, config)) as store:
        listed = jobs_of(store)
    headings = [field.name for field in fields(ListedJob)]
    print("\n".join(table_lines(headings, [*map(astuple, listed)])) if listed else "The store has no jobs yet.")


@app.command()
def samples(
    job: o.Job = None,
    out: Annotated[Path | None, Option(help="A .csv for the lab, or a .geojson or .gpkg.")] = None,
    with_points: Annotated[bool, Option("--points", help="List every point of a survey too.")] = False,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """List samples, bags and waypoints, and whether the lab has answered."""
    from soilfuse_daemon.cli.display import table_lines
    from soilfuse_daemon.fields.export import export_samples
    from soilfuse_daemon.lab.inventory import ListedSample, named_jobs, samples_of
    from soilfuse_daemon.store import Store

    with Store(o.state_folder(state, config)) as store:
        listed = [each for name in named_jobs(store, job) for each in samples_of(store, name, with_points)]
    if out:
        export_samples(listed, out)
        print(f"Wrote {len(listed)} samples, bags and waypoints to {out}.")
    elif listed:
        print("\n".join(table_lines([field.name for field in fields(ListedSample)], [*map(astuple, listed)])))
    else:
        print("There are no samples, bags or waypoints. --points lists a survey's points.")
