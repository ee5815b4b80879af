"""The page's routes."""

import asyncio
import base64
import hashlib
import time
from collections import deque
from collections.abc import AsyncIterator
from pathlib import Path
from string import Template

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import (
    FileResponse,
    HTMLResponse,
    PlainTextResponse,
    RedirectResponse,
    Response,
    StreamingResponse,
)
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from soilfuse_calibration.plotly_script import plotly_script
from soilfuse_calibration.runtime.model_info import MOST_MODEL_BYTES
from soilfuse_daemon.core import messages
from soilfuse_daemon.core.dialogue import Dialogue
from soilfuse_daemon.core.workers import spawn
from soilfuse_daemon.interfaces.port import StationPort
from soilfuse_daemon.interfaces.web.access import refusal
from soilfuse_daemon.interfaces.web.snapshots import Snapshots
from soilfuse_daemon.interfaces.web.tasks import DOWNLOADS, Task

_STATIC = Path(__file__).parent / "static"
_MOST_POINTS = 2500
_LARGEST_COMMAND_BYTES = 1_000_000
_TOO_LATE = "That answer was held up on the link, and was not taken. Answer again."
_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'"
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def make_app(station: StationPort, token: str | None) -> ASGIApp:
    page = _Page(station)
    routes = [
        Route("/", _document()),
        Route("/api/state", page.state),
        Route("/api/points", page.points),
        Route("/api/command/{name}", page.command, methods=["POST"]),
        Route("/api/model", page.model, methods=["POST"]),
        Route("/api/task", page.task, methods=["POST"]),
        Route("/plotly.js", lambda request: FileResponse(plotly_script(), headers={"Cache-Control": "max-age=86400"})),
        Mount("/downloads", StaticFiles(directory=station.store.folder / DOWNLOADS, check_dir=False)),
        Mount("/", StaticFiles(directory=_STATIC)),
    ]
    return _guarded(Starlette(routes=routes), token, f"soilfuse-{station.status.config.station}")


def _document() -> Response:
    """The page with its style and its safety script inside, so that it has them if it loads at all."""
    html, style, script = ((_STATIC / name).read_text("utf-8") for name in ("index.html", "page.css", "safety.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"{_POLICY}; script-src 'self' 'sha256-{digest}'"
    return HTMLResponse(Template(html).substitute(style=style, script=script), 200, {"Content-Security-Policy": policy})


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
    def __init__(self, station: StationPort) -> None:
        self._station = station
        self._remarks: deque[str] = deque(maxlen=4)
        self._snapshots = Snapshots(station, self._remarks)
        self._one_snapshot = asyncio.Lock()  # so that a busy store cannot tie up a thread for each request

    async def state(self, request: Request) -> Response:
        if dialogue := self._station.status.turns.dialogue:
            dialogue.attend()
        version, spectra = (request.query_params.get(name, "") for name in ("version", "spectra"))
        async with self._one_snapshot:
            return _json(await run_in_threadpool(self._snapshots.since, version, spectra))

    def points(self, request: Request) -> Response:
        station = self._station
        results = station.store.results.spread(station.store.settings.job, _MOST_POINTS)
        attribute = request.query_params.get("attribute", "")
        return _json(
            [
                (r.lon, r.lat, r.values.get(attribute), r.mode == "station", r.sample)
                for r in results
                if r.lat is not None
            ]
        )

    async def command(self, request: Request) -> Response:
        """The headers go at once, and tell the page that its command has arrived. The body waits for the outcome."""
        try:
            arguments = msgspec.json.decode(await _body(request, _LARGEST_COMMAND_BYTES))
            if time.monotonic() > float(request.query_params.get("expires_s", "inf")):
                raise ValueError(_TOO_LATE)
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            return _json(messages.Response(status="refused", message=str(error)))
        if (name := request.path_params["name"]) not in ("answer", "stop"):
            self._remarks.clear()
        dialogue = Dialogue(lambda _, remark: self._remarks.append(remark) if remark else None)
        response = spawn(f"page-{name}", lambda: self._station.commands.execute(name, arguments, dialogue))

        async def outcome() -> AsyncIterator[bytes]:
            yield msgspec.json.encode(await asyncio.wrap_future(response))

        return StreamingResponse(outcome(), media_type="application/json")

    async def model(self, request: Request) -> Response:
        try:
            arguments = {**request.query_params, "content": await _body(request, MOST_MODEL_BYTES)}
        except ValueError as error:
            return _json(messages.Response(status="refused", message=str(error)))
        return _json(await run_in_threadpool(self._station.commands.execute, "model", arguments))

    async def task(self, request: Request) -> Response:
        try:
            task = msgspec.json.decode(await _body(request, _LARGEST_COMMAND_BYTES), type=Task)
        except (msgspec.MsgspecError, ValueError) as error:
            return _json(messages.Response(status="refused", message=str(error)))
        return _json(await run_in_threadpool(task.run, self._station))


async def _body(request: Request, most: int) -> bytes:
    length = request.headers.get("content-length", "")
    if not length.isdecimal() or int(length) > most:
        raise ValueError(f"The request must state its length, of at most {most / 1e6:.0f} MB.")
    try:
        return await request.body()
    except ClientDisconnect:
        raise ValueError("The link broke during the request.") from None


def _json(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")
