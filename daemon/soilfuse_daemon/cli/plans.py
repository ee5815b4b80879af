"""Handing a field over: prescribe, rule and report. They work with or without a running station."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from soilfuse_daemon.cli import options as o
from soilfuse_daemon.cli.fields import verdict_lines
from soilfuse_drivers.errors import InputError

app = Typer()

Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="One of the rule's settings, or least, most, step, blank or density."),
]
Inputs = Annotated[
    list[str] | None,
    Option("--input", metavar="INPUT=NAME", help="The job's name for one of the rule's inputs, or one value for all."),
]


@app.command()
def prescribe(
    rule: Annotated[str, Option(metavar="NAME|FILE", help="A shipped rule, or a TOML file. See `soilfuse rule`.")],
    out: Annotated[
        list[Path],
        Option(help="Zones (.zip, a shapefile), cells (.csv, .geojson, .gpkg, .tif) or a picture. May be repeated."),
    ],
    changes: Changes = None,
    inputs: Inputs = None,
    file_format: Annotated[
        Literal["isoxml", "isoxml-1"] | None,
        Option("--format", help="Make the .zip task data for a terminal, with a grid of type 2 or of type 1."),
    ] = None,
    width: Annotated[
        float, Option(min=0.5, max=100, help="The spread's width in metres. No zone of a shapefile is narrower.")
    ] = 12.0,
    boundary: o.Boundary = None,
    field: o.FieldName = None,
    cell: o.Cell = None,
    insist: o.Insist = None,
    job: o.Job = None,
    since: o.Since = None,
    until: o.Until = None,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Apply a rule to a field's maps, and write the plan for a spreader."""
    from soilfuse_daemon.fields.field_map import Mapper, MapRequest
    from soilfuse_daemon.plans.plan import make_plan
    from soilfuse_daemon.plans.plan_files import check_plan_formats, write_plan
    from soilfuse_daemon.plans.rule import Rule
    from soilfuse_daemon.store import Store

    check_plan_formats(out, file_format)
    o.check_outputs(out, [boundary, Path(rule)])
    chosen = Rule(rule, o.pairs(changes, "--set", "target=6.5"), o.pairs(inputs, "--input", "OM=SOM"))
    request = MapRequest.of(o.selection(job, since, until), boundary, field, cell, insist)
    with Store(o.state_folder(state, config)) as store:
        mapper = Mapper(store, request)
        plan = make_plan(mapper, chosen)
    written = [write_plan(plan, mapper.details, path, file_format, width) for path in out]
    print("\n".join([*plan.sentences(), *plan.maps.notes, *verdict_lines(plan.maps), *written]))


@app.command("rule")
def show_rule(name: Annotated[str | None, Argument(help="By default, they are listed.")] = None) -> None:
    """Print a shipped rule, to read, or to copy and edit."""
    from soilfuse_daemon.plans.rule_file import read_rule_file, shipped_rule, shipped_rules

    if name:
        o.print_utf_8(shipped_rule(name).read_text(encoding="utf-8"))
        return
    for each in shipped_rules():
        print(f"{each}: for {read_rule_file(each).region}")


@app.command()
def report(
    out: Annotated[Path, Option(help="The PDF to write.")],
    rule: Annotated[str | None, Option(metavar="NAME|FILE", help="Add the plan that this rule makes.")] = None,
    changes: Changes = None,
    inputs: Inputs = None,
    attribute: Annotated[list[str] | None, Option(help="May be repeated. By default, all that have values.")] = None,
    boundary: o.Boundary = None,
    field: o.FieldName = None,
    cell: o.Cell = None,
    insist: o.Insist = None,
    job: o.Job = None,
    since: o.Since = None,
    until: o.Until = None,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Write a report for the farmer: the maps, how far to trust them, the lab's values and any plan."""
    from soilfuse_daemon.fields.field_map import Mapper, MapRequest
    from soilfuse_daemon.plans.plan import make_plan
    from soilfuse_daemon.plans.report import write_report
    from soilfuse_daemon.plans.rule import Rule
    from soilfuse_daemon.store import Store

    if out.suffix.lower() != ".pdf":
        raise InputError(f"{out} must end in .pdf.")
    if (changes or inputs) and not rule:
        raise InputError("--set and --input are of a rule. Name it with --rule.")
    o.check_outputs([out], [boundary])
    chosen = Rule(rule, o.pairs(changes, "--set", "target=6.5"), o.pairs(inputs, "--input", "OM=SOM")) if rule else None
    request = MapRequest.of(o.selection(job, since, until), boundary, field, cell, insist)
    with Store(o.state_folder(state, config)) as store:
        mapper = Mapper(store, request)
        plan = make_plan(mapper, chosen) if chosen else None
        maps = mapper.over_cells(attribute or ())
    write_report(maps, plan, mapper.details, out)
    names = ", ".join(each.model.name for each in maps.maps)
    print("\n".join([f"Wrote {out}, with the maps of {names}.", *(plan.sentences() if plan else ())]))
