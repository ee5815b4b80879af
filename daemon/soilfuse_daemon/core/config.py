"""station.toml. Paths in it are relative to its own folder. docs/configuration.md lists the keys."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from soilfuse_calibration.runtime.model_info import Preparation
from soilfuse_daemon.core.messages import Mode
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.files.folder import FolderSettings
from soilfuse_drivers.gnss.receiver import GnssSettings
from soilfuse_drivers.instruments import Settings
from soilfuse_drivers.io.text import read_toml, settings_errors
from soilfuse_drivers.registry import driver_settings
from soilfuse_drivers.scans import Beam, Sensor
from soilfuse_drivers.visnir.control_line import ControlLineSettings

Count = Annotated[int, Meta(ge=1, le=100)]
Positive = Annotated[float, Meta(gt=0, le=1e6)]
Port = Annotated[int, Meta(ge=0, le=65535)]


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class _Driver(msgspec.Struct):
    driver: str


class BeamSetting(_Section, frozen=True):
    kv: Annotated[float, Meta(gt=0, le=100)]
    ua: Annotated[float, Meta(gt=0, le=2000)]
    seconds: Annotated[float, Meta(ge=1, le=900)]  # at each position
    filter: str = ""

    def beam(self) -> Beam:
        return Beam(self.kv, self.ua, self.seconds, self.filter)


JAVADI_BEAMS = (BeamSetting(kv=15, ua=30, seconds=60), BeamSetting(kv=45, ua=30, seconds=60))


class Procedure(_Section, frozen=True):
    beams: tuple[BeamSetting, ...] = ()  # by default the model's, or with no model Javadi's
    positions: Count = 3
    dishes: Count = 3
    frames: Count = 10
    together: bool = False
    fixed_time: bool = False
    noise_share: Annotated[float, Meta(gt=0, le=1)] = 0.08
    attributes: tuple[str, ...] = ()  # those that matter; by default the share holds for the average of all
    shortest_s: Positive = 3.0
    preparation: Preparation = "unstated"
    in_place: bool = False

    def __post_init__(self) -> None:
        if len({(beam.kv, beam.ua, beam.filter) for beam in self.beams}) < len(self.beams):
            raise ValueError("two beams are the same")


class WhiteSettings(_Section, frozen=True):
    every_minutes: Positive = 30.0
    disc_reflectance: Annotated[float, Meta(gt=0, le=1.1)] | tuple[tuple[float, float], ...] = 1.0
    drift_limit: Positive = 0.05
    lines: ControlLineSettings | None = None

    def __post_init__(self) -> None:
        if isinstance(pairs := self.disc_reflectance, tuple) and not (
            pairs and all(0 < value <= 1.1 for _, value in pairs)
        ):
            raise ValueError("disc_reflectance needs [nm, fraction] pairs, each fraction at most 1.1")


class CheckSettings(_Section, frozen=True):
    blank_every: Annotated[int, Meta(ge=0)] = 30
    soil_every: Annotated[int, Meta(ge=0)] = 30
    soil: dict[str, tuple[float, Positive]] = {}  # each attribute's value and tolerance


class SurveySettings(_Section, frozen=True):
    average_s: Positive = 1.0
    average_m: Positive | None = None
    preparation: Preparation = "field-moist"
    bag_radius_m: Positive = 5.0


class ModelFiles(_Section, frozen=True):
    station: str | None = None
    moving: str | None = None


class Mqtt(_Section, frozen=True):
    host: Annotated[str, Meta(min_length=1)]
    port: Port = 0  # 1883, or 8883 with TLS; over WebSockets, 80 or 443
    protocol: Literal["5", "3.1.1"] = "5"
    websocket_path: Annotated[str, Meta(pattern=r"^/\S*$")] | None = None
    client_id: Annotated[str, Meta(min_length=1, max_length=128)] | None = None
    retain: bool = True
    state_every_s: Annotated[float, Meta(ge=0, le=60)] = 1.0  # what AWS IoT allows a retained topic
    home_assistant: bool = False
    username: str | None = None
    password: str | None = None
    tls: bool = False
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    allow_scans: bool = False

    def __post_init__(self) -> None:
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError("ca_file and cert_file need tls = true")
        if self.password and not self.username:
            raise ValueError("a password needs a username")

    @property
    def address(self) -> tuple[str, int]:
        plain, secure = (80, 443) if self.websocket_path else (1883, 8883)
        return self.host, self.port or (secure if self.tls else plain)

    def __repr__(self) -> str:
        return "Mqtt({}:{})".format(*self.address)  # never the password


class Web(_Section, frozen=True):
    enabled: bool = True
    host: str = "127.0.0.1"
    port: Port = 8750


class Config(_Section, frozen=True):
    station: str
    state: Annotated[str, Meta(min_length=1)] = "state"
    xrf: Settings | None = None
    visnir: Settings | None = None
    gnss: GnssSettings | None = None
    procedure: Procedure = Procedure()
    white: WhiteSettings = WhiteSettings()
    checks: CheckSettings = CheckSettings()
    survey: SurveySettings = SurveySettings()
    models: ModelFiles = ModelFiles()
    mqtt: Mqtt | None = None
    web: Web = Web()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", self.station):
            raise ValueError("station is part of MQTT topics, so it takes up to 64 letters, digits, dots, - and _")

    @property
    def folders(self) -> dict[Sensor, FolderSettings]:
        settings: dict[Sensor, object] = {"visnir": self.visnir, "xrf": self.xrf}
        return {sensor: each for sensor, each in settings.items() if isinstance(each, FolderSettings)}

    def preparation(self, mode: Mode) -> Preparation:
        return self.survey.preparation if mode == "moving" else self.procedure.preparation

    def model_path(self, mode: Mode) -> Path:
        """The file that a mode's model is in, or will be in once one is uploaded."""
        return Path(getattr(self.models, mode) or Path(self.state) / f"{mode}.onnx")


def parse_config(sections: dict[str, Any], path: Path) -> Config:
    """An instrument's keys are its driver's own, so the driver is looked up first."""
    instruments = {
        sensor: _instrument(sensor, sections[sensor], path) for sensor in get_args(Sensor) if sensor in sections
    }
    with settings_errors(path):
        config = msgspec.convert({key: value for key, value in sections.items() if key not in instruments}, Config)
    return replace(config, **instruments)


def _instrument(sensor: Sensor, section: Any, path: Path) -> Settings:
    with settings_errors(path, sensor):
        name = msgspec.convert(section, _Driver).driver
        try:
            kind = driver_settings(sensor, name)
        except InputError as error:
            raise InputError(f"{path}: {error}.") from error
        return msgspec.convert({key: value for key, value in section.items() if key != "driver"}, kind)


def load_config(path: Path, folder: Path | None = None) -> Config:
    """Its paths are made absolute, from `folder` or else from its own."""
    if not path.exists():
        raise InputError(f"There is no {path}. Write one with `soilfuse init`, or name another with --config.")
    config = parse_config(read_toml(path, dict[str, Any]), path)

    def absolute(section: msgspec.Struct, *keys: str) -> dict[str, str]:
        named = {key: getattr(section, key) for key in keys}
        return {
            key: str((folder or path.parent).resolve() / Path(name).expanduser()) for key, name in named.items() if name
        }

    return replace(
        config,
        **absolute(config, "state"),
        **{sensor: replace(folder, **absolute(folder, "path")) for sensor, folder in config.folders.items()},
        models=replace(config.models, **absolute(config.models, "station", "moving")),
        mqtt=config.mqtt and replace(config.mqtt, **absolute(config.mqtt, "ca_file", "cert_file", "key_file")),
    )
