"""systemd, the installer, the built package and the docs."""

import doctest
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import soilfuse_calibration
from soilfuse_calibration.runtime.flags import Flag
from soilfuse_daemon.cli.app import app
from soilfuse_daemon.service import supervise
from soilfuse_drivers.errors import InstrumentError
from support import api_reference
from support.campaign import run_campaign
from support.data import PROJECT
from support.station import Lab
from support.synthetic import write_tables


def systemd_analyze(*arguments):
    program = shutil.which("systemd-analyze") or pytest.skip("needs systemd-analyze")
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)


def test_the_unit_verifies_and_its_exposure_is_at_most_3(tmp_path):
    unit = tmp_path / "soilfuse.service"
    unit.write_text(
        (PROJECT / "systemd/soilfuse.service").read_text().replace("/opt/soilfuse/bin/soilfuse", sys.executable)
    )
    verified = systemd_analyze("verify", "--recursive-errors=no", unit)
    assert (verified.returncode, verified.stderr) == (0, "")
    assert (
        float(re.search(r"exposure level .*: ([\d.]+)", systemd_analyze("security", "--offline=true", unit).stdout)[1])
        <= 3
    )


def test_the_watchdog_is_fed_with_no_instrument_and_starved_by_a_stuck_or_dead_thread(tmp_path, monkeypatch):
    with Lab(tmp_path) as lab, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(name := f"\0soilfuse-watchdog-{os.getpid()}")
        systemd.settimeout(0.5)
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + name[1:])
        monkeypatch.setenv("WATCHDOG_USEC", "150000")
        lab.xrf.faults.inject("unplug")
        watcher = ThreadPoolExecutor(1).submit(supervise, lab.start().station, threading.Event())
        assert [systemd.recv(99) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
        with lab.station.watchdog.within(0), pytest.raises(TimeoutError):
            for _ in range(9):
                systemd.recv(99)
        assert systemd.recv(99) == b"WATCHDOG=1"
        lab.station.workers.repeat("doomed", lambda: 1 / 0)
        with pytest.raises(InstrumentError, match="doomed thread failed"):
            watcher.result(10)


def test_a_short_fault_campaign_loses_nothing(tmp_path, model_path, mosquitto):
    outcome = run_campaign(tmp_path, model_path.read_bytes(), mosquitto, kills=6)
    assert outcome["measurements"] > 6 and outcome["problems"] == []


@pytest.mark.skipif(not shutil.which("systemd-sysusers") or os.geteuid() != 0, reason="needs root and systemd-sysusers")
def test_the_installer_runs_twice_gives_a_working_wheel_and_uninstalls(tmp_path):
    (tmp_path / "etc").mkdir()

    def install(*arguments):
        subprocess.run(
            [PROJECT / "systemd/install", *arguments], env=os.environ | {"ROOT": str(tmp_path)}, check=True, cwd="/"
        )

    install()
    config = (tmp_path / "var/lib/soilfuse/station.toml").read_text()
    install()
    assert "soilfuse:" in (tmp_path / "etc/passwd").read_text()
    assert (tmp_path / "etc/systemd/system/soilfuse.service").exists()
    demo = subprocess.run(
        [tmp_path / "opt/soilfuse/bin/soilfuse", "demo", "--samples", "1"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "visnir+xrf" in demo.stdout, demo.stderr
    (packages,) = tmp_path.glob("opt/soilfuse/lib/*/site-packages")
    for package in PROJECT.glob("*/soilfuse_*"):
        files = (path.relative_to(package.parent) for path in package.rglob("*.*") if path.suffix != ".pyc")
        assert all((packages / path).exists() for path in files)
    install("--uninstall")
    assert not (tmp_path / "opt/soilfuse").exists() and not (tmp_path / "etc/systemd/system/soilfuse.service").exists()
    assert (tmp_path / "var/lib/soilfuse/station.toml").read_text() == config


def test_the_docs_name_every_flag_and_command_and_their_links_lead_somewhere():
    pages = {path: path.read_text(encoding="utf-8") for path in [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]}
    commands = [
        c.name or c.callback.__name__
        for group in app.registered_groups
        for c in group.typer_instance.registered_commands
    ]
    assert [flag for flag in Flag if f"`{flag}`" not in pages[PROJECT / "docs/results.md"]] == []
    assert [name for name in commands if not re.search(rf"`{name}[` ]", pages[PROJECT / "docs/commands.md"])] == []
    links = [path.parent / target for path, text in pages.items() for target in re.findall(r"\]\(([^):#]+)[#)]", text)]
    assert [link for link in links if not link.exists()] == []


def test_the_python_examples_in_the_docs_run(tmp_path, monkeypatch):
    write_tables(tmp_path)
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (PROJECT / "docs/python.md").read_text(encoding="utf-8"), re.DOTALL)
    exec("\n".join(examples), names := {})
    assert names["predictions"][0].values.keys() == {"Clay", "OC", "pH", "Ca", "Mg"}


def test_the_api_reference_is_up_to_date_and_its_examples_run(tmp_path, monkeypatch):
    text = api_reference.PATH.read_text(encoding="utf-8")
    assert text == api_reference.reference(), "run `make docs`"
    write_tables(tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {"np": np} | {name: getattr(soilfuse_calibration, name) for name in soilfuse_calibration.__all__}
    examples = doctest.DocTestParser().get_doctest(text.replace("```", ""), names, "api", None, 0)
    outcome = doctest.DocTestRunner().run(examples)
    assert (outcome.failed, outcome.attempted > 5) == (0, True)
