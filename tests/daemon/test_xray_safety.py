"""The daemon in its own process, and the emulated tube in this one."""

import os
import select
import signal
import subprocess
import threading
import time
from contextlib import suppress

import pytest

from soilfuse_daemon.interfaces.control.client import NotRunningError
from soilfuse_drivers.clock import Clock
from soilfuse_drivers.emulators.catalogue import XRF_EMULATORS
from soilfuse_drivers.emulators.clocks import SteppedClock
from soilfuse_drivers.scans import Beam
from support.processes import COMMAND, background, soilfuse, wait_for
from support.station import Lab, stored_results

LONG = {"positions": 2, "beams": [{"kv": 45, "ua": 30, "seconds": 600}]}


def fire(lab):
    """Starts a long scan in the daemon's process, and waits for the beam."""

    def ask():
        with suppress(NotRunningError):
            lab.response = lab.ask("measure", sample="a")

    thread = threading.Thread(target=ask, daemon=True)
    thread.start()
    wait_for(lambda: lab.xrf.tube.beam)
    return thread


@pytest.mark.parametrize("xrf", XRF_EMULATORS)
def test_sigterm_turns_the_beam_off_and_a_restart_fires_nothing(tmp_path, xrf):
    with Lab(tmp_path, xrf, None, clock=Clock(), procedure=LONG) as lab:
        with lab.daemon() as daemon:
            fire(lab)
            assert lab.status()["xrays"] == "on"
            daemon.terminate()
            assert (daemon.wait(15), lab.xrf.tube.beam) == (0, None)
        with lab.daemon():
            assert (lab.status()["xrays"], lab.xrf.tube.exposures) == ("off", 1)


@pytest.mark.parametrize("sent", ["SIGKILL", "SIGSTOP"])
def test_the_mini_x2_goes_off_when_the_daemon_is_killed_or_frozen(tmp_path, sent):
    with Lab(tmp_path, "amptek", None, clock=Clock(), procedure=LONG | {"positions": 1}) as lab, lab.daemon() as daemon:
        thread = fire(lab)
        os.kill(daemon.pid, signal.Signals[sent])
        wait_for(lambda: lab.xrf.tube.beam is None, 4)
        os.kill(daemon.pid, signal.SIGCONT)
        thread.join(15)
        assert (lab.xrf.tube.beam, lab.xrf.tube.exposures) == (None, 1)


@pytest.mark.parametrize("xrf", ["bruker", "sciaps"])
def test_after_a_crash_the_next_start_turns_the_beam_off(tmp_path, xrf):
    with Lab(tmp_path, xrf, None, clock=Clock(), procedure=LONG) as lab:
        with lab.daemon() as daemon:
            fire(lab)
            daemon.kill()
        assert lab.xrf.tube.beam is not None
        with lab.daemon():
            assert (lab.xrf.tube.beam, lab.xrf.tube.exposures, lab.status()["xrays"]) == (None, 1, "off")


@pytest.mark.parametrize("xrf", XRF_EMULATORS)
@pytest.mark.parametrize("trouble", ["error", "timeout"])
def test_an_error_or_a_timeout_ends_with_the_beam_off(tmp_path, monkeypatch, xrf, trouble):
    procedure = LONG | {"beams": [{"kv": 45, "ua": 30, "seconds": 1 if trouble == "timeout" else 600}]}
    with Lab(tmp_path, xrf, None, clock=SteppedClock(0.01), timeout_s=0.7, procedure=procedure).start() as lab:
        if trouble == "timeout" and xrf.startswith("amptek"):
            lab.xrf.faults.inject("silence", after=0)
        elif trouble == "timeout":
            lab.clock.real_share = 4.5  # the instrument stalls with its beam on
        else:
            # A fault of our own, once the beam is on.
            monkeypatch.setattr(
                f"soilfuse_drivers.xrf.{xrf.partition('-')[0]}.raise_if_stopped",
                lambda stop: 1 / (not lab.xrf.tube.beam),
            )
        lab.do("measure", sample="a", expect="failed")
        wait_for(lambda: lab.xrf.tube.beam is None, 6)
        assert lab.xrf.tube.exposures == 1


def test_when_off_cannot_be_confirmed_everything_says_so_and_no_scan_starts(tmp_path):
    with Lab(tmp_path, clock=SteppedClock(0.01), timeout_s=0.5, procedure=LONG | {"dishes": 1}).start() as lab:
        lab.xrf.faults.inject("unplug", after=2)
        assert "X-RAYS MAY BE ON" in lab.do("measure", sample="a").message
        assert (lab.xrf.tube.beam is not None, lab.start().station.status.state().xrays, lab.waiting_for()[0]) == (
            True,
            "may_be_on",
            "xrays",
        )
        for command, arguments in (("measure", {"sample": "b"}), ("reference", {}), ("survey", {"running": True})):
            assert "MAY BE ON" in lab.do(command, expect="failed", **arguments).message
        lab.xrf.faults.clear()
        wait_for(lambda: lab.station.status.state().xrays == "off")
        assert (lab.xrf.tube.beam, lab.xrf.tube.exposures) == (None, 1)


def test_the_operators_word_settles_an_instrument_that_stays_away(tmp_path):
    with Lab(tmp_path, timeout_s=0.5).start() as lab:
        lab.xrf.faults.inject("unplug", after=2)
        lab.measure("a")
        lab.do("xrays-off")
        assert (lab.start().station.status.state().xrays, lab.measure("b").sensors) == ("off", ["visnir"])


@pytest.mark.parametrize("xrf", ["amptek", "sciaps"])
def test_maintenance_falls_due_and_only_the_operator_starts_it(tmp_path, xrf):
    with Lab(tmp_path, xrf, None) as lab:
        lab.xrf.tube.maintenance_due = True
        assert lab.start().waiting_for() == ["maintenance"]
        lab.do("measure", sample="a", answers={"maintenance": "cancel"}, expect="failed")
        assert lab.xrf.tube.exposures == 0
        lab.measure("a")
        assert (lab.xrf.tube.exposures, lab.waiting_for()) == (5, [])


def test_an_answer_counts_for_its_own_prompt_only(tmp_path):
    with Lab(tmp_path, visnir=None).start() as lab:
        answers = []

        def answer_the_first_again():
            answers.append(lab.do("answer", prompt=lab.prompts[0]["id"], choice="go", expect=None).status)
            return "cancel"

        lab.do("measure", sample="a", answers={"position": answer_the_first_again}, expect="failed")
        assert (answers, lab.xrf.tube.exposures) == (["ok", "refused"], 2)


def test_the_terminal_fires_nothing_without_an_answer_and_stops_on_ctrl_c(tmp_path):
    with Lab(tmp_path, visnir=None, clock=Clock(), procedure=LONG) as lab, lab.daemon():
        assert "FIRES X-RAYS" in soilfuse("measure", "a", "--state", lab.state, expect=1).stdout
        assert lab.xrf.tube.exposures == 0
        for end in (signal.SIGINT, signal.SIGKILL):
            with background(
                [*COMMAND, "measure", "a", "--state", lab.state], tmp_path / "terminal", stdin=subprocess.PIPE
            ) as terminal:
                os.write(terminal.stdin.fileno(), b"\n")
                wait_for(lambda: lab.xrf.tube.beam)
                terminal.send_signal(end)
                terminal.wait(10)
            wait_for(lambda: lab.status()["state"] == "ready", 10)
            assert lab.xrf.tube.beam is None


def test_enter_pressed_during_one_scan_does_not_fire_the_next(tmp_path):
    near, far = os.openpty()

    def read_until(text):
        seen = b""
        while text not in seen:
            assert select.select([near], [], [], 20)[0], seen
            seen += os.read(near, 4096)

    with (
        Lab(
            tmp_path,
            visnir=None,
            clock=Clock(),
            procedure={"positions": 2, "beams": [{"kv": 45, "ua": 30, "seconds": 1}]},
        ) as lab,
        lab.daemon(),
    ):
        lab.bench.on_window = lab.soil
        with subprocess.Popen([*COMMAND, "measure", "a", "--state", lab.state], stdin=far, stdout=far) as terminal:
            read_until(b"FIRES")
            os.write(near, b"\n\n\n")
            read_until(b"FIRES")
            time.sleep(0.7)
            assert lab.xrf.tube.exposures == 1
            os.write(near, b"\n")
            assert terminal.wait(20) == 0
        assert (lab.xrf.tube.exposures, stored_results(lab.state)[0]["sample"]) == (2, "a")
    os.close(near)
    os.close(far)


@pytest.mark.parametrize("xrf", ["bruker", "sciaps"])
def test_stop_ends_a_scan_that_was_started_on_the_instrument(tmp_path, xrf):
    with Lab(tmp_path, xrf, None).start() as lab:
        lab.measure("a")
        lab.clock.real_share = 0.05
        lab.xrf.pull_trigger(Beam(45, 30, 900))
        wait_for(lambda: lab.xrf.tube.beam and (xrf == "sciaps" or lab.station.status.state().xrays == "on"))
        lab.do("stop")
        assert (lab.xrf.tube.beam, lab.station.status.state().xrays) == (None, "off")


def test_a_triggered_scan_whose_link_drops_may_be_on_until_it_is_reached_again(tmp_path):
    with Lab(tmp_path, visnir=None, clock=SteppedClock(0.05), timeout_s=0.5).start() as lab:
        lab.xrf.pull_trigger(Beam(45, 30, 900))
        wait_for(lambda: lab.station.status.state().xrays == "on")
        lab.xrf.faults.inject("unplug")
        wait_for(lambda: lab.station.status.state().xrays == "may_be_on")
        lab.xrf.faults.clear()
        wait_for(lambda: lab.station.status.state().xrays == "off")
        assert lab.xrf.tube.beam is None


def test_a_scan_at_another_current_than_was_asked_is_kept_and_flagged_with_no_model_too(tmp_path):
    with Lab(tmp_path, "sciaps", None).start() as lab:
        assert "wrong_beam:xrf" not in lab.measure("a").flags
        lab.xrf.always_sets_current = True
        assert "wrong_beam:xrf" in lab.measure("b").flags
        assert "automatic current" in lab.prompts[-1]["text"]
