"""calibrate, predict, inspect and recipe."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer

from soilfuse_daemon.cli import options as o
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.output import replacing

if TYPE_CHECKING:
    from soilfuse_calibration.validation.calibration import Calibration

app = Typer()


@app.command()
def calibrate(
    out: Annotated[Path, Option(help="The model to write.")],
    lab: Annotated[
        list[Path] | None, Option(help="Lab values, one row a sample. Repeat it for each batch. A store has its own.")
    ] = None,
    visnir: o.VisNir = None,
    visnir_unit: o.VisNirUnit = None,
    xrf: o.Xrf = None,
    beam: o.Beams = None,
    state: Annotated[
        Path | None, Option(help="Read a station's stored scans. Beside tables, they are the local samples to spike.")
    ] = None,
    job: o.Job = None,
    since: o.Since = None,
    until: o.Until = None,
    mode: o.OnlyMode = None,
    targets: Annotated[str | None, Option(metavar="A,B", help="By default, every column of lab values.")] = None,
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
    report: Annotated[Path | None, Option(help="An HTML report to write.")] = None,
    scores: Annotated[Path | None, Option(help="A JSON file of scores to write.")] = None,
    sheet: Annotated[str | None, Option(help="The lab workbook's sheet.")] = None,
    ids: o.Ids = None,
    pattern: o.Pattern = None,
    config: o.FileLayouts = None,
) -> None:
    """Fit a model to spectra and lab values, and validate it."""
    o.check_outputs([out, report, scores], [*(lab or ()), visnir, *(xrf or ()), wet, spike])
    import msgspec

    from soilfuse_calibration.data.tables.ids import read_ids
    from soilfuse_calibration.data.tables.lab import read_lab
    from soilfuse_calibration.data.training_set import join
    from soilfuse_daemon.lab.calibration_sources import Sources

    if not lab and (group or sheet):
        raise InputError("--group and --sheet are of a lab table. Give it with --lab. A store's jobs are its fields.")
    if state is None:
        o.check_no_selection(job, since, until, mode)
    with o.id_columns(ids) as id_columns:
        names = targets.split(",") if targets else []
        read_values = partial(read_lab, lab, names, group, sheet, id_columns) if lab else None
        read_tables = partial(o.spectra, visnir, visnir_unit, xrf, beam, id_columns, pattern, config, None)
        has_tables = bool(visnir or xrf) or state is None
        chosen = o.selection(job, since, until, mode)
        library, values, local = Sources(read_values, read_tables if has_tables else None, state, chosen, names).read()
        wet_library = (
            o.spectra(wet, visnir_unit, None, None, id_columns, pattern, config, None, library.ids) if wet else None
        )
    local = read_ids(spike) if spike else local
    for sensor in library.layout.sensors:
        if method == sensor:
            library = library.only(sensor)
    if preparation or wet:
        library = library.prepared_as(preparation or "unstated")
    data = join(library, values, wet_library, local, spike_weight)
    del library  # the training set has its own copy of the spectra

    from rich.console import Console
    from rich.progress import Progress

    from soilfuse_calibration import workflow
    from soilfuse_calibration.report import render_report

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
    for path, content in contents.items():
        if path:
            with replacing(path) as temporary:
                temporary.write_bytes(content)
    _print_summary(calibration)
    print(f"Wrote {' and '.join(str(path) for path in contents if path)}.")


@app.command()
def predict(
    model: Annotated[Path, Argument(help="A model from `calibrate`.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    visnir: o.VisNir = None,
    visnir_unit: o.VisNirUnit = None,
    xrf: o.Xrf = None,
    library_field: o.LibraryField = None,
    ids: o.Ids = None,
    pattern: o.Pattern = None,
    config: o.FileLayouts = None,
) -> None:
    """Predict from spectra in tables or instruments' files."""
    o.check_outputs([out], [model, visnir, *(xrf or ())])
    from collections import Counter

    from soilfuse_calibration.data.prediction_table import predict_library, write_predictions
    from soilfuse_calibration.runtime.flags import Effect, Flag, advice, flag_of
    from soilfuse_calibration.runtime.model import Model

    loaded = Model.load(model)
    with o.id_columns(ids) as id_columns:
        library = o.spectra(visnir, visnir_unit, xrf, None, id_columns, pattern, config, loaded)
    predictions = predict_library(loaded, library, library_field)
    write_predictions(out, loaded.names, library.ids, predictions)
    o.print_notes(library.notes)
    qualities = Counter(p.quality for p in predictions)
    print(
        f"Wrote {len(predictions)} samples to {out}: "
        f"{', '.join(f'{count} {quality}' for quality, count in qualities.most_common())}."
    )
    for flag, count in Counter(flag for each in predictions for flag in each.flags).most_common():
        if flag_of(flag).effect is Effect.REJECTS or flag in (Flag.NEW_FIELD, Flag.MOIST_SOIL):
            print(f"{count} {flag}: {advice(flag)}")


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


def _print_summary(calibration: "Calibration") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from soilfuse_calibration.report.tables import summary_rows
    from soilfuse_calibration.report.verdicts import lead
    from soilfuse_calibration.runtime.notes import listed

    o.print_notes(calibration.data.notes)
    if calibration.dropped:
        o.print_notes([f"Dropped from the fit as outliers: {listed(calibration.dropped, 50)}."])
    rows = summary_rows(calibration)
    console = Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 250)
    hidden = ("RMSE %", "RPIQ", "Improvement %", "Bias", "n") if console.width < 140 else ()
    headings = [heading for heading in rows[0] if heading not in hidden]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(
            heading, justify="left" if heading in ("Attribute", "Method", "Verdict") else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(row[heading] for heading in headings))
    print(lead(calibration))
    console.print(table)
