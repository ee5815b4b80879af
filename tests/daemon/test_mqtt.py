"""Against a real Mosquitto."""

import json
import shutil
import time
from datetime import UTC, datetime, timedelta

import jsonschema
import pytest

from soilfuse_daemon.interfaces.mqtt.schemas import json_schemas
from support.broker import Mosquitto, Subscriber, certificate, passwords
from support.data import PROJECT
from support.processes import free_port, soilfuse, wait_for
from support.station import Lab


@pytest.fixture
def lab(tmp_path, model_path, mosquitto):
    with Lab(tmp_path, model=model_path, mqtt={"host": "127.0.0.1", "port": mosquitto.port}) as lab:
        yield lab


def delivered(lab):
    return wait_for(lambda: lab.station.status.state().backlog == 0)


def soon(seconds=60):
    return (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()


def test_every_message_fits_its_published_schema(lab, subscriber):
    lab.start().measure("a/#+")
    subscriber.request("void", sample="a/#+", transaction=7)
    subscriber.last("latest", lambda result: result["revision"] == 2)
    lab.stop()
    subscriber.last("state", lambda state: state["state"] == "offline")
    assert subscriber.messages.keys() == {"result", "latest", "state", "info", "response/void"}
    for name, schema in json_schemas().items():
        assert json.loads((PROJECT / f"docs/schemas/{name}.json").read_text(encoding="utf-8")) == schema
    for topic, messages in subscriber.messages.items():
        for message in messages:
            jsonschema.validate(message, json_schemas()[topic.partition("/")[0].replace("latest", "result")])
    jsonschema.validate({"sample": "a", "transaction": 7}, json_schemas()["request"])
    assert subscriber.messages["info"][-1]["models"]["station"]["attributes"]["Clay"]["scores"]["r2"] > 0.9


def test_it_measures_with_no_broker_and_delivers_later_in_order(lab, mosquitto):
    mosquitto.kill()
    lab.start()
    for sample in "abc":
        lab.measure(sample)
    lab.do("relabel", sample="a", to="z")
    assert (lab.station.status.state().backlog, "broker" in lab.warnings()) == (4, True)
    lab.stop()
    mosquitto.start()
    with Subscriber(mosquitto.port) as subscriber:
        delivered(lab.start())
        assert [(r["seq"], r["sample"]) for r in subscriber.results(4)] == [(1, "a"), (2, "b"), (3, "c"), (4, "z")]
        assert [result["sample"] for result in wait_for(lambda: subscriber.messages["latest"])] == ["c"]
    with Subscriber(mosquitto.port) as late:
        assert late.last("latest")["sample"] == "c"
        assert late.last("state")["station"] == late.last("info")["station"] == "test"
        assert not late.messages["result"]


def test_a_killed_daemon_is_offline_by_its_last_will(lab, subscriber):
    with lab.daemon() as daemon:
        subscriber.last("state", lambda state: state["state"] == "waiting")
        daemon.kill()
        assert subscriber.last("state", lambda state: state["state"] == "offline")["xrays"] is None


@pytest.mark.parametrize(
    ("protocol", "refusal"),
    [("5", "acl"), ("5", "max_packet_size 400"), ("5", "message_size_limit 400"), ("3.1.1", "max_packet_size 400")],
)
def test_a_refused_result_is_kept_counted_and_sent_once_allowed(lab, mosquitto, protocol, refusal):
    lab.settings["mqtt"]["protocol"] = protocol
    mosquitto.restart(
        mosquitto.acl("topic deny soilfuse/test/result\ntopic readwrite #") if refusal == "acl" else refusal
    )
    lab.start().measure("a"), lab.measure("b")
    wait_for(lambda: lab.station.status.state().held == 2, 90)
    lab.stop()
    mosquitto.restart("")
    with Subscriber(mosquitto.port) as subscriber:
        delivered(lab.start())
        assert [result["seq"] for result in subscriber.results(2)] == [1, 2]


def test_a_replay_sends_the_same_messages_again_from_a_seq(lab, subscriber):
    lab.start()
    for sample in "abc":
        lab.measure(sample)
    first = list(subscriber.results(3))
    response = subscriber.request("replay", seq=2, transaction="t1")
    assert (response["status"], response["transaction"], response["data"]) == ("ok", "t1", {"count": 2})
    assert subscriber.results(5)[3:] == first[1:]
    assert subscriber.request("replay", seq="two")["status"] == "refused"


def test_scans_over_mqtt_are_off_by_default(lab, subscriber):
    lab.start()
    subscriber.last("state")
    for command, fields in (
        ("measure", {"sample": "a"}),
        ("blank", {}),
        ("answer", {"prompt": "x", "choice": "go"}),
        ("xrays-off", {}),
    ):
        assert subscriber.request(command, transaction="t", expires=soon(), **fields)["status"] == "refused"
    assert lab.xrf.tube.exposures == 0


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_once_allowed_a_retained_expired_or_repeated_request_still_starts_nothing(lab, subscriber, protocol):
    lab.settings["mqtt"] |= {"allow_scans": True, "protocol": protocol}
    subscriber.send("blank", retain=True, transaction="retained", expires=soon())
    lab.start().bench.on_window = lab.blank
    subscriber.last("state")
    for fields in (
        {"transaction": "late", "expires": soon(-1)},
        {"transaction": "far", "expires": soon(9999)},
        {"transaction": "open"},
    ):
        assert subscriber.request("blank", **fields)["status"] == "refused"
    assert lab.station.turns.dialogue is None
    subscriber.send("blank", **(request := {"transaction": "good", "expires": soon()}))
    prompt = subscriber.last("state", lambda state: state["prompt"])["prompt"]
    assert (prompt["fires"], lab.xrf.tube.exposures) == (True, 0)
    subscriber.request("answer", prompt=prompt["id"], choice="go", transaction="a", expires=soon())
    assert subscriber.last("response/blank", lambda response: response["transaction"] == "good")["status"] == "ok"
    instance = lab.start().station.status.instance
    subscriber.last("state", lambda state: state["instance"] == instance)
    assert "seen before" in subscriber.request("blank", **request)["message"]
    assert lab.xrf.tube.exposures == 2


def test_two_cloned_cards_are_reported(lab, tmp_path, subscriber):
    (tmp_path / "clone").mkdir()
    with Lab(tmp_path / "clone", None, None, mqtt=lab.settings["mqtt"]) as clone:
        lab.start()
        subscriber.last("state")
        time.sleep(0.3)
        assert "twin" not in lab.warnings()
        clone.start()
        wait_for(lambda: "twin" in lab.warnings() and "twin" in clone.warnings())
    wait_for(lambda: "twin" not in lab.warnings())
    subscriber.last(
        "state", lambda state: state["instance"] == lab.station.status.instance and state["state"] != "offline"
    )


def test_tls_with_a_client_certificate_and_a_password_that_stays_secret(lab, mosquitto, tmp_path):
    (server, server_key), (client, client_key), port = (
        certificate(tmp_path, "broker"),
        certificate(tmp_path, "station"),
        free_port(),
    )
    mosquitto.restart(whole=(
        f"per_listener_settings true\nlistener {port} 127.0.0.1\ncertfile {server}\nkeyfile {server_key}\n"
        f"cafile {client}\n"
        f"require_certificate true\npassword_file {passwords(tmp_path, test='s3cret-word')}\n"
        f"listener {mosquitto.port} 127.0.0.1\nallow_anonymous true"
    ))  # fmt: skip
    good = {
        "host": "127.0.0.1",
        "port": port,
        "tls": True,
        "ca_file": str(server),
        "cert_file": str(client),
        "key_file": str(client_key),
    }
    good |= {"username": "test", "password": "s3cret-word"}
    for wrong in (
        {"password": "s3cret-typo"},
        {"ca_file": str(client)},
        {"cert_file": str(server), "key_file": str(server_key)},
    ):
        lab.settings["mqtt"] = good | wrong
        report = soilfuse("doctor", "--config", lab.write_config(), expect=1).stdout
        assert "FAIL  broker" in report and "s3cret" not in report
    lab.settings["mqtt"] = good
    with Subscriber(mosquitto.port) as subscriber, lab.daemon():
        lab.ask("measure", sample="a")
        assert subscriber.results(1)[0]["sample"] == "a"
    assert "s3cret" not in (tmp_path / "log").read_text() + str(subscriber.messages)


def test_the_documented_bridge_and_acl_carry_a_station_and_keep_it_to_its_own_topics(lab, mosquitto, tmp_path):
    recipes, office = PROJECT / "docs/recipes", Mosquitto(tmp_path / "office")
    pem, _ = certificate(tmp_path, "office")
    passwords(tmp_path, **{"pi-1": "change-me", "dashboard": "look"})
    shutil.copy(recipes / "soilfuse.acl", tmp_path)
    places = {
        "listener 8883": f"listener {office.port} 127.0.0.1", "listener 1883": f"listener {mosquitto.port}",
        "office.example.org:8883": f"127.0.0.1:{office.port}", "/etc/mosquitto/certs": tmp_path,
        "/etc/mosquitto/ca_certificates": tmp_path, "/etc/mosquitto": tmp_path,
    }  # fmt: skip

    def here(name):
        text = (recipes / name).read_text()
        for documented, own in places.items():
            text = text.replace(documented, str(own))
        return text

    def log_in(user, password):
        return Subscriber(office.port, lambda client: (client.tls_set(pem), client.username_pw_set(user, password)))

    office.start(whole=here("mosquitto-office.conf"))
    try:
        mosquitto.restart(whole=here("mosquitto-station.conf"))
        lab.settings["station"] = "pi-1"
        with log_in("dashboard", "look") as dashboard, log_in("pi-1", "change-me") as station:
            station.client.publish("soilfuse/pi-2/result", '{"sample": "forged"}', 1).wait_for_publish()
            lab.start().measure("a")
            dashboard.results(1)
            with log_in("dashboard", "look") as denied:  # Mosquitto may drop a TLS client that it has denied
                denied.send("void", station="pi-1", sample="a")
            assert dashboard.request("replay", station="pi-1")["status"] == "ok"
            assert [(result["sample"], result["revision"]) for result in dashboard.results(2)] == [("a", 1)] * 2
    finally:
        office.kill()


def test_a_request_that_is_too_large_is_refused_with_its_limit(lab, subscriber):
    lab.start()
    subscriber.last("state")
    response = subscriber.request("positions", places={str(n): [51, 4] for n in range(9000)}, transaction="large")
    assert (response["status"], "limit of 100 kB" in response["message"]) == ("refused", True)
