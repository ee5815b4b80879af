"""The drivers that station.toml can name. Adding an instrument adds its settings here."""

from typing import TypeAlias

from soilfuse_drivers.visnir.asd import AsdSettings
from soilfuse_drivers.visnir.ocean import OceanSettings
from soilfuse_drivers.xrf.amptek import AmptekSettings
from soilfuse_drivers.xrf.bruker import BrukerSettings
from soilfuse_drivers.xrf.sciaps import SciApsSettings

XrfSettings: TypeAlias = BrukerSettings | AmptekSettings | SciApsSettings
VisNirSettings: TypeAlias = OceanSettings | AsdSettings
