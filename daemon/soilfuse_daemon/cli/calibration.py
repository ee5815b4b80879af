"""calibrate, lines, inspect and recipe."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer

from soilfuse_daemon.cli import options as o
from soilfuse_drivers.errors import InputError

if TYPE_CHECKING:
    from soilfuse_calibration.validation.calibration import Calibration

app = Typer()


@app.command()
def calibrate(
    out: Annotated[Path, Option(help="The model to write.")],
    lab: o.LabFiles = None,
    visnir: Annotated[
        list[Path] | None, Option(help="vis-NIR spectra: a table, or a folder of instruments' files. May be repeated.")
    ] = None,
    visnir_unit: o.VisNirUnit = None,
    xrf: o.Xrf = None,
    beam: o.Beams = None,
    state: Annotated[
        list[Path] | None,
        Option(help="A station's stored scans. Beside tables, they are the local samples to spike. May be repeated."),
    ] = None,
    job: o.Jobs = None,
    since: o.Since = None,
    until: o.Until = None,
    mode: o.OnlyMode = None,
    targets: o.Targets = None,
    rename: o.Rename = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="The lab table's column of fields, for scores by group.")
    ] = None,
    recipe: Annotated[str, Option(help="auto, javadi2021, tavares2021 or a TOML file.")] = "auto",
    method: Annotated[
        str | None, Option(help="visnir, xrf, sf-pls, sf-svm, opa-fs, opa-ss, gr2, gr3, ls2, ls3, iv or kernel.")
    ] = None,
    validate: Annotated[
        str | None, Option(help="cv (the default), cv:3x5, loo, kennard-stone, groups:A,B or ids:FILE.")
    ] = None,
    spike: Annotated[Path | None, Option(help="A list of the local samples' ids, which then weigh more.")] = None,
    spike_weight: Annotated[float | None, Option(min=0.01, max=1000, help="By default, up to 5.")] = None,
    wet: Annotated[
        Path | None, Option(help="vis-NIR of the same soils when wet, for a model that ignores moisture (EPO).")
    ] = None,
    preparation: Annotated[
        Literal["dried", "field-moist", "unstated"] | None, Option(help="How the library's soil was prepared.")
    ] = None,
    anywhere: Annotated[
        bool, Option("--anywhere", help="Keep the samples' positions out of the model, and trust it in every field.")
    ] = False,
    trust_lab: Annotated[
        bool, Option("--trust-lab", help="Keep lab values and batches that look like gross errors.")
    ] = False,
    report: o.HtmlReport = None,
    scores: o.JsonScores = None,
    predictions: Annotated[Path | None, Option(help="A CSV file of each sample's held-out prediction.")] = None,
    sheet: o.Sheet = None,
    ids: o.Ids = None,
    pattern: o.Pattern = None,
    config: o.FileLayouts = None,
) -> None:
    """Fit a model to spectra and lab values, and validate it."""
    o.check_outputs([out, report, scores, predictions], [*(lab or ()), *(visnir or ()), *(xrf or ()), wet, spike])
    import msgspec

    from soilfuse_calibration.data.tables.ids import read_ids
    from soilfuse_calibration.data.tables.lab import read_lab
    from soilfuse_calibration.data.training_set import join
    from soilfuse_daemon.lab.calibration_sources import Sources

    if group and not lab:
        raise InputError("--group is a column of a lab table. Give it with --lab. A store's jobs are its fields.")
    if not state:
        o.check_no_selection(job, since, until, mode)
    with o.id_columns(ids) as id_columns, o.renaming(rename) as renaming:
        names = targets.split(",") if targets else []
        read_values = partial(read_lab, lab, names, group, sheet, id_columns, rename=renaming) if lab else None
        files = o.spectra(visnir, visnir_unit, xrf, beam, id_columns, pattern, config, sheet)
        open_tables = partial(files.open, None) if visnir or xrf or not state else None
        chosen = o.selection(None, since, until, mode)
        found = Sources(read_values, open_tables, state or (), job or (), chosen, renaming, names).read()
        library, values, local = found.library.whole(), found.lab, read_ids(spike) if spike else found.local
        wet_library = replace(files, visnir=[wet], xrf=(), beams=()).open(None, library.ids).whole() if wet else None
    for sensor in library.layout.sensors:
        if method == sensor:
            library = library.only(sensor)
    if preparation or wet:
        library = library.prepared_as(preparation or "unstated")
    data = join(library, values, wet_library, local, spike_weight)
    del library, found  # the training set has its own copy of the spectra

    from rich.console import Console
    from rich.progress import Progress

    from soilfuse_calibration import workflow
    from soilfuse_calibration.report.calibration import render_report

    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("Calibrating", total=1.0)
        calibration = workflow.calibrate(
            data, recipe, method, validate, lambda share: bar.advance(task, share), anywhere, trust_lab
        )
    contents = {
        out: calibration.model_bytes(),
        report: render_report(calibration).encode() if report else b"",
        scores: msgspec.json.format(msgspec.json.encode(calibration.summary())),
    }
    o.write_outputs(contents)
    if predictions:
        calibration.write_predictions(predictions)
    _print_summary(calibration)
    print(f"Wrote {' and '.join(str(path) for path in (*contents, predictions) if path)}.")


@app.command()
def lines(
    out: Annotated[Path, Option(help="The CSV file to write.")],
    xrf: o.Xrf = None,
    beam: o.Beams = None,
    state: Annotated[Path | None, Option(help="Read a station's stored scans.")] = None,
    job: o.Job = None,
    since: o.Since = None,
    until: o.Until = None,
    sheet: o.Sheet = None,
    ids: o.Ids = None,
    pattern: o.Pattern = None,
    config: o.FileLayouts = None,
) -> None:
    """Write each XRF sample's net line areas, with their counting errors."""
    o.check_outputs([out], xrf or ())
    from soilfuse_calibration.data.line_table import write_lines
    from soilfuse_calibration.data.streamed_library import StreamedLibrary
    from soilfuse_daemon.prediction.stored_library import library_of, stored_samples
    from soilfuse_daemon.store import Store

    if bool(xrf) == bool(state):
        raise InputError("Give the spectra with either --xrf or --state.")
    if state:
        with Store(state) as store:
            samples = stored_samples(store, o.selection(job, since, until, "station"))
            library = StreamedLibrary.of(library_of(store, samples))
    else:
        o.check_no_selection(job, since, until)
        with o.id_columns(ids) as id_columns:
            library = o.spectra(None, None, xrf, beam, id_columns, pattern, config, sheet).open()
    o.print_notes([*library.labels.notes, *write_lines(out, library)])
    print(f"Wrote the lines of {len(library)} samples to {out}, in counts a second.")


@app.command()
def inspect(
    file: Annotated[Path, Argument(help="An instrument's file, or a model.")],
    as_json: Annotated[bool, Option("--json", help="Print one object a spectrum, with its values.")] = False,
    visnir_unit: o.VisNirUnit = None,
    config: o.FileLayouts = None,
) -> None:
    """Show what an instrument's file or a model holds."""
    import msgspec

    from soilfuse_daemon.cli.inspection import describe_model, describe_scan, read_scans, scan_object

    if file.suffix.lower() == ".onnx":
        print(msgspec.json.format(msgspec.json.encode(describe_model(file))).decode())
        return
    recorded = read_scans(file, visnir_unit, config)
    o.print_notes(list(dict.fromkeys(each.note for each in recorded if each.note)))
    objects: list[dict[str, Any]] = [scan_object(each) for each in recorded] if as_json else []
    print(msgspec.json.encode(objects).decode() if as_json else "\n".join(map(describe_scan, recorded)))


@app.command()
def recipe(name: Literal["auto", "javadi2021", "tavares2021"]) -> None:
    """Print a shipped recipe, to copy and edit."""
    from soilfuse_calibration.methods.recipe import shipped_text

    print(shipped_text(name), end="")


def _print_summary(calibration: Calibration) -> None:
    from soilfuse_calibration.report.tables import summary_rows
    from soilfuse_calibration.report.verdicts import lead
    from soilfuse_calibration.runtime.notes import listed
    from soilfuse_daemon.cli.score_table import print_scores

    o.print_notes(calibration.data.notes)
    if calibration.dropped:
        o.print_notes([f"Dropped from the fit as outliers: {listed(calibration.dropped, 50)}."])
    print(lead(calibration))
    print_scores(summary_rows(calibration), left_out_if_narrow=("RMSE %", "RPIQ", "Improvement %", "Bias", "n"))
    if not any(attribute.skilled for attribute in calibration.model.attributes_):
        print("Every attribute is withheld, so this model gives no values. It needs more, or more varied, samples.")
