"""One connection to the broker, driven by one thread.

paho's own queue, thread and reconnection are not used: the store is the queue, and each connection starts clean.
"""

import select
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.subscribeoptions import SubscribeOptions

from soilfuse_daemon.core.config import Mqtt
from soilfuse_drivers.errors import InputError

_KEEPALIVE_S = 20
_CONNECT_S = 6.0
_PACKET_OVERHEAD_BYTES = 12


class BrokerError(Exception):
    """The broker cannot be reached, or has gone."""


def tls_context(settings: Mqtt) -> ssl.SSLContext | None:
    if not settings.tls:
        return None
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file, password=lambda: "")
    except OSError as error:
        raise InputError(
            f"[mqtt] ca_file, cert_file or key_file cannot be loaded: {error}. They must be PEM, with no passphrase."
        ) from error
    return context


class Link:
    """`acknowledged` collects each finished publish's id, and whether the broker accepted it."""

    def __init__(
        self,
        settings: Mqtt,
        client_id: str,
        will: tuple[str, bytes] | None,
        on_message: Callable[[mqtt.MQTTMessage], None],
    ) -> None:
        self.acknowledged: list[tuple[int, bool]] = []
        self.name = "The broker at {}:{}".format(*settings.address)
        self._is_v5 = settings.protocol == "5"
        self._connack: Any = None
        self.largest_bytes, self.window = 2**28, 100
        client = self._client = mqtt.Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=mqtt.MQTTv5 if self._is_v5 else mqtt.MQTTv311
        )
        client.max_inflight_messages_set(0)
        client.connect_timeout = _CONNECT_S
        client.on_connect = self._on_connect
        client.on_publish = lambda _client, _data, mid, reason, _properties: self.acknowledged.append(
            (mid, not reason.is_failure)
        )
        client.on_message = lambda _client, _data, message: on_message(message)
        client.on_socket_register_write = lambda *_: None  # so that a burst of publishes is written in `exchange`
        if settings.username:
            client.username_pw_set(settings.username, settings.password)
        if context := tls_context(settings):
            client.tls_set_context(context)
        if will:
            client.will_set(*will, qos=1, retain=True)
        try:
            client.connect(*settings.address, keepalive=_KEEPALIVE_S)
            self._socket = cast(socket.socket, client.socket())
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except (OSError, ValueError) as error:
            raise BrokerError(f"{self.name} cannot be reached ({error}).") from error
        self._await_connack()

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> int | None:
        """The publish's id, or None if it is larger than the broker has said that it takes."""
        if len(topic) + len(payload) + _PACKET_OVERHEAD_BYTES > self.largest_bytes:
            return None
        return self._client.publish(topic, payload, 1, retain).mid

    def subscribe(self, topic: str) -> None:
        """Under MQTT 5, without retained messages, and with each live one's retain flag as it was sent."""
        if self._is_v5:
            self._client.subscribe(
                topic, options=SubscribeOptions(1, noLocal=True, retainAsPublished=True, retainHandling=2)
            )
        else:
            self._client.subscribe(topic, 1)

    def flush(self) -> None:
        """Writes what it can without waiting. A failure shows in the next `exchange`."""
        with suppress(Exception):
            self._client.loop_write()

    def exchange(self, timeout_s: float, waker: socket.socket | None = None) -> None:
        """Writes what it can, then waits for the broker or the waker, and reads what has come."""
        client = self._client
        try:
            code = client.loop_write() if client.want_write() else 0
            decrypted = getattr(self._socket, "pending", int)()
            if not code:
                readers = [self._socket, waker] if waker else [self._socket]
                readable = select.select(
                    readers, [self._socket] * client.want_write(), [], 0 if decrypted else timeout_s
                )[0]
                code = client.loop_read() if decrypted or self._socket in readable else 0
            code = code or client.loop_misc()
        except Exception as error:  # paho lets socket, TLS and parsing errors through
            raise BrokerError(f"{self.name} failed ({error}).") from error
        if code or client.socket() is None:
            raise BrokerError(f"{self.name} closed the connection.")

    def close(self, politely: bool = False) -> None:
        """Unless politely, the broker publishes the last will."""
        with suppress(OSError):
            if politely:
                self._client.disconnect()
                self._client.loop_write()
            self._socket.close()

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, properties: Any) -> None:
        self._connack = reason
        self.largest_bytes = getattr(properties, "MaximumPacketSize", self.largest_bytes)
        self.window = min(getattr(properties, "ReceiveMaximum", self.window), self.window)

    def _await_connack(self) -> None:
        deadline = time.monotonic() + _CONNECT_S
        cause = "it did not answer"
        try:
            while self._connack is None and time.monotonic() < deadline:
                self.exchange(0.2)
        except BrokerError:
            cause = 'it hung up; check tls, and try protocol = "3.1.1" for an old broker'
        if self._connack is None or self._connack.is_failure:
            self.close()
            raise BrokerError(f"{self.name} refused the station: {self._connack or cause}.")
