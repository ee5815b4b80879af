"""Benchmarks. Run each from the project's root, as `python -m benchmarks.NAME`. They share the tests' support."""

import os
import subprocess
import sys
import time
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

# A forked child's rusage starts from its parent's, so the child reports its own.
_REPORTING_ITS_PEAK = r"""
import atexit, re
atexit.register(lambda: print(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1]))
from soilfuse_daemon.cli import main
main()
"""


def seconds(work, repeats=1):
    """The least of several runs."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def row(*cells):
    def text(cell):
        return format(cell, ".3g" if abs(cell) < 1000 else ".0f") if isinstance(cell, float) else str(cell)

    print(f"| {' | '.join(map(text, cells))} |", flush=True)


def measured_command(*arguments):
    """Seconds and peak MB of one soilfuse command, in its own process."""
    start = time.perf_counter()
    command = [sys.executable, "-c", _REPORTING_ITS_PEAK, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start, int(done.stdout.split()[-1]) / 1024
