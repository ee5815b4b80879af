"""Brokers as other people set them up. Each is a real Mosquitto."""

import json
import socket
import subprocess
import time
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import pytest

from soilfuse_daemon.interfaces.mqtt import request_check, retained
from soilfuse_drivers.emulators.wire import LoopbackServer
from support.broker import Subscriber, certificate
from support.processes import free_port, wait_for
from support.results import filling
from support.station import Lab


@pytest.fixture
def lab(tmp_path, mosquitto, monkeypatch):
    """With no instruments, and one result to send."""
    monkeypatch.setattr(request_check, "_ECHO_WITHIN_S", 0.5)
    monkeypatch.setattr(retained, "_AFTER_A_REFUSAL_S", 0.5)
    monkeypatch.setattr(retained, "_REPEAT_S", 0.5)
    with filling(tmp_path / "state") as (_, add):
        add({"Clay": 200.0}, (0, 0), "a")
    with Lab(tmp_path, None, None, mqtt={"host": "127.0.0.1", "port": mosquitto.port}) as lab:
        yield lab


def second_listener(mosquitto, lab, settings):
    mosquitto.restart(f"listener {(port := free_port())} 127.0.0.1\n{settings}")
    lab.settings["mqtt"]["port"] = port


def test_a_ca_that_was_made_as_mosquittos_manual_shows_is_accepted_and_still_vouches_only_for_its_own(lab, mosquitto):
    (lab.folder / "names").write_text("subjectAltName=IP:127.0.0.1")
    for command in (
        "req -new -x509 -days 2 -extensions v3_ca -nodes -keyout ca.key -out ca.crt -subj /CN=farm",
        "req -new -nodes -keyout server.key -out server.csr -subj /CN=broker",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt -days 2 -extfile names",
    ):
        subprocess.run(["openssl", *command.split()], cwd=lab.folder, check=True, capture_output=True)
    second_listener(mosquitto, lab, f"certfile {lab.folder}/server.crt\nkeyfile {lab.folder}/server.key")
    lab.settings["mqtt"] |= {"tls": True, "ca_file": str(certificate(lab.folder, "other")[0])}
    lab.start()
    assert "certificate verify failed" in wait_for(lambda: lab.warnings().get("broker"))
    lab.settings["mqtt"]["ca_file"] = str(lab.folder / "ca.crt")
    with Subscriber(mosquitto.port) as subscriber:
        lab.start()
        subscriber.results(1)


@pytest.mark.parametrize("is_secure", [False, True])
def test_websockets_carry_results_and_requests_under_a_chosen_client_id(lab, mosquitto, is_secure):
    pem, key = certificate(lab.folder, "broker")
    tls = f"certfile {pem}\nkeyfile {key}\ncafile {pem}" if is_secure else ""
    second_listener(mosquitto, lab, f"protocol websockets\nsocket_domain ipv4\n{tls}")
    lab.settings["mqtt"] |= {"websocket_path": "/mqtt", "client_id": "thing-7"}
    if is_secure:
        lab.settings["mqtt"] |= {"tls": True, "ca_file": str(pem)}
    with Subscriber(mosquitto.port) as subscriber:
        lab.start()
        subscriber.results(1)
        assert subscriber.request("status")["status"] == "ok"
    assert "as thing-7" in (mosquitto.folder / "log").read_text()


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_with_retained_messages_off_a_late_subscriber_still_learns_the_state(lab, mosquitto, protocol):
    mosquitto.restart("retain_available false")
    lab.settings["mqtt"]["protocol"] = protocol
    if protocol == "3.1.1":
        lab.start()
        assert "set retain = false" in wait_for(lambda: lab.warnings().get("broker"))
        lab.settings["mqtt"]["retain"] = False
    lab.start()
    wait_for(lambda: lab.station.status.state().backlog == 0)
    with Subscriber(mosquitto.port) as subscriber:
        assert subscriber.last("latest")["sample"] == "a" and subscriber.last("state")["state"] != "offline"


def test_a_broker_with_no_mqtt_5_gets_a_hint(lab, mosquitto):
    """Mosquitto answers a version that it does not know as a broker with only 3.1.1 answers version 5."""

    def as_an_older_broker(station):
        with socket.create_connection(("127.0.0.1", mosquitto.port)) as broker:
            broker.sendall(station.recv(4096).replace(b"MQTT\x05", b"MQTT\x06"))
            station.sendall(broker.recv(4096))

    with closing(LoopbackServer(as_an_older_broker)) as older:
        lab.settings["mqtt"]["port"] = older.port
        lab.start()
        assert 'Unsupported protocol version; for a broker with no MQTT 5, set protocol = "3.1.1"' in wait_for(
            lambda: lab.warnings().get("broker")
        )
        lab.stop()


def test_an_acl_that_withholds_requests_is_reported_and_one_that_only_lets_them_be_read_is_not(lab, mosquitto):
    mosquitto.restart(mosquitto.acl("topic write soilfuse/#"))
    lab.start()
    assert "not even stop" in wait_for(lambda: lab.warnings().get("broker_requests"))
    for acl in ("topic readwrite soilfuse/#", "topic read soilfuse/+/request/+\ntopic write soilfuse/+/+"):
        mosquitto.restart(mosquitto.acl(acl))
        lab.start()
        time.sleep(2)
        assert not [code for code in lab.warnings() if code.startswith("broker")]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_denied_subscription_is_reported(lab, mosquitto, protocol):
    plugin = next(Path("/usr/lib").glob("**/mosquitto_dynamic_security.so"), None) or pytest.skip("needs its plugin")
    access = {"publishClientSend": True, "publishClientReceive": True, "subscribe": False, "unsubscribe": True}
    (rules := lab.folder / "security.json").write_text(json.dumps({"defaultACLAccess": access}))
    mosquitto.restart(f"plugin {plugin}\nplugin_opt_config_file {rules}")
    lab.settings["mqtt"]["protocol"] = protocol
    lab.start()
    assert "not even stop" in wait_for(lambda: lab.warnings().get("broker_requests"))


def test_a_refused_state_is_reported_and_sent_again_once_it_is_allowed(lab, mosquitto):
    mosquitto.restart(mosquitto.acl("topic deny soilfuse/test/state\ntopic readwrite #"))
    with Subscriber(mosquitto.port) as subscriber:
        lab.start()
        assert "refuses soilfuse/test/state" in wait_for(lambda: lab.warnings().get("broker_refusals"))
        time.sleep(1)  # so that nothing but the refusal is left to make it send
        mosquitto.acl("topic readwrite #")
        mosquitto.reload()
        assert subscriber.last("state", lambda state: not state["warnings"])["backlog"] == 0


def test_state_goes_once_a_second_but_x_rays_go_at_once(tmp_path, mosquitto):
    def timed(payload):
        return json.loads(payload) | {"arrived_s": time.monotonic()}

    with (
        Lab(tmp_path, visnir=None, mqtt={"host": "127.0.0.1", "port": mosquitto.port}) as lab,
        Subscriber(mosquitto.port, keep=timed) as subscriber,
    ):
        lab.start()
        for number in range(40):
            lab.station.events.warn("test", str(number))
            time.sleep(0.05)
        subscriber.last("state", lambda state: state["warnings"][-1:] == [{"code": "test", "text": "39"}])
        lab.station.instruments.xrays.state = "may_be_on"
        lab.station.events.changed()
        subscriber.last("state", lambda state: state["xrays"] == "may_be_on")
        *usual, urgent = (b["arrived_s"] - a["arrived_s"] for a, b in pairwise(subscriber.messages["state"]))
        lab.station.instruments.xrays.state = "off"
    assert len(usual) in (2, 3) and min(usual) > 0.8 > urgent


def test_a_retained_message_that_is_too_large_for_the_broker_is_reported(tmp_path, mosquitto):
    mosquitto.restart("max_packet_size 1000")
    with Lab(tmp_path, None, None, mqtt={"host": "127.0.0.1", "port": mosquitto.port, "home_assistant": True}) as lab:
        lab.start()
        wait_for(lambda: "refuses homeassistant/device" in str(lab.station.events.warnings()))
