"""The demo, started again in the same folder, and on a broker that wants a login."""

import re
import socket
import subprocess

from soilfuse_calibration import Model
from soilfuse_daemon.interfaces.control.client import Request
from support.processes import COMMAND, background, soilfuse, wait_for
from support.station import stored_results
from support.synthetic import clay_model_bytes


def test_it_keeps_its_port_while_that_is_free_and_an_uploaded_model_until_it_is_given_another(tmp_path, model_path):
    def run(samples, model):
        said = soilfuse("demo", "--model", model, "--samples", samples, "--state", tmp_path).stdout
        return int(re.search(r"http://127\.0\.0\.1:(\d+)", said)[1]), stored_results(tmp_path)[-1]["model"]

    port, _ = run(1, model_path)
    (tmp_path / "station.onnx").write_bytes(uploaded := clay_model_bytes())
    assert run(2, model_path) == (port, Model(uploaded, "").id)
    (tmp_path / "demo.json").write_text(f'{{"model": "another", "port": {port}}}')
    with socket.create_server(("127.0.0.1", port)):
        other_port, model = run(3, model_path)
    assert other_port != port and model == Model.load(model_path).id


def test_it_logs_in_to_the_broker_of_a_configuration(tmp_path, model_path, mosquitto):
    subprocess.run(["mosquitto_passwd", "-c", "-b", passwords := tmp_path / "passwords", "crew", "s3cret"], check=True)
    mosquitto.restart(whole=f"listener {mosquitto.port} 127.0.0.1\npassword_file {passwords}")
    (config := tmp_path / "station.toml").write_text(
        f'station = "real"\n[mqtt]\nhost = "127.0.0.1"\nport = {mosquitto.port}\nusername = "crew"\npassword = "s3cret"'
    )
    done = soilfuse("demo", "--model", model_path, "--samples", 1, "--no-web", "--broker-from", config)
    assert "synthetic-1" in done.stdout and "s3cret" not in done.stdout + done.stderr


def test_its_check_soil_passes(tmp_path, model_path):
    program = [*COMMAND, "demo", "--manual", "--no-web", "--model", model_path, "--state", tmp_path / "state"]
    with background(program, log := tmp_path / "log"):
        wait_for(lambda: "Results arrive" in log.read_text(), 90)
        remarks = []
        with Request(tmp_path / "state", "check", {}) as request:
            for event in request:
                remarks.append(event.get("remark"))
                if prompt := event.get("prompt"):
                    request.answer(prompt["id"], "go")
    assert "The check soil passed." in remarks
