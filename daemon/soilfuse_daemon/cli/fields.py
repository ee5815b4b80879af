"""Commands on a field: select and map. They work with or without a running station."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from soilfuse_daemon.cli import options as o
from soilfuse_drivers.errors import InputError

if TYPE_CHECKING:
    from soilfuse_daemon.fields.field_map import FieldMaps
    from soilfuse_daemon.fields.zones import Zones

app = Typer()


@app.command()
def select(
    count: Annotated[
        int, Option("--count", "--samples", "-n", min=1, max=1000, help="How many samples to propose.")
    ] = 10,
    out: Annotated[
        Path | None,
        Option(help="Waypoints, as .gpx, .csv, .geojson, .gpkg or .zip. The CSV serves as `calibrate --spike`'s list."),
    ] = None,
    job: o.Job = None,
    since: o.Since = None,
    until: o.Until = None,
    mode: o.OnlyMode = None,
    visnir: o.VisNir = None,
    visnir_unit: o.VisNirUnit = None,
    xrf: o.Xrf = None,
    sheet: o.Sheet = None,
    ids: o.Ids = None,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Propose where to take bags, or which samples to send to the lab, so that they tell most about the rest."""
    from soilfuse_daemon.fields.files.writers import check_format
    from soilfuse_daemon.fields.waypoints import propose_from_library, propose_from_store
    from soilfuse_daemon.store import Store

    o.check_outputs([out], [visnir, *(xrf or ())])
    if out:
        check_format(out, [".gpx"])
    if visnir or xrf:
        o.check_no_selection(job, since, until, mode)
        with o.id_columns(ids) as id_columns:
            library = o.spectra(visnir, visnir_unit, xrf, None, id_columns, sheet=sheet).open()
        proposal = propose_from_library(library, count, out)
    else:
        with Store(o.state_folder(state, config)) as store:
            proposal = propose_from_store(store, o.selection(job, since, until, mode), count, out)
    where = f"; they are in {out}" if out else ""
    words = f"Send these {len(proposal.places)} of {proposal.candidates} samples to the lab, under these ids{where}."
    if proposal.taken:
        words += f" They allow for the {proposal.taken} that are taken already."
    if proposal.route_m:
        words += f" In this order, the way through them is {proposal.route_m:,.0f} m."
    print(words)
    for sample, place in proposal.places.items():
        print(sample, *(place or ()), sep="\t")


@app.command("map")
def make_map(
    out: Annotated[
        list[Path],
        Option(
            help="A picture (.png, .svg, .pdf), cells (.csv, .geojson, .gpkg, .zip, .tif) or the verdicts (.json). "
            "May be repeated."
        ),
    ],
    attribute: Annotated[list[str] | None, Option(help="May be repeated. By default, all that have values.")] = None,
    points: Annotated[bool, Option("--points", help="One row for each scanned point, in place of cells.")] = False,
    zones: Annotated[
        int | None, Option(min=2, max=12, help="Draw this many zones: of the spectra, or of each --attribute.")
    ] = None,
    boundary: o.Boundary = None,
    field: o.FieldName = None,
    cell: o.Cell = None,
    insist: o.Insist = None,
    as_json: Annotated[bool, Option("--json", help="Print the verdicts as JSON.")] = False,
    job: o.Job = None,
    since: o.Since = None,
    until: o.Until = None,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Map a field from its scans, its lab values and any model, and say how far each map can be trusted."""
    from soilfuse_daemon.fields import map_files
    from soilfuse_daemon.fields.attribute import NoValuesError
    from soilfuse_daemon.fields.field_map import Mapper, MapRequest
    from soilfuse_daemon.fields.zones import USUAL_ZONES, attribute_zones, spectral_zones
    from soilfuse_daemon.store import Store

    if zones and (points or as_json):
        raise InputError("--zones are areas with no verdict. Leave out --points and --json.")
    for path in out:
        map_files.check_map_format(path, points, bool(zones))
    o.check_outputs(out, [boundary])
    request = MapRequest.of(o.selection(job, since, until), boundary, field, cell, insist)
    with Store(o.state_folder(state, config)) as store:
        mapper = Mapper(store, request, is_thinned=not points)
        if zones and not attribute:
            _write_zones(spectral_zones(mapper, zones), out)
            return
        try:
            maps = mapper.over_points(attribute or ()) if points else mapper.over_cells(attribute or ())
        except NoValuesError as error:
            if attribute or points or as_json or any(path.suffix.lower() == ".json" for path in out):
                advice = "Take bags (`soilfuse select`, then `soilfuse lab`), or draw spectral zones with --zones 4."
                raise InputError(f"{error} {advice}") from error
            _write_zones(spectral_zones(mapper, USUAL_ZONES), out, f"{error} ")
            return
        if zones and maps.grid:
            _write_zones(attribute_zones(maps, maps.grid, zones), out)
            return
        for path in out:
            map_files.write_maps(maps, path)
    print(map_files.verdicts_json(maps).decode() if as_json else _summary(maps, out))


def verdict_lines(maps: FieldMaps) -> list[str]:
    lines = [f"{each.title}: {' '.join(each.verdict.sentences())}" for each in maps.maps]
    doubted = [sample for each in maps.maps for sample in each.verdict.doubted()]
    if doubted:
        lines.append(f"Check what was set aside against its label. If it is a real patch, add --insist {doubted[0]}.")
    return lines


def _summary(maps: FieldMaps, out: list[Path]) -> str:
    names = ", ".join(each.model.name for each in maps.maps)
    size = f"{len(maps.degrees):,} cells of {maps.grid.cell_m:g} m" if maps.grid else f"{len(maps.ids):,} points"
    wrote = " ".join([f"Wrote {names} to {' and '.join(map(str, out))}: {size}.", *maps.notes])
    return "\n".join([wrote, *verdict_lines(maps)])


def _write_zones(zones: Zones, out: list[Path], cause: str = "") -> None:
    from soilfuse_daemon.fields.map_files import write_zones

    for path in out:
        write_zones(zones, path)
    title = zones.title[0].lower() + zones.title[1:]
    print(f"{cause}Wrote {title} to {' and '.join(map(str, out))}. {' '.join(zones.notes)}")
