"""The page's routes."""

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from soilfuse_daemon.interfaces.port import StationPort
from soilfuse_daemon.interfaces.web.access import refusal
from soilfuse_daemon.interfaces.web.actions import Actions
from soilfuse_daemon.interfaces.web.document import POLICY, STATIC, document
from soilfuse_daemon.interfaces.web.lookups import Lookups
from soilfuse_daemon.interfaces.web.task_queue import TaskQueue
from soilfuse_daemon.interfaces.web.transfers import Transfers
from soilfuse_daemon.interfaces.web.wording import Wording

_HEADERS = {
    "Content-Security-Policy": POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


def make_app(station: StationPort, token: str | None, transfers: Transfers, tasks: TaskQueue) -> ASGIApp:
    wording = Wording(station.status.config)
    packed = [Middleware(GZipMiddleware, compresslevel=5)]  # never a command, whose headers it would hold back
    routes = [
        Route("/", lambda request: document(), middleware=packed),
        Mount("/api", routes=Actions(station, wording, transfers, tasks).routes()),
        Mount("/lookup", routes=Lookups(station, wording).routes(), middleware=packed),
        # A browser remembers a failed import by its address, so each attempt has another.
        Mount("/scripts/{attempt}", StaticFiles(directory=STATIC / "scripts"), middleware=packed),
        Mount("/downloads", StaticFiles(directory=transfers.downloads, check_dir=False)),
    ]
    return _guarded(Starlette(routes=routes), token, f"soilfuse-{station.status.config.station}")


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
