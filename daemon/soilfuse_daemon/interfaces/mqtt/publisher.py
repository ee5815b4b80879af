"""Reads the outbox in order, and marks what the broker has acknowledged. Acquisition never waits for it."""

import socket
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from soilfuse_daemon.core.config import Mqtt
from soilfuse_daemon.core.messages import State, XrayState
from soilfuse_daemon.interfaces.mqtt import home_assistant
from soilfuse_daemon.interfaces.mqtt.link import BrokerError, Link, RetainRefusedError, tls_context
from soilfuse_daemon.interfaces.mqtt.request_check import ECHO, RequestCheck
from soilfuse_daemon.interfaces.mqtt.requests import Requests, TimeNow
from soilfuse_daemon.interfaces.mqtt.retained import RetainedTopics
from soilfuse_daemon.interfaces.port import StationPort

_SILENCE_S = 30.0  # without an acknowledgement, after which the link counts as dead
_LONGEST_BACKOFF_S = 10.0
_RETAINED_EVERY_S = 0.1
_IDLE_S = 1.0
_MARK_EVERY_S = 0.1
_OFFER_HELD_EVERY_S = 600.0
_STRIKES = 3  # connections that one message alone may break before it is set aside
_TWIN_FORGOTTEN_S = 600.0

# What is in flight: a result's message id, or another topic and its rough size.
Sent = int | tuple[str, int]


class Publisher:
    def __init__(self, station: StationPort, name: str, settings: Mqtt, time_now: TimeNow) -> None:
        tls_context(settings)
        self._station, self._settings, self._outbox = station, settings, station.store.outbox
        self._name, self._root = name, f"soilfuse/{name}/"
        self._requests = Requests(station, settings.allow_scans, time_now)
        self._link: Link | None = None
        self._in_flight: dict[int, Sent] = {}
        self._accepted: list[int] = []
        self._refused: list[int] = []
        self._retained = RetainedTopics(settings.state_every_s, settings.retain)
        self._refused_topics: set[str] = set()
        self._request_check = RequestCheck(self._root, settings.protocol == "5")
        self._published_xrays: XrayState | None = None
        self._strikes: Counter[Sent] = Counter()
        self._suspects: set[Sent] = set()  # in flight when a connection broke; they go one at a time
        self._after = self._rewinds = self._version = 0
        self._backoff_s = self._heard_s = self._marked_s = self._retained_s = self._offered_s = self._twin_s = 0.0
        self._is_busy = False
        self._woken, self._waker = socket.socketpair()
        for end in (self._woken, self._waker):
            end.setblocking(False)
        station.events.listeners.append(self._wake)

    def _wake(self) -> None:
        """A busy publisher looks again soon, so only a result is worth the time that waking takes from a scan."""
        if not self._is_busy or self._outbox.newest > self._after or self._station.workers.stopping.is_set():
            with suppress(OSError):
                self._waker.send(b".")

    def step(self) -> None:
        try:
            link = self._link or self._connect()
            self._send(link)
            self._is_busy = False  # first, so that a change in between wakes it
            self._is_busy = bool(self._accepted) or self._version != self._station.events.version
            link.exchange(_RETAINED_EVERY_S / 2 if self._is_busy else _IDLE_S, self._woken)
            with suppress(BlockingIOError):
                self._woken.recv(4096)
            self._collect(link)
        except BrokerError as error:
            self._disconnect()
            self._station.events.warn("broker", f"{error} Results wait in the store.")
            self._backoff_s = min(2 * self._backoff_s + 0.1, _LONGEST_BACKOFF_S)
            self._station.workers.stopping.wait(self._backoff_s)

    def _connect(self) -> Link:
        station = self._station
        self._mark()
        try:
            link = self._open(self._settings)
        except RetainRefusedError:
            link = self._open(msgspec.structs.replace(self._settings, retain=False))
        self._link = link
        self._request_check.subscribe(link)
        link.subscribe(self._root + "state")
        self._retained = RetainedTopics(self._settings.state_every_s, link.retains)
        self._after, self._version, self._retained_s = 0, -1, 0.0
        if not self._suspects:
            self._offered_s = -_OFFER_HELD_EVERY_S
        station.events.warn("broker", None)
        return link

    def _open(self, settings: Mqtt) -> Link:
        # By default its own client id, so that two cloned cards are reported instead of cutting each other off.
        client_id = settings.client_id or f"soilfuse-{self._station.status.instance}"
        return Link(settings, client_id, (self._root + "state", self._offline()), self._on_message)

    def _send(self, link: Link) -> None:
        now = time.monotonic()
        if not self._in_flight:
            self._heard_s = now
            if now - self._offered_s > _OFFER_HELD_EVERY_S or self._rewinds != self._outbox.replays:
                self._mark()
                self._outbox.release_held()
                self._pardon_topics()
                self._offered_s, self._rewinds, self._after = now, self._outbox.replays, 0
        elif now - self._heard_s > _SILENCE_S:
            raise BrokerError(f"{link.name} has stopped acknowledging.")
        window = 1 if self._suspects else link.window
        is_state_due = now - self._retained_s > 1 or self._station.status.xrays() != self._published_xrays
        self._send_results(link, window // 2 if is_state_due else window)
        while not self._requests.responses.empty() and len(self._in_flight) < window:
            name, response = self._requests.responses.get()
            self._publish(link, f"{self._root}response/{name}", msgspec.json.encode(response))
        if now - self._retained_s >= _RETAINED_EVERY_S and len(self._in_flight) < window:
            link.flush()  # results do not wait while the state is put together
            self._send_retained(link, window)
            self._retained_s = now
        if not self._in_flight:
            self._send_results(link, window)
        if not self._in_flight:
            self._suspects.clear()

    def _pardon_topics(self) -> None:
        """Those that have broken the connection are tried again, as held results are."""
        for sent in [each for each in self._strikes if isinstance(each, tuple) and self._strikes[each] >= _STRIKES]:
            del self._strikes[sent]
            self._retained.note_overwritten(sent[0])

    def _send_results(self, link: Link, window: int) -> None:
        if (room := window - len(self._in_flight)) <= 0 or self._rewinds != self._outbox.replays:
            return
        for message, payload in self._outbox.waiting(self._after, room):
            self._after = message
            if self._strikes[message] >= _STRIKES or (mid := link.publish(self._root + "result", payload)) is None:
                self._refused.append(message)
                self._strikes.pop(message, None)
            else:
                self._in_flight[mid] = message

    def _send_retained(self, link: Link, window: int) -> None:
        station = self._station
        version, latest = station.events.version, station.store.results.latest()
        if self._twin_s and time.monotonic() - self._twin_s > _TWIN_FORGOTTEN_S:
            station.events.warn("twin", None)
        state, info = station.status.state(), station.status.info()
        payloads = {
            self._root + "state": msgspec.json.encode(state),
            self._root + "info": msgspec.json.encode(info),
            self._root + "latest": latest or b"",
        }
        if self._settings.home_assistant:
            payloads[home_assistant.discovery_topic(self._name)] = home_assistant.discovery(info, self._root)
        is_all_sent, now_s = True, time.monotonic()
        for topic, payload in payloads.items():
            has_new_xrays = topic == self._root + "state" and state.xrays != self._published_xrays
            wait_s = self._retained.wait_s(topic, payload, now_s, has_new_xrays or station.workers.stopping.is_set())
            if payload and wait_s == 0 and len(self._in_flight) < window:
                self._retained.note_sent(topic, payload, now_s)
                if not self._publish(link, topic, payload, retain=True):
                    self._note_retained_answer(link, topic, is_accepted=False)
                if has_new_xrays:
                    self._published_xrays = state.xrays
            elif payload and wait_s < _IDLE_S:
                is_all_sent = False
        self._version = version if is_all_sent else -1

    def _publish(self, link: Link, topic: str, payload: bytes, retain: bool = False) -> bool:
        """Whether it went. One that is too large for the broker does not."""
        # Strikes go by topic and size, since the next state differs from the last and is as large.
        sent = topic, len(payload) // 256
        if self._strikes[sent] >= _STRIKES or (mid := link.publish(topic, payload, retain)) is None:
            return False
        self._in_flight[mid] = sent
        return True

    def _collect(self, link: Link) -> None:
        for mid, accepted in link.acknowledged:
            self._request_check.note_answer(mid, accepted)
            if (sent := self._in_flight.pop(mid, None)) is not None:
                self._heard_s, self._backoff_s = time.monotonic(), 0.0
                self._suspects.discard(sent)
                self._strikes.pop(sent, None)
                if isinstance(sent, int):
                    (self._accepted if accepted else self._refused).append(sent)
                elif sent[0] in self._retained:
                    self._note_retained_answer(link, sent[0], accepted)
        link.acknowledged.clear()
        self._station.events.warn("broker_requests", self._request_check.warning(link))
        if time.monotonic() - self._marked_s > _MARK_EVERY_S:
            self._mark()

    def _note_retained_answer(self, link: Link, topic: str, is_accepted: bool) -> None:
        self._retained.note_answer(topic, is_accepted)
        self._refused_topics = self._refused_topics - {topic} if is_accepted else self._refused_topics | {topic}
        warning = (
            f"{link.name} refuses {', '.join(sorted(self._refused_topics))}, so dashboards are out of date. "
            "Check its ACL, and its limit on a message's size."
        )
        self._station.events.warn("broker_refusals", warning if self._refused_topics else None)

    def _mark(self) -> None:
        """In batches. A crash before one only means that its messages are sent twice."""
        if self._accepted or self._refused:
            self._outbox.settle(self._accepted, self._refused, self._rewinds)
            self._accepted, self._refused, self._marked_s = [], [], time.monotonic()
            self._station.events.changed()

    def _disconnect(self) -> None:
        if self._link:
            self._collect(self._link)
            self._link.close()
            self._suspects = set(self._in_flight.values())
            if len(self._suspects) == 1:
                self._strikes.update(self._suspects)
        self._link, self._in_flight = None, {}

    def _on_message(self, message: Any) -> None:
        topic = message.topic.removeprefix(self._root)
        if topic.startswith("request/"):
            self._request_check.note_request()
            if topic != ECHO:
                self._requests.receive(topic.removeprefix("request/"), message.payload, message.retain)
        elif topic == "state" and (self._settings.protocol == "5" or not message.retain):
            with suppress(msgspec.MsgspecError):
                self._on_state(msgspec.json.decode(message.payload, type=State))

    def _on_state(self, other: State) -> None:
        is_news = not self._twin_s or time.monotonic() - self._twin_s > _TWIN_FORGOTTEN_S / 2
        if other.state == "offline":  # a late last will, of an earlier link or of a twin, has replaced the true state
            self._station.events.warn("twin", None)
            self._retained.note_overwritten(self._root + "state")
            self._twin_s = 0.0
        elif other.instance != self._station.status.instance and is_news:
            self._twin_s = time.monotonic()
            self._retained.note_overwritten(self._root + "state")
            self._station.events.warn(
                "twin",
                f"Another station also publishes as {other.station}, perhaps from a cloned card. "
                "Rename one (`station.toml`).",
            )

    def _offline(self, last: State | None = None) -> bytes:
        state = last or State(station=self._name, instance=self._station.status.instance, state="offline")
        return msgspec.json.encode(msgspec.structs.replace(state, state="offline"))

    def leave(self) -> None:
        """Sends what it can within a second or two, and says that the station is offline."""
        if link := self._link:
            with suppress(Exception):
                self._drain(link, lambda: self._send(link))
                self._mark()
                self._publish(link, self._root + "state", self._offline(self._station.status.state()), retain=True)
                self._drain(link, lambda: None)
            link.close(politely=not self._in_flight)
        self._woken.close()
        self._waker.close()

    def _drain(self, link: Link, send: Callable[[], None]) -> None:
        deadline, self._retained_s = time.monotonic() + 1, 0.0
        send()
        while self._in_flight and time.monotonic() < deadline:
            link.exchange(0.05)
            self._collect(link)
            send()
