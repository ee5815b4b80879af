"""Each driver's emulator, by the name that the demo and the shared tests know it by."""

from collections.abc import Callable
from typing import Protocol

from soilfuse_drivers.emulators.amptek import AmptekEmulator, SerialAmptekEmulator
from soilfuse_drivers.emulators.asd import AsdEmulator
from soilfuse_drivers.emulators.bench import Bench
from soilfuse_drivers.emulators.bruker import BrukerEmulator
from soilfuse_drivers.emulators.ocean import OceanEmulator
from soilfuse_drivers.emulators.sciaps import SciApsEmulator
from soilfuse_drivers.emulators.wire import Faults
from soilfuse_drivers.emulators.xray_source import Tube
from soilfuse_drivers.instruments import Settings


class XrfEmulator(Protocol):
    faults: Faults
    tube: Tube

    @property
    def settings(self) -> Settings: ...

    def close(self) -> None: ...


class VisNirEmulator(Protocol):
    faults: Faults

    @property
    def settings(self) -> Settings: ...

    def close(self) -> None: ...


XRF_EMULATORS: dict[str, Callable[[Bench], XrfEmulator]] = {
    "bruker": BrukerEmulator,
    "amptek": AmptekEmulator,
    "amptek-serial": SerialAmptekEmulator,
    "sciaps": SciApsEmulator,
}
VISNIR_EMULATORS: dict[str, Callable[[Bench], VisNirEmulator]] = {"ocean": OceanEmulator, "asd": AsdEmulator}
