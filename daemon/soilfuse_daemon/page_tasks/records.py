"""A job's details, and its lists as files."""

from pathlib import Path

from soilfuse_daemon.commands.dispatch import Reply
from soilfuse_daemon.core.names import checked_name
from soilfuse_daemon.fields.export import export_results, export_samples
from soilfuse_daemon.fields.files import GIS_ENDINGS
from soilfuse_daemon.fields.files.gpx import write_gpx
from soilfuse_daemon.fields.job_details import NONE, changed_details
from soilfuse_daemon.interfaces.web.tasks import ListFile, SaveJob
from soilfuse_daemon.lab.inventory import samples_of
from soilfuse_daemon.page_tasks.desk import Desk
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError


def save_job(task: SaveJob, desk: Desk) -> Reply:
    job = checked_name(task.job, "job name")
    if task.is_new and job in desk.store.jobs.all_names():
        raise InputError(f"There is a job {job} already. Choose it in the list, or give this one another name.")
    boundary = str(_boundary_file(desk.uploaded())) if task.upload else NONE if task.drops_boundary else None
    client, farm, field = task.client.strip(), task.farm.strip(), task.field.strip() or None
    details, words = changed_details(desk.store, job, client, farm, boundary, field)
    desk.store.jobs.set_details(job, details)
    return Reply(f"Job {job} is {'made' if task.is_new else 'saved'}. {words}", {"job": job})


def list_file(task: ListFile, desk: Desk) -> Reply:
    out = desk.download(task.job, task.of, ending=task.format)
    if task.of == "results":
        return Reply(export_results(desk.store, Selection(task.job), out))
    listed = [each for each in samples_of(desk.store, task.job) if task.of == "samples" or each.kind == "waypoint"]
    if task.format in ("gpx", "zip"):
        listed = [each for each in listed if each.lat is not None]
    if not listed:
        raise InputError(f"Job {task.job} has no {task.of} for that file.")
    if task.format == "gpx":
        places = {each.id: (each.lat, each.lon) for each in listed if each.lat is not None and each.lon is not None}
        write_gpx(places, task.job, out)
    else:
        export_samples(listed, out)
    return Reply(f"It lists {len(listed)}.")


def _boundary_file(files: list[Path]) -> Path:
    """The others are a shapefile's parts."""
    main = [path for path in files if path.suffix.lower() in GIS_ENDINGS]
    if len(main) != 1:
        raise InputError("Choose one boundary: a zip, KML, GeoJSON, GeoPackage or ISOXML, or all parts of a shapefile.")
    return main[0]
