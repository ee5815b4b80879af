"""`soilfuse run`. It parses its own options, because typer would stay in the daemon's memory all season."""

import os
import sys
from argparse import ArgumentParser
from pathlib import Path

from soilfuse_daemon.cli import CONFIG_VARIABLE, DEFAULT_CONFIG

SUMMARY = "Run the station until it is stopped."


def main(arguments: list[str]) -> int:
    parser = ArgumentParser("soilfuse run", description=SUMMARY, allow_abbrev=False)
    parser.add_argument(
        "--config",
        type=Path,
        default=os.environ.get(CONFIG_VARIABLE) or DEFAULT_CONFIG,
        help="The station's configuration.",
    )
    parser.add_argument("--trace", type=Path, help="Record the bytes to and from the instruments in this file.")
    return _run(**vars(parser.parse_args(arguments)))


def _run(config: Path, trace: Path | None) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # one sample's arithmetic is too small to share out
    import logging

    from soilfuse_daemon import service
    from soilfuse_daemon.config import load_config
    from soilfuse_drivers.clock import Clock
    from soilfuse_drivers.output import check_writable
    from soilfuse_drivers.trace import record_to

    settings = load_config(config)
    if trace:
        check_writable(trace)
    record_to(trace)
    service.log_to_stderr()
    stop, log = service.stop_on_signals(), logging.getLogger(__name__)
    with service.running(settings, Clock()) as station:
        log.info("Station %s is running on %s.", settings.station, settings.state)
        if link := station.page_link:
            # The token is shown to a person, and never written to a log.
            is_secret = "?token=" in link and not sys.stderr.isatty()
            log.info("The operator's page: %s", "see `soilfuse link`" if is_secret else link)
        for notice in station.state().waiting_for:
            if notice.code not in ("xrf", "visnir"):  # those are logged as they change
                log.warning("%s", notice.text)
        service.supervise(station, stop)
    if station.rig.xrays and station.rig.xrays.state != "off":
        from soilfuse_daemon.acquisition.xrays import MAY_BE_ON

        log.error("%s", MAY_BE_ON)
        return 1
    return 0
