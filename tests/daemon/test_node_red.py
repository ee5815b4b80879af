"""The shipped flow, in a real Node-RED, seen in a real browser."""

import json
import re
import shutil
from contextlib import contextmanager

import pytest

from soilfuse_daemon.demo.broker import USUAL_PORT
from support.browser import open_page
from support.data import PROJECT
from support.processes import COMMAND, background, free_port, wait_for
from support.results import filling
from support.station import Lab

MODULES = PROJECT / ".venv/node-red/node_modules"
SHOWN = "Object.values(polygons).map((each) => each.getPopup().getContent())"


@contextmanager
def node_red(folder, browser, ports):
    """Gives its map. `ports` stand in for the flow's own, which another program may have."""
    if not (shutil.which("node") and (MODULES / "node-red").is_dir()):
        pytest.skip("needs Node-RED, which .ci/run installs")
    (home := folder / "node-red").mkdir()
    (home / "node_modules").symlink_to(MODULES)
    flow = json.loads((PROJECT / "docs/recipes/node-red.json").read_text())
    for node in flow:
        if "port" in node:
            node["port"] = str(ports[int(node["port"])])
    (home / "flows.json").write_text(json.dumps(flow))
    port, log = free_port(), folder / "node-red.log"
    (home / "settings.js").write_text(
        f'module.exports = {{uiHost: "127.0.0.1", uiPort: {port}, disableEditor: true, telemetry: {{enabled: false}}}};'
    )
    with background(["node", MODULES / "node-red/red.js", "--userDir", home, home / "flows.json"], log):
        wait_for(lambda: "Connected to broker" in log.read_text(), 90)
        page, _ = open_page(browser, f"http://127.0.0.1:{port}/soil/")
        page.wait_for_timeout(1500)  # worldmap sends a new browser its own copy of the points, a little late
        yield page


def test_the_flow_shows_the_demos_survey_from_the_demos_own_broker(browser, model_path, tmp_path):
    log = tmp_path / "demo.log"
    with background([*COMMAND, "demo", "--mode", "moving", "--model", model_path, "--no-web"], log):
        port = wait_for(lambda: re.search(r"from 127\.0\.0\.1:(\d+)", log.read_text()), 90)[1]
        with node_red(tmp_path, browser, {1883: free_port(), USUAL_PORT: port}) as page:
            wait_for(lambda: len(page.evaluate(SHOWN)) >= 5)


def test_each_point_shows_once_through_a_duplicate_a_replay_and_a_revision(browser, mosquitto, subscriber, tmp_path):
    with filling(tmp_path / "state") as (store, add):
        for number, sample in enumerate(["a", "b", "<b>c</b>"]):
            add({"Clay": 200.0 + number}, (10 * number, 0), sample)
        add({"Clay": 999.0}, (0, 30), "rejected", flags=["unlike_library:xrf"])
        store.settings.job = "north"
    with (
        node_red(tmp_path, browser, {1883: mosquitto.port, USUAL_PORT: free_port()}) as page,
        Lab(tmp_path, None, None, mqtt={"host": "127.0.0.1", "port": mosquitto.port}) as lab,
    ):

        def shown(*samples):
            return wait_for(
                lambda: (
                    sorted(text.partition(": Clay")[0].split("</b><br/>")[-1] for text in page.evaluate(SHOWN))
                    == sorted(samples)
                )
            )

        lab.start()
        shown("a", "b", "&#60;b&#62;c&#60;&#47;b&#62;")
        lab.do("relabel", sample="<b>c</b>", to="c")
        lab.do("void", sample="b")
        shown("a", "c")
        lab.do("replay")
        subscriber.results(12)
        lab.do("relabel", sample="a", to="z")
        shown("z", "c")
        page.reload()
        shown("z", "c")
