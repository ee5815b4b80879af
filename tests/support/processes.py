"""Running the command line, and waiting for things."""

import io
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout

COMMAND = [sys.executable, "-m", "soilfuse_daemon"]


def soilfuse(*arguments, expect=0, **options):
    options.setdefault("input", "")
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == expect, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def command(*arguments):
    """The same command line in this process, which is far quicker. Returns what it printed; a refusal is raised."""
    from soilfuse_daemon.cli.app import app

    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
        app(list(map(str, arguments)), standalone_mode=False)
    return printed.getvalue()


@contextmanager
def background(program, log, **options):
    """A process that is ended, by its id, when the block ends."""
    with log.open("a") as output:
        process = subprocess.Popen(
            list(map(str, program)), stdout=output, stderr=output, **{"stdin": subprocess.DEVNULL} | options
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
