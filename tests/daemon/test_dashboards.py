"""The dashboards' recipes, as far as they can be run without Home Assistant, Telegraf, InfluxDB and Grafana."""

import json
import re
import sqlite3
import threading
import time
import tomllib
from contextlib import closing

import jinja2
import pytest
from paho.mqtt import client as mqtt

from soilfuse_daemon.core.messages import AttributeInfo, Info, ModelSummary
from soilfuse_daemon.interfaces.mqtt.home_assistant import discovery
from support.data import PROJECT
from support.processes import wait_for
from support.results import filling
from support.station import BRIEF, Lab, stored_results

RECIPES = PROJECT / "docs/recipes"
TELEGRAF = tomllib.loads((RECIPES / "telegraf.conf").read_text())
(CONSUMER,) = TELEGRAF["inputs"]["mqtt_consumer"]


def shown(device, messages):
    """Each entity's state, as its template gives it."""
    return {
        entity["name"]: jinja2.Template(entity["value_template"]).render(value_json=messages[entity["state_topic"]])
        for entity in device["components"].values()
    }


def test_home_assistant_is_told_of_each_attribute_and_a_withheld_value_is_none(tmp_path, model_path, mosquitto):
    messages, client = {}, mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: messages.update({message.topic: json.loads(message.payload)})
    client.connect("127.0.0.1", mosquitto.port)
    client.subscribe("#")
    client.loop_start()
    settings = {"host": "127.0.0.1", "port": mosquitto.port, "home_assistant": True}
    with Lab(tmp_path, visnir="asd", model=model_path, mqtt=settings, procedure=BRIEF).start() as lab:
        result = lab.measure("a")
        wait_for(lambda: "soilfuse/test/latest" in messages)
        device = messages["homeassistant/device/soilfuse_test/config"]
        states = shown(device, messages)
        assert (float(states["Clay"]), states["Quality"]) == (result.values["Clay"], result.quality)
        wait_for(lambda: (shown(device, messages)["X-rays"], shown(device, messages)["Backlog"]) == ("off", "0"))
        lab.do("void", sample="a")
        wait_for(lambda: shown(device, messages)["Clay"] == "None")
    availability = jinja2.Template(device["availability"][0]["value_template"])
    wait_for(lambda: availability.render(value_json=messages["soilfuse/test/state"]) == "offline")
    client.disconnect()
    client.loop_stop()


def test_an_attributes_name_stays_text_in_home_assistant():
    names = ["pH (H₂O)", "ph (h2o)", '") }}{{ 7 * 7 }}\\', "items"]
    attributes = dict.fromkeys(names, AttributeInfo("", "kernel", True, None))
    model = ModelSummary("m", "auto", ("visnir",), [], "dried", False, "", 0.0, attributes)
    device = json.loads(discovery(Info(station="Pi 1", version="1", instruments={}, models={"station": model}), "r/"))
    states = shown(device, {"r/latest": {"values": dict(zip(names, (1.5, 2.5, 3.5))), "units": {}}, "r/state": {}})
    assert [states[name] for name in names] == ["1.5", "2.5", "3.5", "None"]
    in_another_unit = {"r/latest": {"values": {"items": 250.0}, "units": {"items": "g/kg"}}, "r/state": {}}
    assert shown(device, in_another_unit)["items"] == "None"
    assert all(re.fullmatch(r"[a-z0-9_]+", entity["unique_id"]) for entity in device["components"].values())


@pytest.mark.parametrize(("is_the_offices", "arriving"), [(True, range(1500, 1501)), (False, range(1000, 1100))])
def test_a_consumer_that_acknowledges_as_telegraf_does_gets_a_whole_backlog_only_from_the_offices_broker(
    tmp_path, mosquitto, is_the_offices, arriving
):
    office = (RECIPES / "mosquitto-office.conf").read_text()
    assert f"listener {CONSUMER['servers'][0].rpartition(':')[2]}" in office
    limits = re.findall(r"^max_.*", office, re.MULTILINE) if is_the_offices else []
    mosquitto.restart(whole="\n".join([f"listener {mosquitto.port} 127.0.0.1", "allow_anonymous true", *limits]))
    with filling(tmp_path / "state") as (store, add), store.transaction():
        for number in range(1500):
            add({"Clay": 200.0}, (number, 0))
    unwritten, subscribed = [], threading.Event()
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, CONSUMER["client_id"], clean_session=False, manual_ack=True)
    client.on_message, client.on_subscribe = lambda _, __, each: unwritten.append(each), lambda *_: subscribed.set()
    client.connect("127.0.0.1", mosquitto.port)
    client.subscribe(CONSUMER["topics"][0], CONSUMER["qos"])
    client.loop_start()
    assert subscribed.wait(10)
    with Lab(tmp_path, None, None, mqtt={"host": "127.0.0.1", "port": mosquitto.port}).start() as lab:
        wait_for(lambda: lab.station.status.state().backlog == 0)
    written, size, flushed_s = 0, TELEGRAF["agent"]["metric_batch_size"], time.monotonic()
    while (is_due := time.monotonic() - flushed_s > 1) is False or unwritten:
        if is_due or len(unwritten) >= size:
            for _ in unwritten[:size]:
                client.ack(unwritten.pop(0).mid, 1)
                written += 1
            flushed_s = time.monotonic()
        time.sleep(0.001)
    client.disconnect()
    client.loop_stop()
    assert written in arriving


def as_telegraf_writes(result):
    """Tags are text. Other text is dropped unless it is listed, and so is null."""
    fields = {f"values_{name}": value for name, value in result["values"].items()}
    kept = ("time", "lat", "lon", *CONSUMER["json_string_fields"])
    return {key: str(result[key]) for key in CONSUMER["tag_keys"]} | {key: result[key] for key in kept} | fields


def test_grafanas_queries_show_each_points_newest_revision_and_no_rejected_one(tmp_path):
    with filling(tmp_path / "state") as (store, add):
        for number, sample in enumerate("abc"):
            add({"Clay": 200.0 + number}, (10 * number, 0), sample)
        store.settings.job = "north"
    with Lab(tmp_path, None, None).start() as lab:
        lab.do("void", sample="b")
        for name, new in zip("cdefghijkl", "defghijklm"):  # past revision 9, which sorts last as text
            lab.do("relabel", sample=name, to=new)
    rows = list(map(as_telegraf_writes, stored_results(lab.state)))
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE soilfuse ({', '.join(rows[0])})")
        database.executemany(f"INSERT INTO soilfuse VALUES ({', '.join(f':{key}' for key in rows[0])})", rows)
        on_the_map, listed = (
            database.execute(
                panel["targets"][0]["rawSql"]
                .replace("$__timeFilter(time)", "true")
                .replace("${column:doublequote}", '"values_Clay"')
            ).fetchall()
            for panel in json.loads((RECIPES / "grafana.json").read_text())["panels"]
        )
    assert sorted(row[2:4] for row in on_the_map) == [(200.0, "a"), (202.0, "m")]
    assert sorted(row[3:] for row in listed) == [("a", "ok", 200.0), ("b", "rejected", None), ("m", "ok", 202.0)]
