"""A station in a real Home Assistant.

The argument is a Python that has `homeassistant`, `aiohasupervisor` and `paho-mqtt`, at the versions that it pins.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import row
from support.broker import Mosquitto
from support.processes import wait_for
from support.station import BRIEF, Lab
from support.synthetic import synthetic_model_bytes


def main(python, folder):
    (model := folder / "model.onnx").write_bytes(synthetic_model_bytes())
    (folder / "configuration.yaml").write_text("{}")
    with Mosquitto(folder / "broker") as broker:
        command = [python, Path(__file__).with_name("home_assistant_core.py"), folder, str(broker.port)]
        mqtt = {"host": "127.0.0.1", "port": broker.port, "home_assistant": True}
        with (
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as core,
            Lab(folder, visnir="asd", model=model, mqtt=mqtt, procedure=BRIEF) as lab,
        ):

            def states():
                core.stdin.write("\n")
                return json.loads(core.stdout.readline())

            def show(moment, clay):
                wait_for(lambda: states().get("test Clay", [None])[0] == clay, 60)
                row(moment, *(f"{name} {state} {unit or ''}".strip() for name, (state, unit) in states().items()))

            show("measured", str(lab.start().measure("a").values["Clay"]))
            lab.do("void", sample="a")
            show("voided", "unknown")
            lab.stop()
            show("stopped", "unavailable")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(sys.argv[1], Path(name))
