"""A real Mosquitto on loopback, and a subscriber that shares no code with the station."""

import getpass
import json
import os
import shutil
import signal
import subprocess
import threading
import time
from collections import defaultdict

import pytest
from paho.mqtt import client as mqtt

from support.processes import free_port, is_listening, wait_for


class Mosquitto:
    program = shutil.which("mosquitto", path=f"{os.environ.get('PATH')}:/usr/sbin")

    def __init__(self, folder, settings=""):
        folder.mkdir(exist_ok=True)
        self.folder, self.port, self.process, self.settings = folder, free_port(), None, settings

    def start(self, settings=None, whole=None):
        """`settings` are added to a plain listener. `whole` is an entire configuration."""
        self.settings = self.settings if settings is None else settings
        plain = (
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nmax_queued_messages 0\n"
            f"{self.settings}"
        )
        (self.folder / "mosquitto.conf").write_text(f"user {getpass.getuser()}\n{whole or plain}\n")
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [self.program, "-c", "mosquitto.conf"], cwd=self.folder, stdout=log, stderr=log
            )
        wait_for(lambda: is_listening(self.port) or self.process.poll() is not None)
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def restart(self, settings=None, whole=None):
        self.kill()
        self.start(settings, whole)

    def reload(self):
        self.process.send_signal(signal.SIGHUP)

    def acl(self, text):
        (self.folder / "acl").write_text(text)
        return f"acl_file {self.folder / 'acl'}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class Subscriber:
    """Messages by the last part of their topic, such as "result" or "response/void"."""

    def __init__(self, port, prepare=lambda client: None, keep=json.loads):
        self.messages, self.arrived_s, self.subscribed = defaultdict(list), {}, threading.Event()
        self._keep = keep
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
        self.client.on_connect = lambda client, *_: client.subscribe("soilfuse/#", 1)
        self.client.on_subscribe = lambda *_: self.subscribed.set()
        self.client.on_disconnect = lambda *_: self.subscribed.clear()
        self.client.on_message = self._on_message
        self.client.reconnect_delay_set(0.05, 0.2)
        prepare(self.client)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        assert self.subscribed.wait(10)

    def _on_message(self, _client, _data, message):
        topic = message.topic.split("/", 2)[2]
        self.arrived_s[topic] = time.perf_counter()
        if message.payload and not topic.startswith("request"):
            self.messages[topic].append(self._keep(message.payload))

    def results(self, count, seconds=30):
        wait_for(lambda: len(self.messages["result"]) >= count, seconds)
        return self.messages["result"]

    def last(self, topic, condition=lambda message: True):
        return wait_for(lambda: next((message for message in self.messages[topic][-1:] if condition(message)), None))

    def send(self, command, station="test", retain=False, **fields):
        self.client.publish(f"soilfuse/{station}/request/{command}", json.dumps(fields), 1, retain).wait_for_publish(10)

    def request(self, command, **fields):
        responses = self.messages[f"response/{command}"]
        before = len(responses)
        self.send(command, **fields)
        return wait_for(lambda: responses[before:])[0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()


def certificate(folder, name):
    program = shutil.which("openssl") or pytest.skip("needs openssl")
    options = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -addext subjectAltName=IP:127.0.0.1"
    )
    pem, key = folder / f"{name}.pem", folder / f"{name}.key"
    subprocess.run(
        [program, *options.split(), "-subj", f"/CN={name}", "-out", pem, "-keyout", key],
        check=True,
        capture_output=True,
    )
    return pem, key


def passwords(folder, **users):
    path = folder / "passwords"
    path.touch(0o600)
    for user, password in users.items():
        subprocess.run(["mosquitto_passwd", "-b", path, user, password], check=True)
    return path
