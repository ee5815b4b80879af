"""The page's routes."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, RedirectResponse, Response, StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from soilfuse_calibration.flags import ADVICE
from soilfuse_calibration.model_info import MOST_MODEL_BYTES
from soilfuse_calibration.plotly_script import plotly_script
from soilfuse_daemon import messages
from soilfuse_daemon.acquisition.dialogue import Dialogue
from soilfuse_daemon.commands import execute
from soilfuse_daemon.station import Station
from soilfuse_daemon.web.access import refusal
from soilfuse_daemon.web.tasks import DOWNLOADS, Task

_MOST_POINTS, _SPECTRUM_POINTS = 2500, 700
_LARGEST_COMMAND_BYTES = 1_000_000
_CHECK_EVERY_S, _HEARTBEAT_S = 0.15, 2.0
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def make_app(station: Station, token: str | None) -> ASGIApp:
    page = _Page(station)
    routes = [
        Route("/api/events", page.events),
        Route("/api/points", page.points),
        Route("/api/advice", lambda request: _json(ADVICE)),
        Route("/api/command/{name}", page.command, methods=["POST"]),
        Route("/api/model", page.model, methods=["POST"]),
        Route("/api/task", page.task, methods=["POST"]),
        Route("/plotly.js", lambda request: FileResponse(plotly_script(), headers={"Cache-Control": "max-age=86400"})),
        Mount("/downloads", StaticFiles(directory=station.store.folder / DOWNLOADS, check_dir=False)),
        Mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True)),
    ]
    return _guarded(Starlette(routes=routes), token, f"soilfuse-{station.config.station}")


def _guarded(app: ASGIApp, token: str | None, cookie: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request, handler = Request(scope), app
        linked = request.query_params.get("token")
        changes = request.method not in ("GET", "HEAD")
        if cause := refusal(
            request.headers.get("host", ""),
            request.headers.get("origin"),
            changes,
            token,
            linked or request.cookies.get(cookie, ""),
        ):
            handler = PlainTextResponse(cause, 403)
        elif token and linked:  # into a cookie, and out of the address bar
            handler = redirect = RedirectResponse("/", 303)
            redirect.set_cookie(cookie, token, max_age=400 * 86400, httponly=True, samesite="lax")
        await handler(scope, receive, send_with_headers)

    return guard


class _Page:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._remarks: deque[str] = deque(maxlen=4)

    async def events(self, request: Request) -> Response:
        async def stream() -> AsyncIterator[bytes]:
            version, sent_s, shown = -1, 0.0, dict[str, object]()
            while not self._station.workers.stopping.is_set():
                if version != self._station.board.version or time.monotonic() - sent_s > _HEARTBEAT_S:
                    version, sent_s = self._station.board.version, time.monotonic()
                    yield b"data: %b\n\n" % await run_in_threadpool(self._snapshot, shown)
                await asyncio.sleep(_CHECK_EVERY_S)

        return StreamingResponse(stream(), media_type="text/event-stream")

    def points(self, request: Request) -> Response:
        station = self._station
        results = station.store.measurements.spread(station.rig.job, _MOST_POINTS)
        attribute = request.query_params.get("attribute", "")
        return _json(
            [
                (r.lon, r.lat, r.values.get(attribute), r.mode == "station", r.sample)
                for r in results
                if r.lat is not None
            ]
        )

    async def command(self, request: Request) -> Response:
        try:
            arguments = msgspec.json.decode(await _body(request, _LARGEST_COMMAND_BYTES))
        except (msgspec.MsgspecError, ValueError) as error:
            return _json(messages.Response(status="refused", message=str(error)))
        if (name := request.path_params["name"]) not in ("answer", "stop"):
            self._remarks.clear()
        dialogue = Dialogue(lambda _, remark: self._remarks.append(remark) if remark else None)
        return _json(await run_in_threadpool(execute, self._station, name, arguments, dialogue))

    async def model(self, request: Request) -> Response:
        try:
            arguments = {**request.query_params, "content": await _body(request, MOST_MODEL_BYTES)}
        except ValueError as error:
            return _json(messages.Response(status="refused", message=str(error)))
        return _json(await run_in_threadpool(execute, self._station, "model", arguments))

    async def task(self, request: Request) -> Response:
        try:
            task = msgspec.json.decode(await _body(request, _LARGEST_COMMAND_BYTES), type=Task)
        except (msgspec.MsgspecError, ValueError) as error:
            return _json(messages.Response(status="refused", message=str(error)))
        return _json(await run_in_threadpool(task.run, self._station))

    def _snapshot(self, shown: dict[str, object]) -> bytes:
        """`shown` is the spectra that this page already has."""
        station = self._station
        spectra = {sensor: pair for sensor, pair in station.rig.spectra.copy().items() if shown.get(sensor) is not pair}
        shown.update(spectra)
        return msgspec.json.encode({
            "state": station.state(),
            "info": station.info(),
            "latest": msgspec.Raw(station.store.measurements.latest() or b"null"),
            "in_place": station.config.procedure.in_place,
            "remarks": list(self._remarks),
            "spectra": {sensor: [_coarse(values) for values in pair] for sensor, pair in spectra.items()},
        })  # fmt: skip


def _coarse(values: Any) -> list[float]:
    size = max(len(values) // _SPECTRUM_POINTS, 1)
    return list(np.round(values[: len(values) // size * size].reshape(-1, size).mean(axis=1), 4).tolist())


async def _body(request: Request, most: int) -> bytes:
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > most:
        raise ValueError(f"The request must state its length, of at most {most / 1e6:.0f} MB.")
    return await request.body()


def _json(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")
