"""Running the command line, and waiting for things."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

COMMAND = [sys.executable, "-m", "soilfuse_daemon"]


def soilfuse(*arguments, expect=0, **options):
    options.setdefault("input", "")
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


@contextmanager
def background(command, log, **options):
    """A process that is ended, by its id, when the block ends."""
    with log.open("a") as output:
        process = subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, **{"stdin": subprocess.DEVNULL} | options
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            os.kill(process.pid, signal.SIGCONT)
            process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        if process.stdin:
            process.stdin.close()


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        time.sleep(0.01)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
