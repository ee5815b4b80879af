"""Every command's name and arguments, once. The terminal, the page and MQTT all use this table."""

from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta

from soilfuse_daemon.core.messages import Mode

Latitude = Annotated[float, Meta(ge=-90, le=90)]
Longitude = Annotated[float, Meta(ge=-180, le=180)]


class Command(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    scans: ClassVar[bool] = False  # whether it can start a scan, which MQTT may do only if allowed
    over_mqtt: ClassVar[bool] = True


class Status(Command, frozen=True):
    pass


class Measure(Command, frozen=True):
    scans = True
    sample: str
    in_place: bool | None = None  # by default as configured, and always at a stop in a survey
    full_time: bool = False


class Blank(Command, frozen=True):
    scans = True


class Check(Command, frozen=True):
    scans = True


class TakeReference(Command, frozen=True):
    scans = True
    new_lamp: bool = False


class RunSurvey(Command, frozen=True):
    scans = True
    running: bool
    job: str | None = None  # the one that the operator has confirmed: a survey of any other is refused


class Answer(Command, frozen=True):
    scans = True
    prompt: str
    choice: str


class Stop(Command, frozen=True):
    pass


class XraysOff(Command, frozen=True):
    over_mqtt = False  # only someone beside the instrument can know


class Job(Command, frozen=True):
    name: str
    library_field: str | None = None  # by default as it was; empty for none


class OnSample(Command, frozen=True, kw_only=True):
    sample: str
    job: str | None = None


class Void(OnSample, frozen=True, kw_only=True):
    replicate: Annotated[int, Meta(ge=1)] | None = None  # this one alone, counted in the order measured
    through: str | None = None  # the last of a run of survey points


class Unvoid(Void, frozen=True):
    pass


class Relabel(OnSample, frozen=True, kw_only=True):
    to: str
    to_job: str | None = None


class Move(OnSample, frozen=True, kw_only=True):
    to_job: str
    through: str | None = None


class Finish(OnSample, frozen=True):
    pass


class Bag(Command, frozen=True):
    sample: str


class Positions(Command, frozen=True):
    places: dict[str, tuple[Latitude, Longitude]]
    job: str | None = None
    replace_fixes: bool = False


class Replay(Command, frozen=True):
    seq: Annotated[int, Meta(ge=1, le=2**62)] = 1
    stream: str | None = None


class InstallModel(Command, frozen=True):
    over_mqtt = False
    content: bytes
    name: str = "The uploaded model"
    mode: Mode = "station"


COMMANDS: dict[str, type[Command]] = {
    "status": Status,
    "measure": Measure,
    "blank": Blank,
    "check": Check,
    "reference": TakeReference,
    "survey": RunSurvey,
    "answer": Answer,
    "stop": Stop,
    "xrays-off": XraysOff,
    "job": Job,
    "void": Void,
    "unvoid": Unvoid,
    "relabel": Relabel,
    "move": Move,
    "finish": Finish,
    "bag": Bag,
    "positions": Positions,
    "replay": Replay,
    "model": InstallModel,
}
