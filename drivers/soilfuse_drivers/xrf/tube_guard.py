"""The process that alone owns the Mini-X2's link, because the tube has no timer of its own.

It reads one JSON request a line and answers each with one of the same number. Every request is also a
heartbeat. It turns the tube off at the request's deadline, on any fault, on SIGTERM, and when the heartbeat stops.
Having done so, it fires again only on a new request.
"""

import json
import queue
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from soilfuse_drivers.errors import InputError, InstrumentError
from soilfuse_drivers.xrf.amptek_packets import TUBE_STATUS, open_usb
from soilfuse_drivers.xrf.mini_x2 import MiniX2

HEARTBEAT_S = 2.0
LONGEST_EXPOSURE_S = 3600.0
_WATCH_S = 0.1
_LAST_TRIES_S = 60.0  # how long a guard whose daemon has gone keeps trying to reach a tube that may be on


class Guard:
    def __init__(self, backend: str) -> None:
        self._backend = backend
        self._tube: MiniX2 | None = None
        self._address = (0, 0)
        self._deadline: float | None = None  # set while the tube may be on
        self._heard = time.monotonic()
        self._cut = ""  # why the guard last turned the tube off by itself

    @property
    def may_be_on(self) -> bool:
        return self._deadline is not None

    def handle(self, request: dict[str, Any]) -> dict[str, Any]:
        self._heard = time.monotonic()
        tube = self._connected()
        reply: dict[str, Any] = {}
        match request["do"]:
            case "describe":
                reply = {"address": self._address, "limits": tube.limits(), "warm_up": tube.warm_up_due()}
            case "off":
                self._turn_off()
            case "warmed_up":
                self._turn_off()
                tube.stamp()
            case "fire" | "warm_up":
                self._start(tube, request)
        return reply | {"status": asdict(tube.status()), "cut": self._cut}

    def watch(self, leaving: bool) -> None:
        if self._deadline is None:
            return
        now = time.monotonic()
        if leaving or now > self._heard + HEARTBEAT_S:
            self._cut = "the station stopped answering"
        elif now > self._deadline:
            self._cut = "its time was up"
        else:
            self._cut = self._cut or self._connected().status().fault
        if self._cut:
            self._turn_off()

    def lose_link(self) -> None:
        if self._tube:
            self._tube.link.close()
        self._tube = None
        if self.may_be_on:
            self._cut = "its link was lost"

    def _connected(self) -> MiniX2:
        if self._tube is None:
            link, self._address = open_usb("The Mini-X2", TUBE_STATUS, self._backend)
            self._tube = MiniX2(link)
            self._turn_off()  # whatever an earlier owner left
        return self._tube

    def _start(self, tube: MiniX2, request: dict[str, Any]) -> None:
        # A request that waited in the pipe, while either process was frozen, is no longer the operator's wish.
        self._cut = (
            "the request came too late" if abs(time.time() - request["time"]) > HEARTBEAT_S else tube.status().fault
        )
        if self._cut:
            return
        monthly = tube.warm_up_due() == "monthly"
        seconds = request["seconds"] if request["do"] == "fire" else tube.warm_up_seconds(monthly) + 5
        self._deadline = time.monotonic() + min(seconds, LONGEST_EXPOSURE_S)
        if request["do"] == "fire":
            tube.fire(request["kv"], request["ua"])
        else:
            tube.warm_up(monthly)

    def _turn_off(self) -> None:
        self._deadline = self._deadline or 0.0
        self._connected().turn_off()
        self._deadline = None


def main(backend: str) -> None:
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()  # an empty line means leave

    def listen() -> None:
        for line in sys.stdin:
            requests.put(line)
        requests.put("")

    for name in ("SIGTERM", "SIGINT", "SIGHUP", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: requests.put(""))
    threading.Thread(target=listen, daemon=True).start()
    guard = Guard(backend)
    try:
        while _step(guard, requests):
            pass
    finally:
        give_up = time.monotonic() + _LAST_TRIES_S
        while guard.may_be_on and time.monotonic() < give_up:
            try:
                guard.watch(leaving=True)
            except InstrumentError:
                guard.lose_link()
                time.sleep(_WATCH_S)


def _step(guard: Guard, requests: queue.SimpleQueue[str]) -> bool:
    line = None
    with suppress(queue.Empty):
        line = requests.get(timeout=_WATCH_S if guard.may_be_on else 1.0)
    if line == "":
        return False
    request = json.loads(line) if line else None
    try:
        guard.watch(leaving=False)
        reply = guard.handle(request) if request else {}
    except (InstrumentError, InputError) as error:
        guard.lose_link()
        reply = {"error": str(error)}
    if request:
        print(json.dumps(reply | {"number": request["number"]}), flush=True)
    return True


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        main(sys.argv[1])
