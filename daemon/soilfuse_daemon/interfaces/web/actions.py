"""The page's requests that can change something: commands, uploads and tasks, and the state that it watches."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from soilfuse_calibration.runtime.model_info import MOST_MODEL_BYTES
from soilfuse_daemon.core import messages
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.core.workers import spawn
from soilfuse_daemon.interfaces.port import StationPort
from soilfuse_daemon.interfaces.web.snapshots import Snapshots
from soilfuse_daemon.interfaces.web.task_queue import TaskQueue
from soilfuse_daemon.interfaces.web.tasks import AnyTask
from soilfuse_daemon.interfaces.web.transfers import MOST_UPLOAD_BYTES, Transfers
from soilfuse_daemon.interfaces.web.wording import Wording

Endpoint = Callable[[Request], Awaitable[Response]]

_LARGEST_COMMAND_BYTES = 1_000_000
_TOO_LATE = "That answer was held up on the link, and was not taken. Answer again."


class Actions:
    def __init__(self, station: StationPort, wording: Wording, transfers: Transfers, tasks: TaskQueue) -> None:
        self._station, self._wording, self._transfers, self._tasks = station, wording, transfers, tasks
        self._snapshots = Snapshots(station, wording)
        self._one_snapshot = asyncio.Lock()  # so that a busy store cannot tie up a thread for each request

    def routes(self) -> list[Route]:
        posts = {"/command/{name}": self.command, "/model": self.model, "/upload": self.upload, "/task": self.task}
        return [
            Route("/state", self.state),
            Route("/task/{ticket}", self.outcome),
            *(Route(path, self._refusing_bad_input(endpoint), methods=["POST"]) for path, endpoint in posts.items()),
        ]

    async def state(self, request: Request) -> Response:
        if dialogue := self._station.status.turns.dialogue:
            dialogue.attend()
        version, spectra = request.query_params.get("version", ""), request.query_params.get("spectra")
        async with self._one_snapshot:
            return _json(await run_in_threadpool(self._snapshots.since, version, spectra))

    async def command(self, request: Request) -> Response:
        """The headers go at once, and tell the page that its command has arrived. The body waits for the outcome."""
        arguments = msgspec.json.decode(await _body(request, _LARGEST_COMMAND_BYTES))
        if time.monotonic() > float(request.query_params.get("expires_s", "inf")):
            raise ValueError(_TOO_LATE)
        name, dialogue = request.path_params["name"], Dialogue()
        response = spawn(f"page-{name}", lambda: self._station.commands.execute(name, arguments, dialogue))

        async def outcome() -> AsyncIterator[bytes]:
            done = await asyncio.wrap_future(response)
            yield msgspec.json.encode(self._worded(done, *dialogue.remarks))

        return StreamingResponse(outcome(), media_type="application/json")

    async def model(self, request: Request) -> Response:
        arguments = {**request.query_params, "content": await _body(request, MOST_MODEL_BYTES)}
        return _json(self._worded(await run_in_threadpool(self._station.commands.execute, "model", arguments)))

    async def upload(self, request: Request) -> Response:
        upload, name = (request.query_params.get(key, "") for key in ("upload", "name"))
        await self._transfers.receive(upload, name, _length(request, MOST_UPLOAD_BYTES), request.stream())
        return _json(messages.Response(status="ok"))

    async def task(self, request: Request) -> Response:
        task = msgspec.json.decode(await _body(request, _LARGEST_COMMAND_BYTES), type=AnyTask)
        return _json(messages.Response(status="ok", data=self._tasks.add(task)))

    async def outcome(self, request: Request) -> Response:
        response = self._tasks.outcome(request.path_params["ticket"])
        return _json(response and self._worded(response))

    def _worded(self, response: messages.Response, *remarks: str) -> messages.Response:
        return msgspec.structs.replace(response, message=self._wording.of_the_past(response.message, *remarks))

    def _refusing_bad_input(self, endpoint: Endpoint) -> Endpoint:
        async def guarded(request: Request) -> Response:
            try:
                return await endpoint(request)
            except ClientDisconnect:
                return _json(messages.Response(status="failed", message="The link broke during the request."))
            except (msgspec.MsgspecError, ValueError, RecursionError) as error:
                return _json(self._worded(messages.Response(status="refused", message=str(error))))
            except OSError as error:
                return _json(messages.Response(status="failed", message=f"It could not be stored: {error.strerror}."))

        return guarded


def _length(request: Request, most: int) -> int:
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > most:
        raise ValueError(f"That is too large, or of no stated length. The limit is {most / 1e6:.0f} MB.")
    return int(length)


async def _body(request: Request, most: int) -> bytes:
    _length(request, most)
    return await request.body()


def _json(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")
