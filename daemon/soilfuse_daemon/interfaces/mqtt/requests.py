"""Commands over MQTT. One that was retained, has expired or was seen before is ignored."""

import logging
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from soilfuse_daemon.commands.arguments import COMMANDS
from soilfuse_daemon.core.messages import Response
from soilfuse_daemon.core.workers import spawn
from soilfuse_daemon.interfaces.port import StationPort

log = logging.getLogger(__name__)

_LONGEST_LIFE = timedelta(minutes=10)
_REMEMBERED = 200
_LARGEST_REQUEST_BYTES = 100_000
_MOST_AT_ONCE = 8
_NOT_JSON = (msgspec.MsgspecError, UnicodeError, RecursionError)

TimeNow = Callable[[], tuple[str, bool]]  # the station's timestamp, and whether it can be trusted


class Envelope(msgspec.Struct):
    """Beside these, a request holds its command's own fields. One that can start a scan needs both."""

    transaction: Annotated[str, Meta(min_length=1, max_length=100)] | int | None = None
    expires: Annotated[datetime, Meta(tz=True)] | None = None


class Requests:
    """Each command runs in its own thread, and leaves its name and response in `responses`."""

    def __init__(self, station: StationPort, allow_scans: bool, time_now: TimeNow) -> None:
        self.responses: queue.SimpleQueue[tuple[str, Response]] = queue.SimpleQueue()
        self._station, self._allow_scans, self._time_now = station, allow_scans, time_now
        self._slots = threading.Semaphore(_MOST_AT_ONCE)

    def receive(self, name: str, payload: bytes, retained: bool) -> None:
        if retained or name not in COMMANDS:
            log.info("A request was ignored: it was retained, or of no known command.")
            return
        envelope = Envelope()
        if len(payload) > _LARGEST_REQUEST_BYTES:
            with suppress(*_NOT_JSON):
                envelope = msgspec.json.decode(payload, type=Envelope)  # which passes over the rest unparsed
            refusal = f"The request is over the limit of {_LARGEST_REQUEST_BYTES // 1000} kB. Send it in parts."
            self._respond(name, envelope, Response(status="refused", message=refusal))
            return
        try:
            envelope = msgspec.json.decode(payload or b"{}", type=Envelope)
            arguments = {
                k: v for k, v in msgspec.json.decode(payload or b"{}").items() if k not in Envelope.__struct_fields__
            }
            refusal = self._refusal(name, envelope)
        except _NOT_JSON as error:
            refusal = f"The request is not a JSON object of the right form: {error}."
        if not refusal and not self._slots.acquire(blocking=False):
            refusal = "Too many requests are under way."
        if refusal:
            self._respond(name, envelope, Response(status="refused", message=refusal))
        else:
            spawn(f"request-{name}", lambda: self._work(name, arguments, envelope))

    def _refusal(self, name: str, envelope: Envelope) -> str:
        command = COMMANDS[name]
        if not command.over_mqtt:
            return "This command is taken only at the terminal or on the station's page."
        if command.scans and not self._allow_scans:
            return "Starting a scan over MQTT is off. Set allow_scans under [mqtt] to turn it on."
        if command.scans and (envelope.transaction is None or envelope.expires is None):
            return 'A request that can start a scan needs a new "transaction" and an "expires" time.'
        if envelope.expires:
            now, trusted = self._time_now()
            if command.scans and not trusted:
                return "The station's clock cannot be trusted, so it cannot tell whether the request has expired."
            if not timedelta(0) < envelope.expires - datetime.fromisoformat(now) <= _LONGEST_LIFE:
                return f"The request has expired, or expires more than ten minutes after the station's time, {now}."
        if envelope.transaction is not None and name != "status" and not self._is_new(name, envelope, command.scans):
            return "This transaction was seen before, and is not run again."
        return ""

    def _is_new(self, name: str, envelope: Envelope, scans: bool) -> bool:
        """Kept in the store, so that a restart forgets none. One that can scan is kept until it has expired."""
        settings, mark = self._station.store.settings, f"{name} {envelope.transaction}"
        seen = settings.scan_requests if scans else settings.requests
        if mark in seen:
            return False
        if scans and envelope.expires:
            oldest = envelope.expires - _LONGEST_LIFE
            unexpired = {each: expires for each, expires in seen.items() if expires and expires > oldest}
            settings.scan_requests = {**unexpired, mark: envelope.expires}
        elif name != "stop":  # stopping must work on a full disk too, and twice does no harm
            settings.requests = dict([*seen.items(), (mark, envelope.expires)][-_REMEMBERED:])
        return True

    def _work(self, name: str, arguments: dict[str, Any], envelope: Envelope) -> None:
        try:
            self._respond(name, envelope, self._station.commands.execute(name, arguments))
        finally:
            self._slots.release()

    def _respond(self, name: str, envelope: Envelope, response: Response) -> None:
        response.transaction = envelope.transaction
        self.responses.put((name, response))
        self._station.events.changed()
