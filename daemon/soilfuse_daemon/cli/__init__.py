"""The command line. Each command imports what it needs when it runs.

Exit codes: 0 done, 1 the work failed, 2 wrong input or usage.
"""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from soilfuse_drivers.errors import InputError, InstrumentError, ScanRefusedError


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")  # a Windows pipe has no ² or –
    try:
        from soilfuse_daemon.cli.app import app

        app(prog_name="soilfuse")
    except (InputError, InstrumentError, ScanRefusedError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        print(
            "This needs more memory than the computer has free. Split the input, or close other programs.",
            file=sys.stderr,
        )
        sys.exit(1)
    except OSError as error:
        print(f"The disk or the store failed: {error}.", file=sys.stderr)
        sys.exit(1)
