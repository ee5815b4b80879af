"""Serving the page from a thread of the daemon."""

import socket
from collections.abc import Callable

import uvicorn

from soilfuse_daemon.core.config import Web
from soilfuse_daemon.interfaces.port import StationPort
from soilfuse_daemon.interfaces.web.access import link, token_for
from soilfuse_daemon.interfaces.web.app import make_app
from soilfuse_daemon.interfaces.web.task_queue import TaskQueue
from soilfuse_daemon.interfaces.web.transfers import Transfers

_RETRY_S = 5.0


class PageServer:
    """An address that is taken, or not yet up, is waited for while the station measures. `announce` gets the link."""

    def __init__(self, station: StationPort, settings: Web, announce: Callable[[str], None]) -> None:
        self._station, self._settings, self._announce = station, settings, announce
        self._token = token_for(settings, station.store.folder)
        transfers = Transfers(station.store)
        self._tasks = TaskQueue(station, transfers)
        config = uvicorn.Config(
            make_app(station, self._token, transfers, self._tasks),
            loop="asyncio",
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(config)
        self._listener = self._listen()

    def serve(self) -> None:
        while self._listener is None:
            if self._station.workers.stopping.wait(_RETRY_S):
                return
            self._listener = self._listen()
        with self._listener:
            self._server.run([self._listener])

    def stop(self) -> None:
        self._server.should_exit = True
        self._tasks.close()

    def _listen(self) -> socket.socket | None:
        host, port = self._settings.host, self._settings.port
        try:
            listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            text = f"The page cannot listen on {host}:{port} ({error.strerror}). Change that (`station.toml`)."
            self._station.events.warn("page", text)
            return None
        self._announce(link(host, listener.getsockname()[1], self._token))
        self._station.events.warn("page", None)
        return listener
