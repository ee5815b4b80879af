"""A job's client, farm and boundary."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from soilfuse_daemon.core.names import checked_name
from soilfuse_daemon.store import Store
from soilfuse_daemon.store.jobs import JobDetails
from soilfuse_daemon.store.measurements import Selection
from soilfuse_drivers.errors import InputError

NONE = ""  # takes a detail back


def changed_details(
    store: Store, job: str, client: str | None, farm: str | None, boundary: str | None, field: str | None
) -> tuple[JobDetails, str]:
    """What they would become, and that in words. What is not given stays as it is."""
    if field and not boundary:
        raise InputError("A field's name (`--field`) needs a boundary's file (`--boundary`). Give that too.")
    details, words = store.jobs.details(job), []
    if client is not None:
        details = replace(details, client=None if client == NONE else checked_name(client, "client's name"))
    if farm is not None:
        details = replace(details, farm=None if farm == NONE else checked_name(farm, "farm's name"))
    words += [f"Its {what} is {name}." for what, name in (("client", details.client), ("farm", details.farm)) if name]
    if boundary == NONE:
        details = replace(details, boundary=None)
    elif boundary:
        outline, hectares = _boundary(store, job, Path(boundary), field)
        details = replace(details, boundary=outline)
        words.append(f"Its boundary holds {hectares:,.2f} ha.")
    return details, " ".join(words)


def _boundary(store: Store, job: str, path: Path, field: str | None) -> tuple[bytes, float]:
    import shapely

    from soilfuse_daemon.fields.boundary import BoundaryFile  # GDAL is slow to load
    from soilfuse_daemon.fields.coverage import in_metres
    from soilfuse_daemon.fields.grid import M2_A_HECTARE
    from soilfuse_daemon.fields.survey import SurveyReader
    from soilfuse_drivers.geography import LocalPlane

    file, has_results = BoundaryFile(path, field), next(store.results.pages(Selection(job)), None)
    outline = file.choose(SurveyReader(store, Selection(job)).scanned.degrees if has_results else np.empty((0, 2)))
    corner = outline.representative_point()
    return shapely.to_wkb(outline), in_metres(outline, LocalPlane(corner.y, corner.x)).area / M2_A_HECTARE
