"""What a station publishes. The files in docs/schemas are generated from these."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from soilfuse_calibration.runtime.flags import Quality
from soilfuse_calibration.runtime.model_info import Preparation, Scores
from soilfuse_drivers.scans import Sensor

Mode = Literal["station", "moving"]
Kind = Literal["soil", "blank", "check"]
CheckKind = Literal["blank", "check"]
XrayState = Literal["off", "on", "may_be_on"]
Activity = Literal["offline", "waiting", "ready", "measuring", "surveying"]


def timestamp(when: datetime) -> str:
    """RFC 3339 in UTC, to the millisecond, so that text order is time order."""
    return when.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Result(msgspec.Struct, kw_only=True):
    """One revision of one measurement. Key on `id`, keep the highest `revision`, and drop rejected ones."""

    schema: Literal[1] = 1
    id: str
    revision: Annotated[int, Meta(ge=1)]
    station: str
    stream: str
    seq: Annotated[int, Meta(ge=1)]
    job: str
    sample: str
    kind: Kind
    mode: Mode
    time: str
    lat: float | None
    lon: float | None
    values: dict[str, float | None]
    lo: dict[str, float | None]
    hi: dict[str, float | None]
    extrapolated: dict[str, float]
    units: dict[str, str]
    sensors: list[Sensor]
    quality: Quality
    flags: list[str]
    model: str | None
    live_time_s: float | None = None
    fix_quality: int | None = None
    speed_m_s: float | None = None


class Prompt(msgspec.Struct, frozen=True):
    """A question to the operator. With `fires`, the first choice starts X-rays."""

    id: str
    kind: str
    text: str
    choices: tuple[str, ...]
    fires: bool


class Notice(msgspec.Struct, frozen=True):
    code: str
    text: str


class WaitingSample(msgspec.Struct, frozen=True):
    job: str
    sample: str
    needs: str


class State(msgspec.Struct, kw_only=True):
    """What the station is doing or waiting for. In the last will, `xrays` is null: unknown."""

    schema: Literal[1] = 1
    station: str
    instance: str
    state: Activity
    xrays: XrayState | None = None
    job: str | None = None
    doing: str = ""
    progress: float | None = None
    prompt: Prompt | None = None
    surveying: bool = False
    waiting_for: list[Notice] = []
    warnings: list[Notice] = []
    waiting_samples: list[WaitingSample] = []
    stream: str | None = None
    seq: int = 0
    backlog: int = 0
    held: int = 0


class AttributeInfo(msgspec.Struct, frozen=True):
    unit: str
    method: str
    has_skill: bool
    scores: Scores | None
    has_skill_on_new_fields: bool | None = None  # None if the model does not know where its library lies


class ModelSummary(msgspec.Struct, frozen=True):
    id: str
    recipe: str
    sensors: tuple[Sensor, ...]
    beams: list[str]
    preparation: Preparation
    synthetic: bool
    validation: str
    rejected_share: float
    attributes: dict[str, AttributeInfo]
    library_fields: list[str] = []


class Info(msgspec.Struct, kw_only=True):
    """The station's instruments, and its model for each mode."""

    schema: Literal[1] = 1
    station: str
    version: str
    instruments: dict[str, str | None]
    models: dict[Mode, ModelSummary]


class Response(msgspec.Struct, kw_only=True):
    """The answer to a request. `refused` means wrong input, and `failed` that the work went wrong."""

    status: Literal["ok", "refused", "failed"]
    transaction: str | int | None = None
    message: str = ""
    data: Any = None
