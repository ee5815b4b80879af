"""What a task works with."""

from dataclasses import dataclass
from pathlib import Path

from soilfuse_daemon.core.names import file_name
from soilfuse_daemon.interfaces.web.tasks import Order
from soilfuse_daemon.store import Store
from soilfuse_drivers.errors import InputError


@dataclass(frozen=True)
class Desk:
    store: Store
    order: Order

    def uploaded(self) -> list[Path]:
        if not self.order.files:
            raise InputError("The file has not arrived. Choose it again.")
        return [*map(Path, self.order.files)]

    def download(self, *names: str, ending: str) -> Path:
        """Whatever is written there is offered to the page. Its name suits a tractor's terminal."""
        return Path(self.order.out_folder) / f"{'-'.join(file_name(name, ascii_only=True) for name in names)}.{ending}"
