"""Commands on a finished model: predict, score and transfer."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from soilfuse_daemon.cli import options as o

app = Typer()


@app.command()
def predict(
    model: o.ModelFile,
    out: Annotated[Path, Option(help="The CSV file to write.")],
    visnir: o.VisNir = None,
    visnir_unit: o.VisNirUnit = None,
    xrf: o.Xrf = None,
    library_field: o.LibraryField = None,
    sheet: o.Sheet = None,
    ids: o.Ids = None,
    pattern: o.Pattern = None,
    config: o.FileLayouts = None,
) -> None:
    """Predict from spectra in tables or instruments' files."""
    o.check_outputs([out], [model, visnir, *(xrf or ())])
    from soilfuse_calibration.data.prediction_table import write_predictions
    from soilfuse_calibration.runtime.model import Model

    loaded = Model.load(model)
    with o.id_columns(ids) as id_columns:
        library = o.spectra(visnir, visnir_unit, xrf, None, id_columns, pattern, config, sheet).open(loaded)
    outcomes = write_predictions(out, loaded, library, library_field)
    o.print_notes(library.labels.notes)
    qualities = ", ".join(f"{count} {quality}" for quality, count in outcomes.qualities.most_common())
    print(f"Wrote {len(library)} samples to {out}: {qualities}.", *outcomes.advice(), sep="\n")


@app.command()
def score(
    model: o.ModelFile,
    lab: o.LabFiles = None,
    visnir: o.VisNir = None,
    visnir_unit: o.VisNirUnit = None,
    xrf: o.Xrf = None,
    state: Annotated[list[Path] | None, Option(help="A station's stored scans. May be repeated.")] = None,
    job: o.Jobs = None,
    since: o.Since = None,
    until: o.Until = None,
    mode: o.OnlyMode = None,
    library_field: o.LibraryField = None,
    targets: o.Targets = None,
    rename: o.Rename = None,
    out: Annotated[Path | None, Option(help="A CSV file of each sample's residuals.")] = None,
    scores: o.JsonScores = None,
    report: o.HtmlReport = None,
    sheet: o.Sheet = None,
    ids: o.Ids = None,
    pattern: o.Pattern = None,
    config: o.FileLayouts = None,
) -> None:
    """Set a finished model's answers against new lab values."""
    o.check_outputs([out, scores, report], [model, *(lab or ()), visnir, *(xrf or ())])
    import msgspec

    from soilfuse_calibration.data.prediction_table import all_from_field
    from soilfuse_calibration.data.tables.lab import read_lab
    from soilfuse_calibration.report.scoring import lead, render_scoring, score_rows
    from soilfuse_calibration.runtime.model import Model
    from soilfuse_calibration.validation.scoring import score_library
    from soilfuse_daemon.cli.score_table import print_scores
    from soilfuse_daemon.lab.calibration_sources import Sources

    if not state:
        o.check_no_selection(job, since, until, mode)
    loaded = Model.load(model)
    with o.id_columns(ids) as id_columns, o.renaming(rename) as renaming:
        names = targets.split(",") if targets else []
        read_values = partial(read_lab, lab, names, None, sheet, id_columns, rename=renaming) if lab else None
        files = o.spectra(visnir, visnir_unit, xrf, None, id_columns, pattern, config, sheet)
        open_tables = partial(files.open, loaded) if visnir or xrf or not state else None
        chosen = o.selection(None, since, until, mode)
        found = Sources(read_values, open_tables, state or (), job or (), chosen, renaming, names, loaded).read()
    library_fields = found.library_fields | all_from_field(loaded, found.library, library_field)
    scoring = score_library(loaded, found.library, found.lab, library_fields)
    summary = msgspec.json.format(msgspec.json.encode(scoring.summary()))
    o.write_outputs({scores: summary, report: render_scoring(scoring).encode() if report else b""})
    if out:
        scoring.write_residuals(out)
    o.print_notes(scoring.notes)
    print(lead(scoring))
    print_scores(score_rows(scoring), left_out_if_narrow=("R²", "Expected RMSE"))
    for line in scoring.advice:
        print(line)
    if written := [str(path) for path in (out, scores, report) if path]:
        print(f"Wrote {' and '.join(written)}.")


@app.command()
def transfer(
    model: o.ModelFile,
    out: Annotated[Path, Option(help="The model to write, for the new instrument.")],
    old_visnir: Annotated[Path | None, Option(help="The standards on the library's vis-NIR.")] = None,
    old_xrf: Annotated[list[Path] | None, Option(help="The standards on the library's XRF.")] = None,
    old_visnir_unit: Annotated[o.Unit | None, Option(help="By default, as --visnir-unit.")] = None,
    old_state: Annotated[Path | None, Option(help="A store with the old scans. By default, --state.")] = None,
    old_job: Annotated[str | None, Option(help="The job that has the old scans.")] = None,
    visnir: o.VisNir = None,
    visnir_unit: o.VisNirUnit = None,
    xrf: o.Xrf = None,
    beam: Annotated[
        list[str] | None, Option(metavar="KV,UA,SECONDS[,FILTER]", help="Of each --xrf table. By default, the model's.")
    ] = None,
    state: Annotated[Path | None, Option(help="A store with the new scans.")] = None,
    job: Annotated[str | None, Option(help="The job that has the new scans.")] = None,
    sheet: o.Sheet = None,
    ids: o.Ids = None,
    pattern: o.Pattern = None,
    config: o.FileLayouts = None,
) -> None:
    """Make a model for another instrument, from five or more standards that were scanned on both."""
    o.check_outputs([out], [model, old_visnir, *(old_xrf or ()), visnir, *(xrf or ())])
    from soilfuse_calibration import workflow
    from soilfuse_calibration.runtime.model import Model
    from soilfuse_daemon.cli.score_table import print_scores
    from soilfuse_daemon.cli.standards import read_standards, transfer_rows

    loaded = Model.load(model)
    with o.id_columns(ids) as id_columns:
        new_files = o.spectra(visnir, visnir_unit, xrf, beam, id_columns, pattern, config, sheet)
        old_files = o.spectra(
            old_visnir, old_visnir_unit or visnir_unit, old_xrf, None, id_columns, pattern, config, sheet
        )
        new = read_standards(loaded, new_files, state, job, "--")
        old = read_standards(loaded, old_files, old_state or (state if old_job else None), old_job, "--old-", new.ids)
    moved = workflow.transfer(model, old, new)
    o.write_outputs({out: moved.model_bytes})
    o.print_notes(moved.notes)
    print(f"The gap between the two instruments' estimates, on {len(moved.standards)} standards left out in turn:")
    print_scores(transfer_rows(loaded, moved))
    print(f"Wrote {out}.")
