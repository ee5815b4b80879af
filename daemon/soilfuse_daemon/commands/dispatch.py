"""Running a command: checking its arguments, calling its handler, and putting any error into words."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from soilfuse_daemon.commands.arguments import COMMANDS, Command
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.core.errors import StoreError
from soilfuse_daemon.core.events import Events
from soilfuse_daemon.core.messages import Response
from soilfuse_daemon.instruments.xrays import MAY_BE_ON
from soilfuse_drivers.errors import InputError, InstrumentError, ScanRefusedError

log = logging.getLogger(__name__)


class Reply(NamedTuple):
    message: str = ""
    data: Any = None


Handlers = Mapping[type[Command], Callable[[Any, Dialogue], Reply]]


@dataclass
class Dispatcher:
    handlers: Handlers
    xrays_may_be_on: Callable[[], bool]
    events: Events

    def execute(self, name: str, arguments: Any, dialogue: Dialogue | None = None) -> Response:
        """Runs in the caller's thread until the command is done. It never raises."""
        response = self._respond(name, arguments, dialogue or Dialogue())
        if name != "status":
            if self.xrays_may_be_on() and MAY_BE_ON not in response.message:
                response.message = f"{response.message} {MAY_BE_ON}".strip()
            self.events.changed()
        return response

    def _respond(self, name: str, arguments: Any, dialogue: Dialogue) -> Response:
        try:
            if name not in COMMANDS:
                raise InputError(f"There is no such command. The commands are {', '.join(COMMANDS)}.")
            reply = self.handlers[COMMANDS[name]](msgspec.convert(arguments, COMMANDS[name]), dialogue)
            return Response(status="ok", message=reply.message, data=reply.data)
        except (InputError, msgspec.ValidationError) as error:
            return Response(status="refused", message=str(error))
        except (InstrumentError, ScanRefusedError, StoreError) as error:
            return Response(status="failed", message=str(error))
        except OSError as error:
            return Response(status="failed", message=f"The disk failed: {error}. Check it (`soilfuse doctor`).")
        except Exception as error:
            log.exception("The %s command failed.", name)
            message = f"The command failed ({error!r}). The station's log has the details."
            return Response(status="failed", message=message)
