"""What the page can ask for that needs maps, GIS or plots. `page_tasks` does each, in a process of its own."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from soilfuse_daemon.core.messages import Mode

UploadId = Annotated[str, Meta(pattern="^[0-9a-f]{16}$")]
LayerFormat = Literal["csv", "geojson", "gpkg", "zip"]


class Task(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, tag_field="task", tag=True):
    upload: UploadId | None = None  # the files that it takes


class OnJob(Task, frozen=True, kw_only=True):
    job: str


class SaveJob(OnJob, frozen=True, kw_only=True):
    """Any upload is its boundary, in which `field` picks one."""

    is_new: bool
    client: str
    farm: str
    field: str = ""
    drops_boundary: bool = False


class ChooseWaypoints(OnJob, frozen=True, kw_only=True):
    count: Annotated[int, Meta(ge=1, le=1000)]


class ReadLab(OnJob, frozen=True, kw_only=True):
    """Says what the upload holds, and stores nothing."""

    sheet: str = ""
    id_column: str = ""
    columns: list[str] = []


class TakeLab(ReadLab, frozen=True, kw_only=True):
    units: dict[str, str] = {}
    methods: dict[str, str] = {}
    depth: str = ""


class WithdrawLab(OnJob, frozen=True, kw_only=True):
    sample: str


class OnField(OnJob, frozen=True, kw_only=True):
    insisted: list[str] = []


class ShowMaps(OnField, frozen=True, kw_only=True):
    pass


class MapFile(OnField, frozen=True, kw_only=True):
    format: LayerFormat | Literal["png", "tif"]
    of_zones: bool = False


class RuleChoice(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    settings: dict[str, str] = {}
    inputs: dict[str, str] = {}


class ShowPlan(OnField, frozen=True, kw_only=True):
    rule: RuleChoice


class PlanFile(OnField, frozen=True, kw_only=True):
    rule: RuleChoice
    format: LayerFormat | Literal["isoxml", "isoxml-1", "tif"]
    width_m: Annotated[float, Meta(ge=0.5, le=100)] = 12.0


class Report(OnField, frozen=True, kw_only=True):
    rule: RuleChoice | None = None


class KeepRule(Task, frozen=True, kw_only=True):
    pass


class ListFile(OnJob, frozen=True, kw_only=True):
    of: Literal["samples", "results", "waypoints"]
    format: LayerFormat | Literal["gpx"]


class Repredict(OnJob, frozen=True, kw_only=True):
    may_lose_values: bool = False


class Backup(Task, frozen=True, kw_only=True):
    pass


AnyTask = (
    SaveJob
    | ChooseWaypoints
    | ReadLab
    | TakeLab
    | WithdrawLab
    | ShowMaps
    | MapFile
    | ShowPlan
    | PlanFile
    | Report
    | KeepRule
    | ListFile
    | Repredict
    | Backup
)


class Order(msgspec.Struct, frozen=True):
    """A task, and what its process is told of the station. `settings` are without the broker's, and its password."""

    task: AnyTask
    state: str
    files: list[str]
    out_folder: str
    models: dict[Mode, str]
    settings: dict[str, Any]
