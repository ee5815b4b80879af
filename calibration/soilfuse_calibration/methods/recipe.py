"""Recipes: which preprocessing and methods a calibration tries. docs/recipes.md describes the file."""

from functools import cache
from importlib.resources import files
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta

from soilfuse_calibration.methods.scales import ScaleName
from soilfuse_calibration.preprocessing import VisNirStep, XrfStep
from soilfuse_calibration.preprocessing.training import Step
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.text import read_toml, settings_errors
from soilfuse_drivers.scans import Sensor

SHIPPED = ("auto", "javadi2021", "tavares2021")


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Kernel(_Section, frozen=True):
    """The views that become blocks of the `kernel` method."""

    linear: tuple[str, ...] = ()
    regions: tuple[str, ...] = ()
    whitened: tuple[str, ...] = ()
    radial: tuple[str, ...] = ()
    each_variable: tuple[str, ...] = ()


class FieldScanSettings(_Section, frozen=True):
    """What the fit allows for: each beam's live time in a short scan, and the most relative noise in a band."""

    seconds: Annotated[float, Meta(gt=0)]
    reflectance_noise: Annotated[float, Meta(ge=0, le=0.1)]


class SensorRecipe(_Section, frozen=True):
    pls: tuple[str, ...] = ()  # the views to search; all of them if none is named
    regressor: Literal["pls", "mlr"] = "pls"
    select_variables: bool = False
    kernel: Kernel = Kernel()


class VisNirRecipe(SensorRecipe, frozen=True):
    first: tuple[VisNirStep, ...] = ()
    views: dict[str, tuple[VisNirStep, ...]] = {}


class XrfRecipe(SensorRecipe, frozen=True):
    first: tuple[XrfStep, ...] = ()
    views: dict[str, tuple[XrfStep, ...]] = {}


class Recipe(_Section, frozen=True):
    name: str
    methods: Annotated[tuple[str, ...], Meta(min_length=1)]
    choose: Literal["average", "best"] = "best"
    scales: Annotated[tuple[ScaleName, ...], Meta(min_length=1)] = ("raw",)
    neighbours: bool = False
    landmarks: Annotated[int, Meta(ge=20, le=5000)] = 1500
    components: Annotated[int, Meta(ge=1, le=100)] = 20
    inner_folds: Annotated[int, Meta(ge=2)] | Literal["loo"] = 10
    fusion_residuals: Literal["out-of-fold", "noise-modified"] = "out-of-fold"
    outlier_probability: Annotated[float, Meta(gt=0.5, lt=1)] | None = None
    field_scans: FieldScanSettings | None = None
    epo_rank: Annotated[int, Meta(ge=1)] = 4
    seed: Annotated[int, Meta(ge=0)] = 0
    validation_groups: dict[str, tuple[str, ...]] = {}
    visnir: VisNirRecipe = VisNirRecipe()
    xrf: XrfRecipe = XrfRecipe()

    def __post_init__(self) -> None:
        for sensor in get_args(Sensor):
            part = self.sensor(sensor)
            for view in chain(part.pls, *msgspec.structs.astuple(part.kernel)):
                if view not in self.views(sensor):
                    raise ValueError(f'"{view}" is not among [{sensor}.views]')

    def sensor(self, sensor: Sensor) -> VisNirRecipe | XrfRecipe:
        return self.visnir if sensor == "visnir" else self.xrf

    def views(self, sensor: Sensor) -> dict[str, tuple[Step, ...]]:
        """Each view's whole chain of steps."""
        part = self.sensor(sensor)
        return {name: (*part.first, *steps) for name, steps in part.views.items()} or {"raw": part.first}


def read_recipe(name: str | Path) -> Recipe:
    """A shipped recipe by its name, or a TOML file by its path."""
    if name in SHIPPED:
        return _shipped(name)
    if not Path(name).exists():
        raise InputError(f"There is no recipe {name}. Give {', '.join(SHIPPED)} or the path of a TOML file.")
    written = read_toml(Path(name), dict[str, Any])
    for sensor, kinds in (("visnir", VisNirStep), ("xrf", XrfStep)):
        for place, steps in _chains(sensor, written.get(sensor)).items():
            _check_steps(Path(name), place, steps, kinds)
    with settings_errors(Path(name)):
        return msgspec.convert(written, Recipe)


def _chains(sensor: str, section: object) -> dict[str, object]:
    """Each list of steps in a sensor's section as it was written, by its key."""
    if not isinstance(section, dict):
        return {}
    views = section["views"] if isinstance(section.get("views"), dict) else {}
    return {f"{sensor}.first": section.get("first")} | {f"{sensor}.views.{name}": own for name, own in views.items()}


def _check_steps(path: Path, place: str, steps: object, kinds: Any) -> None:
    """msgspec's own message would name neither the view nor the steps that there are."""
    valid = sorted(kind.__struct_config__.tag for kind in get_args(kinds))
    for number, step in enumerate(steps if isinstance(steps, list) else ()):
        if isinstance(step, dict) and "step" in step and step["step"] not in valid:
            raise InputError(f'{path}: there is no step "{step["step"]}" in {place}. The steps are {", ".join(valid)}.')
        with settings_errors(path, f"{place}[{number}]"):
            msgspec.convert(step, kinds)


def shipped_text(name: str) -> str:
    return (files("soilfuse_calibration") / "recipes" / f"{name}.toml").read_text(encoding="utf-8")


@cache
def _shipped(name: str) -> Recipe:
    return msgspec.toml.decode(shipped_text(name), type=Recipe)
