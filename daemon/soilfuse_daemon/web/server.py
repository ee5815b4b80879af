"""Serving the page from a thread of the daemon."""

import socket
import threading
from collections.abc import Callable

import uvicorn

from soilfuse_daemon.station import Station
from soilfuse_daemon.web.access import link, token_for
from soilfuse_daemon.web.app import make_app

_RETRY_S = 5.0


def serve(station: Station) -> Callable[[], None]:
    """Returns what stops it. An address that is taken, or not yet up, is waited for while the station measures."""
    settings = station.config.web
    token = token_for(settings, station.store.folder)
    config = uvicorn.Config(
        make_app(station, token), loop="asyncio", http="h11", ws="none", lifespan="off",
        log_config=None, access_log=False,
        proxy_headers=False, timeout_graceful_shutdown=1,
    )  # fmt: skip
    server = uvicorn.Server(config)

    def listen() -> socket.socket | None:
        try:
            listener = socket.create_server(
                (settings.host, settings.port), family=socket.AF_INET6 if ":" in settings.host else socket.AF_INET
            )
        except OSError as error:
            station.board.warn(
                "page",
                f"The page cannot listen on {settings.host}:{settings.port} ({error.strerror}). "
                "Change [web] in station.toml.",
            )
            return None
        station.page_link = link(settings.host, listener.getsockname()[1], token)
        station.board.warn("page", None)
        return listener

    def work(listener: socket.socket | None) -> None:
        while listener is None:
            if station.workers.stopping.wait(_RETRY_S):
                return
            listener = listen()
        with listener:
            server.run([listener])

    station.workers.watch(threading.Thread(target=work, args=(listen(),), name="page", daemon=True))
    return lambda: setattr(server, "should_exit", True)
