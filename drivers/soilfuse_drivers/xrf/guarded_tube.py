"""The daemon's end of the tube guard."""

import json
import queue
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from soilfuse_drivers.errors import InstrumentError, ScanRefusedError
from soilfuse_drivers.xrf.limits import TubeLimits
from soilfuse_drivers.xrf.mini_x2 import TubeStatus

_REPLY_S = 15.0


def _apart_from_the_terminal() -> dict[str, Any]:
    """Closing or freezing the daemon's terminal must not take the guard along."""
    if sys.platform == "win32":
        # Windows ends every process of a console that is closed, so the guard gets a hidden one of its own.
        return {"creationflags": subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP}
    return {"start_new_session": True}


class GuardedTube:
    def __init__(self, backend: str) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", "soilfuse_drivers.xrf.tube_guard", backend],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            **_apart_from_the_terminal(),
        )
        self._requests = 0
        self._replies: queue.SimpleQueue[str] = queue.SimpleQueue()
        threading.Thread(target=self._listen, name="tube-guard", daemon=True).start()
        try:
            described = self._ask("describe")
        except InstrumentError:
            self.close()
            raise
        self.address = (int(described["address"][0]), int(described["address"][1]))
        self.limits = TubeLimits(*described["limits"])
        self.serial: int = described["status"]["serial"]

    def warm_up_due(self) -> str:
        return str(self._ask("describe")["warm_up"])

    def start(self, what: str, **settings: float) -> None:
        self._firing_status(self._ask(what, **settings))

    def heartbeat(self) -> TubeStatus:
        """The tube's status while it should be firing."""
        return self._firing_status(self._ask("status"))

    def finish_warm_up(self) -> None:
        self._ask("warmed_up")

    def turn_off(self) -> None:
        if self._ask("off")["status"]["on"]:
            raise InstrumentError("The Mini-X2's high voltage stays on.")

    def close(self) -> None:
        """The guard turns the tube off as it leaves. It is never killed, since it may still be trying to."""
        with suppress(OSError):
            if self._process.stdin:
                self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)

    def _listen(self) -> None:
        if self._process.stdout:
            with self._process.stdout as lines:
                for line in lines:
                    self._replies.put(line)
        self._replies.put("")
        self._process.wait()

    def _ask(self, what: str, **settings: float) -> dict[str, Any]:
        self._requests += 1
        request = {"number": self._requests, "do": what, "time": time.time(), **settings}
        reply: dict[str, Any] = {}
        try:
            print(json.dumps(request), file=self._process.stdin, flush=True)
            # The answer to a request that was given up on must not pass for this one's.
            while reply.get("number") != self._requests:
                reply = json.loads(self._replies.get(timeout=_REPLY_S))
        except (OSError, ValueError, queue.Empty) as error:
            raise InstrumentError("The Mini-X2's guard process does not answer.") from error
        if "error" in reply:
            raise InstrumentError(reply["error"])
        return reply

    @staticmethod
    def _firing_status(reply: dict[str, Any]) -> TubeStatus:
        if cause := reply["cut"] or reply["status"]["fault"]:
            raise ScanRefusedError(f"The Mini-X2 is off, because {cause}.")
        return TubeStatus(**reply["status"])
