"""The command line. Each command imports what it needs when it runs.

Exit codes: 0 done, 1 the work failed, 2 wrong input or usage.
"""

import os
import sqlite3
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import typer

from soilfuse_daemon.cli import calibration, data, demo, operating, station
from soilfuse_drivers.errors import InputError, InstrumentError, ScanRefusedError

app = typer.Typer(
    help="Soil attributes from a handheld XRF and a vis-NIR spectrophotometer, fused and published over MQTT.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (demo, station, operating, calibration, data):
    app.add_typer(module.app)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")  # a Windows pipe has no ² or –
    try:
        app(prog_name="soilfuse")
    except (InputError, InstrumentError, ScanRefusedError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except (OSError, sqlite3.Error) as error:
        print(f"The disk or the store failed: {error}.", file=sys.stderr)
        sys.exit(1)
