"""The documented steps on a Pi, by the service's user and by a member of its group."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.processes import COMMAND, background, wait_for
from support.station import Lab

pytestmark = pytest.mark.skipif(
    not shutil.which("setpriv") or os.geteuid() != 0, reason="needs root and setpriv, to be other users"
)
SERVICE, MEMBER, GROUP = 64101, 64102, 64101


def as_user(user, *arguments):
    # Python may lie in a folder that only root can read. This right lets nobody write anything.
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return ["setpriv", f"--reuid={user}", f"--regid={user}", f"--groups={GROUP}", *reading, *COMMAND, *arguments]


class Pi:
    def __init__(self, lab, stick, umask):
        self.lab, self.stick, self.umask = lab, stick, umask
        del lab.settings["state"]
        self.config = lab.write_config()

    def member(self, *arguments, expect=(0,)):
        command = as_user(MEMBER, *arguments, "--config", self.config)
        done = subprocess.run(command, capture_output=True, text=True, umask=self.umask, cwd=self.stick)
        assert done.returncode in expect and "Traceback" not in done.stderr, done.stderr

    def service(self):
        return background(as_user(SERVICE, "run", "--config", self.config), self.stick / "log", umask=0o007)

    def measures(self, sample):
        """Whether the service starts, and stores a sample."""
        with self.service() as daemon:
            wait_for(lambda: daemon.poll() is not None or self.lab.status(), 60)
            return daemon.poll() is None and self.lab.ask("measure", sample=sample)["status"] == "ok"


@pytest.fixture
def pi(request):
    """As the installer leaves it. The parameter is the member's umask, which the installed command sets to 007."""
    with tempfile.TemporaryDirectory() as name:
        data, stick = Path(name) / "soilfuse", Path(name) / "stick"
        for folder, owner, mode in ((Path(name), 0, 0o755), (data, SERVICE, 0o2770), (stick, MEMBER, 0o700)):
            folder.mkdir(exist_ok=True)
            os.chown(folder, owner, GROUP)
            folder.chmod(mode)
        with Lab(data, xrf=None, visnir="asd") as lab:
            pi = Pi(lab, stick, getattr(request, "param", 0o007))
            assert pi.measures("a"), (stick / "log").read_text()
            yield pi


def test_the_service_stores_after_a_members_commands_with_it_stopped(pi):
    for arguments in (["backup", "--out", "b.zip"], ["export", "--out", "r.csv"], ["doctor"]):
        pi.member(*arguments, expect=(0, 1) if arguments == ["doctor"] else (0,))
        assert pi.measures(arguments[0])
    pi.member("prune", "--job", "default", "--yes")


@pytest.mark.parametrize("pi", [0o007, 0o077], indirect=True)
def test_the_service_stores_after_the_documented_restore(pi):
    pi.member("backup", "--out", "b.zip")
    shutil.rmtree(pi.lab.state)
    pi.config.unlink()
    pi.member("restore", "b.zip")
    assert {path.stat().st_mode & 0o060 for path in [pi.config, pi.lab.state, *pi.lab.state.iterdir()]} == {0o060}
    assert pi.measures("b")


def test_a_member_who_may_only_read_the_store_leaves_nothing_in_the_services_way(pi):
    (pi.lab.state / "store.sqlite").chmod(0o640)
    pi.member("backup", "--out", "b.zip")
    pi.member("export", "--out", "r.csv")
    assert len((pi.stick / "r.csv").read_text().splitlines()) == 2
    assert pi.measures("b")


def test_a_station_that_cannot_write_its_store_never_says_ready(pi):
    os.chown(pi.lab.state / "store.sqlite", MEMBER, GROUP)
    (pi.lab.state / "store.sqlite").chmod(0o640)
    with pi.service() as daemon:
        assert daemon.wait(20) == 2
    assert "cannot be written" in (pi.stick / "log").read_text()
