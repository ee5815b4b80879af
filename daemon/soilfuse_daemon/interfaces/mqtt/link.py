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
_OLDER_PROTOCOL = 'for a broker with no MQTT 5, set protocol = "3.1.1"'


class BrokerError(Exception):
    """The broker cannot be reached, or has gone."""


class RetainRefusedError(BrokerError):
    """The broker keeps no retained messages, and so refuses a last will that is one."""


class _SelfClosingSocket(ssl.SSLSocket):
    """paho drops a socket whose handshake has failed, and leaves it open."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError:
            self.close()
            raise


def tls_context(settings: Mqtt) -> ssl.SSLContext | None:
    if not settings.tls:
        return None
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        context.sslsocket_class = _SelfClosingSocket
        if settings.ca_file:
            # Python demands extensions that a CA lacks if it was made as mosquitto-tls(7) shows.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file, password=lambda: "")
    except OSError as error:
        raise InputError(
            f"[mqtt] ca_file, cert_file or key_file cannot be loaded: {error}. They must be PEM, with no passphrase."
        ) from error
    return context


class Link:
    """`acknowledged` collects each finished publish's id, and whether the broker accepted it.

    `denied_topics` are those that it has refused a subscription to.
    """

    def __init__(
        self,
        settings: Mqtt,
        client_id: str,
        will: tuple[str, bytes] | None,
        on_message: Callable[[mqtt.MQTTMessage], None],
    ) -> None:
        self.acknowledged: list[tuple[int, bool]] = []
        self.denied_topics: list[str] = []
        self.retains = settings.retain
        self._subscribed: dict[int | None, str] = {}
        self.name = "The broker at {}:{}".format(*settings.address)
        self._is_v5 = settings.protocol == "5"
        self._connack: Any = None
        self.largest_bytes, self.window = 2**28, 100
        client = self._client = mqtt.Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            protocol=mqtt.MQTTv5 if self._is_v5 else mqtt.MQTTv311,
            transport="websockets" if settings.websocket_path else "tcp",
            reconnect_on_failure=False,
        )
        if settings.websocket_path:
            client.ws_set_options(settings.websocket_path)
        client.on_subscribe = self._on_subscribe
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
            client.will_set(*will, qos=1, retain=self.retains)
        try:
            client.connect(*settings.address, keepalive=_KEEPALIVE_S)
            self._socket = cast(socket.socket, client.socket())
            with socket.fromfd(self._socket.fileno(), socket.AF_INET, socket.SOCK_STREAM) as plain:  # under any wrapper
                plain.setblocking(False)
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except (OSError, ValueError) as error:
            raise BrokerError(f"{self.name} cannot be reached ({error}).") from error
        self._await_connack()

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> int | None:
        """The publish's id, or None if it is larger than the broker has said that it takes."""
        if len(topic) + len(payload) + _PACKET_OVERHEAD_BYTES > self.largest_bytes:
            return None
        return self._client.publish(topic, payload, 1, retain and self.retains).mid

    def subscribe(self, topic: str, with_our_own: bool = False) -> None:
        """Under MQTT 5, without retained messages, and with each live one's retain flag as it was sent."""
        if self._is_v5:
            options = SubscribeOptions(1, noLocal=not with_our_own, retainAsPublished=True, retainHandling=2)
            self._subscribed[self._client.subscribe(topic, options=options)[1]] = topic
        else:
            self._subscribed[self._client.subscribe(topic, 1)[1]] = topic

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
        self.retains &= bool(getattr(properties, "RetainAvailable", True))
        self.largest_bytes = getattr(properties, "MaximumPacketSize", self.largest_bytes)
        self.window = min(getattr(properties, "ReceiveMaximum", self.window), self.window)

    def _on_subscribe(self, _client: Any, _data: Any, mid: int, reasons: Any, _properties: Any) -> None:
        if any(reason.is_failure for reason in reasons):
            self.denied_topics.append(self._subscribed[mid])

    def _await_connack(self) -> None:
        deadline = time.monotonic() + _CONNECT_S
        cause = "it did not answer"
        try:
            while self._connack is None and time.monotonic() < deadline:
                self.exchange(0.2)
        except BrokerError:
            remedy = _OLDER_PROTOCOL if self._is_v5 else "if it keeps no retained messages, set retain = false"
            cause = f"it hung up. Check tls and websocket_path; {remedy}"
        if self._connack is not None and not self._connack.is_failure:
            return
        self.close()
        refusal = f"{self.name} refused the station: {self._connack or cause}"
        if self._connack == "Retain not supported":
            raise RetainRefusedError(f"{refusal}.")
        is_older = self._is_v5 and self._connack == "Unsupported protocol version"
        raise BrokerError(f"{refusal}; {_OLDER_PROTOCOL}." if is_older else f"{refusal}.")
