"""Running the page's tasks, one at a time, each in a process of its own that gives its memory back.

A page asks for a task's outcome in short requests, so a phone may sleep meanwhile, and Stop finds a connection free.
"""

import logging
import secrets
import subprocess
import sys
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import get_args

import msgspec

from soilfuse_daemon.core.messages import Mode, Response
from soilfuse_daemon.core.workers import spawn
from soilfuse_daemon.interfaces.port import StationPort
from soilfuse_daemon.interfaces.web.tasks import AnyTask, Backup, Order
from soilfuse_daemon.interfaces.web.transfers import Transfers
from soilfuse_drivers.errors import InputError

log = logging.getLogger(__name__)

_PROGRAM = [sys.executable, "-P", "-m", "soilfuse_daemon.page_tasks"]
_REMEMBERED = 8
_LONGEST_S = 3600


class TaskQueue:
    def __init__(self, station: StationPort, transfers: Transfers) -> None:
        self._station, self._transfers = station, transfers
        self._outcomes: dict[str, Future[Response]] = {}
        self._turn = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def add(self, task: AnyTask) -> str:
        """Returns the ticket by which to ask for its outcome."""
        if len(self._outcomes) >= _REMEMBERED:
            done = next((ticket for ticket, outcome in self._outcomes.items() if outcome.done()), None)
            if done is None:
                raise InputError("The station has much to make already. Wait for that, and try again.")
            del self._outcomes[done]
        ticket = secrets.token_hex(8)
        self._outcomes[ticket] = spawn("page-task", lambda: self._run(task))
        return ticket

    def outcome(self, ticket: str) -> Response | None:
        """None while it waits or runs."""
        if (outcome := self._outcomes.get(ticket)) is None:
            return Response(status="failed", message="The station has restarted since, or lost track of it. Try again.")
        return outcome.result() if outcome.done() else None

    def close(self) -> None:
        if process := self._process:
            process.kill()

    def _run(self, task: AnyTask) -> Response:
        with self._turn:
            try:
                if isinstance(task, Backup):  # a copy of the store, and its zip
                    self._transfers.check_room(2 * self._station.store.size_bytes())
                folder = self._transfers.new_download_folder()
                response = self._in_a_process(self._order(task, folder))
                if (links := self._transfers.keep_downloads(folder)) and response.status == "ok":
                    response.data = {"downloads": links}
                return response
            except InputError as error:
                return Response(status="refused", message=str(error))
            except OSError as error:
                return Response(status="failed", message=f"It could not be made: {error}.")
            finally:
                self._transfers.drop(task.upload)
                self._station.events.changed()

    def _order(self, task: AnyTask, folder: Path) -> Order:
        status = self._station.status
        return Order(
            task,
            state=str(self._station.store.folder),
            files=[str(path) for path in self._transfers.uploaded(task.upload)],
            out_folder=str(folder),
            models={mode: str(path) for mode in get_args(Mode) if (path := status.models.path_in_use(mode))},
            settings=msgspec.to_builtins(msgspec.structs.replace(status.config, mqtt=None)),
        )

    def _in_a_process(self, order: Order) -> Response:
        if self._station.workers.stopping.is_set():
            raise InputError("The station is shutting down.")
        pipe = subprocess.PIPE
        with subprocess.Popen(_PROGRAM, stdin=pipe, stdout=pipe, stderr=pipe) as process:
            self._process = process
            try:
                output, errors = process.communicate(msgspec.json.encode(order), _LONGEST_S)
            except subprocess.TimeoutExpired:
                process.kill()
                return Response(status="failed", message="It was not done within an hour, and was given up.")
        if process.returncode:
            log.error("A task of the page failed (%d). %s", process.returncode, errors.decode(errors="replace"))
            return Response(status="failed", message="It failed, or ran out of memory. The station's log has more.")
        return msgspec.json.decode(output, type=Response)
