"""A broker on loopback for the demo, and a subscriber that shows what arrives."""

import asyncio
import logging
import queue
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec

from soilfuse_daemon.core.config import Mqtt
from soilfuse_daemon.core.messages import Result
from soilfuse_daemon.interfaces.mqtt.link import BrokerError, Link

_HOST = "127.0.0.1"  # amqtt would otherwise listen on every interface
USUAL_PORT = 18830  # where the Node-RED flow listens; on 1883, a real station's results could land here


@contextmanager
def loopback_broker() -> Iterator[Mqtt]:
    from amqtt.broker import Broker
    from amqtt.errors import BrokerError as AmqttError

    for name in ("amqtt", "transitions", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    ports, stop = queue.SimpleQueue[int](), threading.Event()

    async def listening(port: int) -> Broker:
        with socket.create_server((_HOST, port)) as probe:
            port = probe.getsockname()[1]
        settings = {
            "listeners": {"default": {"type": "tcp", "bind": f"{_HOST}:{port}"}},
            "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
        }
        broker = Broker(settings)
        await broker.start()
        ports.put(port)
        return broker

    async def serve() -> None:
        try:
            broker = await listening(USUAL_PORT)
        except OSError, AmqttError:
            broker = await listening(0)
        await asyncio.to_thread(stop.wait)
        await broker.shutdown()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="broker", daemon=True)
    thread.start()
    try:
        try:
            port = ports.get(timeout=20)
        except queue.Empty:
            raise BrokerError("The demo's broker did not start. Give one with --broker.") from None
        yield Mqtt(host=_HOST, port=port, protocol="3.1.1")
    finally:
        stop.set()
        thread.join(3)


@contextmanager
def subscriber(settings: Mqtt, topic: str, show: Callable[[Result], None]) -> Iterator[Callable[[], int]]:
    """Gives a function that tells the last `seq` shown."""
    stop, tried, last = threading.Event(), threading.Event(), [0]

    def on_message(message: object) -> None:
        with suppress(msgspec.MsgspecError):
            show(result := msgspec.json.decode(getattr(message, "payload", b""), type=Result))
            last[0] = result.seq

    def listen() -> None:
        while not stop.is_set():
            with suppress(BrokerError):
                link = Link(settings, f"soilfuse-viewer-{secrets.token_hex(3)}", None, on_message)
                try:
                    link.subscribe(topic)
                    while not stop.is_set():
                        link.exchange(0.1)
                        tried.set()
                finally:
                    link.close(politely=True)
            tried.set()
            stop.wait(0.5)

    thread = threading.Thread(target=listen, name="subscriber", daemon=True)
    thread.start()
    tried.wait(2)
    try:
        yield lambda: last[0]
    finally:
        stop.set()
        thread.join(1)
