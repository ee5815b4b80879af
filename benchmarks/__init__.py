"""Benchmarks. Run each from the project's root, as `python -m benchmarks.NAME`. They share the tests' support."""

import os
import sys
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))


def seconds(work, repeats=1):
    """The least of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def row(*cells):
    print(
        "| "
        + " | ".join(
            f"{cell:.3g}"
            if isinstance(cell, float) and abs(cell) < 1000
            else f"{cell:.0f}"
            if isinstance(cell, float)
            else str(cell)
            for cell in cells
        )
        + " |",
        flush=True,
    )


def measured_command(*arguments):
    """Seconds and peak MB of one soilfuse command, in its own process."""
    import subprocess

    # The child reports its own peak, since a forked one's rusage starts from its parent's.
    script = "import atexit, re; atexit.register(lambda: print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1]))\nfrom soilfuse_daemon.cli import main; main()"
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start, int(done.stdout.split()[-1]) / 1024
