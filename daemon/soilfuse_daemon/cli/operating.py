"""The commands that talk to the running station. A correction or a change of job also works without one."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

from soilfuse_daemon.cli import options as o
from soilfuse_drivers.errors import InputError

app = Typer()

Sample = Annotated[str, Argument(help="The sample's id.")]
InJob = Annotated[str | None, Option(help="By default, the current job.")]
Replicate = Annotated[int | None, Option(min=1, help="Only this replicate, counted in the order measured.")]
Through = Annotated[str | None, Option(help="The last of a run of survey points, of which SAMPLE is the first.")]


def _send(state: Path | None, config: Path, command: str, /, **arguments: Any) -> Any:
    from soilfuse_daemon.cli.display import result_lines
    from soilfuse_daemon.cli.terminal import converse

    data = converse(o.state_folder(state, config), command, arguments)
    if isinstance(data, dict) and "quality" in data:
        print("\n".join(result_lines(data)))
    return data


def _correct(state: Path | None, config: Path, command: str, /, **arguments: Any) -> None:
    """Through the station if one runs, since it may be measuring that sample."""
    from soilfuse_daemon.commands.without_station import correct
    from soilfuse_daemon.store import Store
    from soilfuse_daemon.store.lock import is_in_use

    if is_in_use(folder := o.state_folder(state, config)):
        _send(state, config, command, **arguments)
        return
    with Store(folder) as store:
        response = correct(store, command, arguments)
    if response.status != "ok":
        raise (InputError if response.status == "refused" else OSError)(response.message)
    print(response.message)


@app.command()
def measure(
    sample: Sample,
    job: Annotated[str | None, Option(help="Change to this job first.")] = None,
    in_place: Annotated[
        bool | None, Option(help="Whether the sample gets the live position.", show_default=False)
    ] = None,
    full_time: Annotated[
        bool, Option("--full-time", help="Do not stop early: for a sample that will join a library.")
    ] = False,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Measure a sample, with a prompt before each dish and position."""
    if job:
        _send(state, config, "job", name=job)
    _send(state, config, "measure", sample=sample, in_place=in_place, full_time=full_time)


@app.command()
def reference(
    new_lamp: Annotated[
        bool, Option("--new-lamp", help="Accept a white unlike the last, after a change of lamp or fibre.")
    ] = False,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Take the white reference."""
    _send(state, config, "reference", new_lamp=new_lamp)


@app.command()
def status(
    as_json: Annotated[bool, Option("--json")] = False, state: o.State = None, config: o.ConfigFile = o.DEFAULT_CONFIG
) -> None:
    """Show what the station is doing or waiting for."""
    import json

    from soilfuse_daemon.cli.display import status_lines

    data = _send(state, config, "status")
    print(json.dumps(data) if as_json else "\n".join(status_lines(**data)))


@app.command()
def job(
    name: str,
    client: Annotated[str | None, Option(help='Whose field it is. "" takes it back.')] = None,
    farm: str | None = None,
    boundary: Annotated[str | None, Option(metavar="FILE", help="The field's outline, which the job keeps.")] = None,
    field: o.FieldName = None,
    library_field: o.LibraryField = None,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Change to a job: a visit to a field, or a batch. Sample ids are unique within one. No station need run."""
    from soilfuse_daemon.commands.jobs import change_job
    from soilfuse_daemon.core.names import checked_name
    from soilfuse_daemon.fields.job_details import changed_details
    from soilfuse_daemon.maintenance.importing import installed_areas, open_or_make
    from soilfuse_daemon.prediction.resolver import Resolver
    from soilfuse_daemon.store.lock import is_in_use

    folder, name = o.state_folder(state, config), checked_name(name, "job name")
    with open_or_make(folder) as store:
        details, words = changed_details(store, name, client, farm, boundary, field)
        if is_in_use(folder):
            _send(state, config, "job", name=name, library_field=library_field)
        else:
            areas = installed_areas(folder, None if state else config) if library_field else []
            print(change_job(store, Resolver(store), name, library_field, store.settings.is_surveying, areas))
        if details != store.jobs.details(name):
            store.jobs.set_details(name, details)
    if words:
        print(words)


@app.command()
def void(
    sample: Sample,
    job: InJob = None,
    replicate: Replicate = None,
    through: Through = None,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Withdraw a measurement, one replicate, or a run of survey points. The scans are kept."""
    _correct(state, config, "void", sample=sample, job=job, replicate=replicate, through=through)


@app.command()
def unvoid(
    sample: Sample,
    job: InJob = None,
    replicate: Replicate = None,
    through: Through = None,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Bring back the last voided measurement of this id."""
    _correct(state, config, "unvoid", sample=sample, job=job, replicate=replicate, through=through)


@app.command()
def relabel(
    sample: Sample,
    to: Annotated[str, Argument(help="Its right id.")],
    job: InJob = None,
    to_job: Annotated[str | None, Option(help="Move it to this job.")] = None,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Correct a measurement's id or job."""
    _correct(state, config, "relabel", sample=sample, to=to, job=job, to_job=to_job)


@app.command()
def move(
    sample: Sample,
    to_job: Annotated[str, Option(help="The job that they belong to.")],
    through: Through = None,
    job: InJob = None,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Move a run of survey points to another job, with their bags and waypoints."""
    _correct(state, config, "move", sample=sample, through=through, job=job, to_job=to_job)


@app.command()
def finish(sample: Sample, job: InJob = None, state: o.State = None, config: o.ConfigFile = o.DEFAULT_CONFIG) -> None:
    """Publish a sample that waits for files, from those that it has."""
    _send(state, config, "finish", sample=sample, job=job)


@app.command()
def survey(action: Literal["start", "stop"], state: o.State = None, config: o.ConfigFile = o.DEFAULT_CONFIG) -> None:
    """Start or stop moving mode."""
    _send(state, config, "survey", running=action == "start")


@app.command()
def bag(
    sample: Annotated[str, Argument(help="The bag's id.")],
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Tie a bag taken here to the survey's scans around it."""
    _send(state, config, "bag", sample=sample)


@app.command()
def model(file: Path, mode: o.Mode = "station", state: o.State = None, config: o.ConfigFile = o.DEFAULT_CONFIG) -> None:
    """Install a model without a restart. If it fails its checks, the old one stays."""
    from base64 import b64encode

    from soilfuse_calibration.runtime.model_info import MOST_MODEL_BYTES
    from soilfuse_drivers.io.text import read_bytes

    _send(
        state,
        config,
        "model",
        content=b64encode(read_bytes(file, MOST_MODEL_BYTES)).decode(),
        name=str(file),
        mode=mode,
    )


@app.command()
def replay(
    seq: Annotated[int, Argument(min=1, help="The first message to send again.")] = 1,
    stream: Annotated[str | None, Option(help="By default, the current stream.")] = None,
    state: o.State = None,
    config: o.ConfigFile = o.DEFAULT_CONFIG,
) -> None:
    """Publish stored results again."""
    _send(state, config, "replay", seq=seq, stream=stream)


def _plain(name: str, text: str) -> None:
    @app.command(name, help=text)
    def command(state: o.State = None, config: o.ConfigFile = o.DEFAULT_CONFIG) -> None:
        _send(state, config, name)


_plain("blank", "Measure a blank, to check that the XRF's window is clean.")
_plain("check", "Measure the check soil.")
_plain("stop", "Stop what the station is measuring, and turn the beam off.")
_plain("xrays-off", "Confirm that you have switched off an XRF whose beam may have been on.")
