"""A driver and a file format that pip installs from another package."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.processes import soilfuse
from support.station import SOILS, Lab


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plug_in")
    source = shutil.copytree(Path(__file__).parent / "plug_in", folder / "source")
    install = ["install", "--quiet", "--no-index", "--no-build-isolation", "--target", folder / "site", source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    paths = [str(folder / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


def test_a_station_measures_with_another_packages_driver(tmp_path, model_path, environment):
    with Lab(tmp_path, {"driver": "tiny", "serial_number": "T1"}, None, model_path) as lab:
        assert 'no driver "tiny"' in soilfuse("run", "--config", lab.write_config(), expect=2).stderr
        with lab.daemon(env=environment):
            result = lab.ask("measure", sample="a")["data"]
            assert lab.ask("status")["data"]["info"]["instruments"] == {"xrf": "Tiny T1"}
    assert result["lo"]["Clay"] < SOILS[0].attributes()[0] < result["hi"]["Clay"]


def test_another_packages_format_is_read(tmp_path, environment):
    (path := tmp_path / "a.tiny").write_text("TINY\n" + "".join(f"{nm} 0.25\n" for nm in range(400, 900)))
    assert "Tiny spectrometer" in soilfuse("inspect", path, env=environment).stdout
    (spectrum,) = json.loads(soilfuse("inspect", path, "--json", env=environment).stdout)
    assert (len(spectrum["axis"]), set(spectrum["values"])) == (500, {0.25})
