"""The running daemon: how fast a backlog drains, its memory, its idle load, and the delay from scan to subscriber."""

import queue
import socket
import sqlite3
import tempfile
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import psutil
from paho.mqtt import client as mqtt

from benchmarks import row
from benchmarks.inference import medians_us
from benchmarks.peers import Peers
from soilfuse_drivers.emulators.wire import LoopbackServer, hang_up
from support.broker import Mosquitto, Subscriber
from support.data import tavares
from support.processes import free_port, wait_for
from support.results import long_survey
from support.station import SOILS, Lab
from support.synthetic import synthetic_model_bytes


def delaying_relay(port, round_trip_s):
    def carry(source, sink):
        line = queue.SimpleQueue()

        def deliver():
            with suppress(OSError):
                for due, data in iter(line.get, None):
                    time.sleep(max(due - time.monotonic(), 0))
                    sink.sendall(data)
            hang_up(sink)

        threading.Thread(target=deliver, daemon=True).start()
        with suppress(OSError):
            while data := source.recv(1 << 20):
                line.put((time.monotonic() + round_trip_s / 2, data))
        line.put(None)

    def serve(client):
        with socket.create_connection(("127.0.0.1", port)) as server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=carry, args=(server, client), daemon=True).start()
            carry(client, server)

    return closing(LoopbackServer(serve))


def publish_and_wait(state, port, count, synchronous):
    """Results a second from the usual outbox loop: publish one, wait for the broker, and mark it."""
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
    client.connect("127.0.0.1", port)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.loop_start()
    wait_for(client.is_connected)
    with closing(sqlite3.connect(state / "store.sqlite", isolation_level=None)) as database:
        database.execute(f"PRAGMA synchronous = {synchronous}")
        database.execute("INSERT OR IGNORE INTO outbox (message) SELECT id FROM messages")
        start = time.perf_counter()
        for message, payload in database.execute("SELECT id, payload FROM messages LIMIT ?", [count]).fetchall():
            client.publish("soilfuse/test/result", payload, 1).wait_for_publish()
            database.execute("DELETE FROM outbox WHERE message = ?", [message])
        rate = count / (time.perf_counter() - start)
    client.disconnect()
    client.loop_stop()
    return rate


def drain(name, folder, port, count, count_one_at_a_time):
    folder.mkdir()
    with Lab(folder, None, "asd", mqtt={"host": "127.0.0.1", "port": port}) as lab:
        long_survey(lab.state, count)
        theirs = [publish_and_wait(lab.state, port, count_one_at_a_time, each) for each in ("FULL", "NORMAL")]
        with lab.daemon():
            wait_for(lambda: time.sleep(0.5) or lab.status()["backlog"] == 0, 300)
            start = time.perf_counter()
            lab.ask("replay", seq=1)
            wait_for(lambda: time.sleep(0.1) or lab.status()["backlog"] == 0, 300)
            ours = count / (time.perf_counter() - start)
    row(name, ours, *(ours / each for each in theirs))


def measuring(name, folder, port, web, pipelines_ms, visnir="ocean"):
    folder.mkdir()
    (model := folder / "model.onnx").write_bytes(synthetic_model_bytes(None))
    with (
        Lab(folder, visnir=visnir, model=model, web=web, mqtt={"host": "127.0.0.1", "port": port}) as lab,
        Subscriber(port) as subscriber,
        lab.daemon() as daemon,
    ):
        delays, last_reply_s = [], _last_reply_times(lab.xrf.faults, lab.visnir.faults)
        for number, soil in enumerate(SOILS):
            lab.soil = soil.specimen()
            time.sleep(0.15)
            lab.ask("measure", sample=str(number))
            subscriber.results(number + 1)
            delays.append(1000 * (subscriber.arrived_s["result"] - last_reply_s(subscriber.arrived_s["result"])))
            if "port" in web:
                urlopen(f"http://127.0.0.1:{web['port']}/").read()
        process = psutil.Process(daemon.pid)
        time.sleep(1)
        process.cpu_percent()
        time.sleep(20)
        delay = float(np.median(delays))
        row(name, process.memory_info().rss / 2**20, process.cpu_percent(), delay, pipelines_ms / delay)


def _last_reply_times(*all_faults):
    """Gives a function: when, before a moment, an emulator last sent a spectrum."""
    times = []
    for faults in all_faults:

        def reply(data, is_spectrum=False, own=faults.reply):
            times.extend([time.perf_counter()] * is_spectrum)
            return own(data, is_spectrum)

        faults.reply = reply
    return lambda moment: max(each for each in times if each < moment)


def main(folder):
    with Mosquitto(folder / "broker", "max_inflight_messages 100") as broker:
        row("backlog, results a second", "soilfuse", "× publish and wait", "× the same, with no fsync")
        drain("loopback", folder / "near", broker.port, 100_000, 10_000)
        with delaying_relay(broker.port, 0.1) as relay:
            drain("100 ms round trip", folder / "far", relay.port, 5000, 30)
        with Mosquitto(folder / "plain broker") as plain, delaying_relay(plain.port, 0.1) as relay:
            drain("the same, to a broker that allows 20 in flight", folder / "few", relay.port, 2000, 30)
        pipelines_ms = medians_us({"": Peers(tavares()).pipeline_a_model}, tavares().samples.spectra, 1)[""] / 1000
        print(f"The chemotools pipelines take {pipelines_ms:.1f} ms a prediction.")
        row("after 40 samples", "MB", "idle % of a core", "ms from last spectrum to subscriber", "pipelines ÷ that")
        measuring("without the page", folder / "plain", broker.port, {"enabled": False}, pipelines_ms)
        measuring("the same, with an ASD", folder / "asd", broker.port, {"enabled": False}, pipelines_ms, "asd")
        measuring("with the page", folder / "page", broker.port, {"port": free_port()}, pipelines_ms)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
