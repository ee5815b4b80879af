"""What an interface is given of the station. Through `commands` alone does it change anything that is measured."""

from dataclasses import dataclass

from soilfuse_daemon.commands.dispatch import Dispatcher
from soilfuse_daemon.commands.status import StatusReport
from soilfuse_daemon.core.events import Events
from soilfuse_daemon.core.workers import Workers
from soilfuse_daemon.store import Store


@dataclass(frozen=True)
class StationPort:
    commands: Dispatcher
    status: StatusReport
    store: Store
    events: Events
    workers: Workers
