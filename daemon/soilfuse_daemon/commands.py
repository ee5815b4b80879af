"""Every command, once. The terminal, the page and MQTT all come here."""

import logging
import sqlite3
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta

from soilfuse_calibration.notes import listed
from soilfuse_daemon.acquisition.dialogue import Dialogue
from soilfuse_daemon.acquisition.xrays import MAY_BE_ON
from soilfuse_daemon.messages import Mode, Response
from soilfuse_daemon.names import checked_name
from soilfuse_daemon.station import Station
from soilfuse_daemon.store.measurements import Measurement
from soilfuse_drivers.errors import InputError, InstrumentError, ScanRefusedError

log = logging.getLogger(__name__)

Outcome = tuple[str, Any]


class Command(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    scans: ClassVar[bool] = False  # whether it can start a scan, which MQTT may do only if allowed
    over_mqtt: ClassVar[bool] = True

    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        """Words for the operator, and any data."""
        return "", None


class Status(Command, frozen=True):
    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        return "", {"state": station.state(), "info": station.info()}


class Measure(Command, frozen=True):
    scans = True
    sample: str
    in_place: bool | None = None  # by default as configured, and always at a stop in a survey
    full_time: bool = False

    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        sample = checked_name(self.sample, "sample id")
        in_place = (
            (station.config.procedure.in_place or station.survey.running) if self.in_place is None else self.in_place
        )
        with station.occupied(dialogue):
            result = station.measuring.sample(dialogue, sample, in_place, self.full_time)
        return f"Sample {sample} {'is measured' if result else 'is stored, and waits for its files'}.", result


class Blank(Command, frozen=True):
    scans = True

    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        with station.occupied(dialogue):
            return "", station.measuring.check(dialogue, "blank")


class Check(Command, frozen=True):
    scans = True

    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        with station.occupied(dialogue):
            return "", station.measuring.check(dialogue, "check")


class Reference(Command, frozen=True):
    scans = True
    new_lamp: bool = False

    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        _check_probe(station)
        with station.occupied(dialogue):
            station.rig.take_white(dialogue, self.new_lamp)
        return "The white reference is taken.", None


class Survey(Command, frozen=True):
    scans = True
    running: bool

    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        if not self.running:
            with station.occupied(dialogue):
                station.survey.stop()
            return "The survey is stopped.", None
        _check_probe(station)
        with station.occupied(dialogue):
            if station.rig.whites and station.rig.whites.due():
                station.rig.take_white(dialogue)
            station.survey.start()
        unplaced = " With no [gnss] in station.toml, it has no positions." * (station.config.gnss is None)
        return f"The survey of job {station.rig.job} is running.{unplaced}", None


class Answer(Command, frozen=True):
    scans = True
    prompt: str
    choice: str

    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        (station.dialogue or dialogue).answer(self.prompt, self.choice)
        return "", None


class Stop(Command, frozen=True):
    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        if running := station.dialogue:
            running.cancel()
        if (xrays := station.rig.xrays) and xrays.state != "on":  # the station's own scan turns itself off
            xrays.turn_off()
        survey = " The survey goes on until you end it (`soilfuse survey stop`)." * station.survey.running
        away = " The XRF is not connected, so this did not reach it." * bool(xrays and not xrays.connection.instrument)
        return ("Stopping." if running else "No sample is being measured.") + survey + away, None


class XraysOff(Command, frozen=True):
    over_mqtt = False  # only someone beside the instrument can know

    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        if station.rig.xrays:
            station.rig.xrays.confirm_off()
        return "X-rays are taken to be off.", None


class Job(Command, frozen=True):
    name: str
    library_field: str | None = None  # by default as it was; empty for none

    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        name = checked_name(self.name, "job name")
        with station.occupied(dialogue):
            revised = 0 if self.library_field is None else station.rig.set_library_field(name, self.library_field)
            station.store.set("job", name)
        words = f"The job is {name}."
        if field := station.rig.results.library_field(name):
            words += f" Its soil is taken to be from the library's field {field}."
        if revised:
            words += f" {revised} results are revised."
        return words, None


class _OnSample(Command, frozen=True, kw_only=True):
    sample: str
    job: str | None = None

    def job_of_bag(self, station: Station) -> str | None:
        """None unless the id names a bag that has not been measured."""
        store, job = station.store, self.job or station.rig.job
        return (
            job if (job, self.sample) in store.places.bags() and not store.measurements.find(job, self.sample) else None
        )

    def find(self, station: Station) -> Measurement:
        job = self.job or station.rig.job
        if (found := station.store.measurements.find(job, checked_name(self.sample, "sample id"))) is None:
            raise InputError(f"Job {job} has no sample {self.sample}.")
        if found.stage == "scanning":
            raise InputError(f"Sample {self.sample} is being measured. Finish or stop that first.")
        return found


class Void(_OnSample, frozen=True):
    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        if job := self.job_of_bag(station):
            station.store.places.set_voided(job, self.sample, True)
            return f"Bag {self.sample} is no longer tied to the survey.", None
        result = station.rig.results.amend(self.find(station).number, voided=True)
        return f"Sample {self.sample} is voided. Its scans are kept.", result


class Unvoid(_OnSample, frozen=True):
    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        store, job, sample = station.store, self.job or station.rig.job, checked_name(self.sample, "sample id")
        with store.transaction():
            if (job, sample) in store.places.bags(voided=True):
                store.places.set_voided(job, sample, False)
                return f"Bag {sample} is tied to the survey again.", None
            found = store.measurements.last_voided(job, sample)
            if found is None or not store.scans.of(found.number):
                raise InputError(f"Job {job} has no voided sample {sample} whose scans are still stored.")
            if (other := store.measurements.find(job, sample)) and other.mode == found.mode:
                raise InputError(f"Job {job} has another sample {sample} by now. Relabel that one first.")
            store.measurements.update(found.number, voided=False)
            if found.stage == "waiting":
                return f"Sample {sample} waits for its files again.", None
            return f"Sample {sample} is back.", station.rig.results.reissue(found, station.rig.models[found.mode])


class Relabel(_OnSample, frozen=True, kw_only=True):
    to: str
    to_job: str | None = None

    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        store = station.store
        with store.transaction():
            if job := self.job_of_bag(station):
                if self.to_job or (job, sample := checked_name(self.to, "bag id")) in store.places.bags():
                    raise InputError(
                        f"A bag stays in its survey's job, and needs an id that no other bag of {job} has."
                    )
                store.places.rename(job, self.sample, sample)
                return f"Bag {self.sample} is now {sample}.", None
            found = self.find(station)
            job, sample = checked_name(self.to_job or found.job, "job name"), checked_name(self.to, "sample id")
            other = store.measurements.find(job, sample)
            if other and not (other.mode != found.mode == "station" and store.places.find(job, sample)):  # a waypoint
                raise InputError(f"Job {job} already has a sample {sample}. Void or relabel that one first.")
            changes: dict[str, Any] = {"job": job, "sample": sample}
            if found.fix_quality is None:  # any position came with the old id
                changes["lat"], changes["lon"] = store.places.find(job, sample) or (None, None)
            return f"Sample {self.sample} is now {sample} in job {job}.", station.rig.results.move(
                found, station.rig.models[found.mode], **changes
            )


class Finish(_OnSample, frozen=True):
    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        return f"Sample {self.sample} is published from the scans that it has.", station.folders.finish(
            self.find(station)
        )


class Bag(Command, frozen=True):
    sample: str

    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        sample = checked_name(self.sample, "bag id")
        return f"Bag {sample} is tied to {station.survey.mark_bag(sample)} of the survey's scans.", None


class Positions(Command, frozen=True):
    places: dict[str, tuple[Annotated[float, Meta(ge=-90, le=90)], Annotated[float, Meta(ge=-180, le=180)]]]
    job: str | None = None

    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        store, job, revised = station.store, self.job or station.rig.job, 0
        unmeasured = []
        with store.transaction():
            for sample, (lat, lon) in self.places.items():
                if lat == lon == 0:
                    raise InputError(f"The position of {sample} is 0, 0, which means no fix. Leave it out.")
                store.places.add(job, checked_name(sample, "sample id"), lat, lon)
                found = store.measurements.find(job, sample)
                unmeasured += [sample] * (not found)
                if found and found.fix_quality is None and (found.lat, found.lon) != (lat, lon):
                    revised += (
                        station.rig.results.move(found, station.rig.models[found.mode], lat=lat, lon=lon) is not None
                    )
        waiting = f" Not measured yet under these ids: {listed(unmeasured)}." if unmeasured else ""
        return f"Job {job} has {len(self.places)} positions, and {revised} results are revised.{waiting}", None


class Replay(Command, frozen=True):
    seq: Annotated[int, Meta(ge=1, le=2**62)] = 1
    stream: str | None = None

    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        count = station.store.outbox.replay(self.stream or station.store.setting("stream"), self.seq)
        return f"{count} messages will be sent again.", {"count": count}


class InstallModel(Command, frozen=True):
    over_mqtt = False
    content: bytes
    name: str = "The uploaded model"
    mode: Mode = "station"

    def run(self, station: Station, dialogue: Dialogue) -> Outcome:
        summary = station.rig.models.install(self.mode, self.content, self.name).summary()
        return (
            f"The {self.mode} model is now {summary and summary.id}. To apply it to stored scans, repredict them.",
            summary,
        )


COMMANDS: dict[str, type[Command]] = {
    "status": Status,
    "measure": Measure,
    "blank": Blank,
    "check": Check,
    "reference": Reference,
    "survey": Survey,
    "answer": Answer,
    "stop": Stop,
    "xrays-off": XraysOff,
    "job": Job,
    "void": Void,
    "unvoid": Unvoid,
    "relabel": Relabel,
    "finish": Finish,
    "bag": Bag,
    "positions": Positions,
    "replay": Replay,
    "model": InstallModel,
}


def execute(station: Station, name: str, arguments: Any, dialogue: Dialogue | None = None) -> Response:
    """Runs in the caller's thread until the command is done. It never raises."""
    try:
        if name not in COMMANDS:
            raise InputError(f"There is no such command. The commands are {', '.join(COMMANDS)}.")
        message, data = msgspec.convert(arguments, COMMANDS[name]).run(station, dialogue or Dialogue())
        response = Response(status="ok", message=message, data=data)
    except (InputError, msgspec.ValidationError) as error:
        response = Response(status="refused", message=str(error))
    except (InstrumentError, ScanRefusedError) as error:
        response = Response(status="failed", message=str(error))
    except (sqlite3.Error, OSError) as error:
        response = Response(status="failed", message=f"The store or the disk failed: {error}. Run `soilfuse doctor`.")
    except Exception as error:
        log.exception("The %s command failed.", name)
        response = Response(
            status="failed", message=f"The command failed ({error!r}). The station's log has the details."
        )
    if (
        station.rig.xrays
        and station.rig.xrays.state == "may_be_on"
        and MAY_BE_ON not in response.message
        and name != "status"
    ):
        response.message = f"{response.message} {MAY_BE_ON}".strip()
    if name != "status":
        station.board.changed()
    return response


def _check_probe(station: Station) -> None:
    rig = station.rig
    if rig.visnir is None:
        raise InputError("The station drives no vis-NIR spectrometer. Set one up in station.toml; files need no white.")
    if rig.xrays and rig.xrays.state == "may_be_on":
        raise ScanRefusedError(MAY_BE_ON)
    if not station.dialogue and not rig.visnir.is_ready():
        raise InstrumentError(rig.visnir.problem)
