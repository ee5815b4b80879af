"""A link between a browser and the station that a test can cut or stall."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from soilfuse_drivers.emulators.wire import LoopbackServer, hang_up


class Proxy:
    """A cut link drops every connection. A stalled one holds its bytes, and delivers them once it is mended."""

    def __init__(self, link):
        self._port = urlsplit(link).port
        self._is_cut, self._flowing, self._sockets = False, threading.Event(), set()
        self._flowing.set()
        self.before_request = self.after_request = lambda data: None
        self._server = LoopbackServer(self._serve)
        self.link = f"http://127.0.0.1:{self._server.port}/"

    def cut(self):
        self._is_cut = True
        for each in list(self._sockets):
            hang_up(each)

    def stall(self):
        self._flowing.clear()

    def mend(self):
        self._is_cut = False
        self._flowing.set()

    def close(self):
        self.cut()
        self._flowing.set()
        self._server.close()

    def _serve(self, browser):
        if self._is_cut:
            return
        with socket.create_connection(("127.0.0.1", self._port)) as station:
            self._sockets |= {browser, station}
            threading.Thread(target=self._carry, args=(station, browser, False), daemon=True).start()
            self._carry(browser, station, True)
            self._sockets -= {browser, station}

    def _carry(self, source, sink, is_request):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                if is_request:
                    self.before_request(data)
                self._flowing.wait()
                sink.sendall(data)
                if is_request:
                    self.after_request(data)
        hang_up(sink)
