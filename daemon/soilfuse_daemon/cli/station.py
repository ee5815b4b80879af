"""Setting a station up and running it: init, doctor, run, link, backup and restore."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from soilfuse_daemon.cli import options as o
from soilfuse_drivers.errors import InputError
from soilfuse_drivers.io.output import replacing

app = Typer()


@app.command()
def init(config: o.ConfigFile = o.DEFAULT_CONFIG) -> None:
    """Write a commented station.toml, with a station name of its own."""
    import re
    import secrets
    import socket
    from importlib.resources import files
    from string import Template

    if config.exists():
        raise InputError(f"{config} exists already. Edit it, or name another with --config.")
    host = re.sub(r"[^a-z0-9]+", "-", socket.gethostname().lower().partition(".")[0])[:20].strip("-")
    name = f"{host or 'station'}-{secrets.token_hex(3)}"
    template = Template(files("soilfuse_daemon").joinpath("station_template.toml").read_text(encoding="utf-8"))
    with replacing(config) as temporary:
        temporary.touch(0o660)  # it may come to hold a password
        temporary.write_text(template.substitute(station=name), encoding="utf-8")
    print(f"Wrote {config} for station {name}. Uncomment your instruments in it, then run `soilfuse doctor`.")


@app.command()
def doctor(config: o.ConfigFile = o.DEFAULT_CONFIG) -> None:
    """Try the instruments, the broker, the model, the clock and the disk. It never fires the tube."""
    from soilfuse_daemon.core.config import load_config
    from soilfuse_daemon.maintenance.doctor import examine
    from soilfuse_drivers.clock import Clock

    passed = True
    for finding in examine(load_config(config), Clock()):
        print(f"{'ok  ' if finding.passed else 'FAIL'}  {finding.part:9} {finding.text}", flush=True)
        passed &= finding.passed
    raise Exit(0 if passed else 1)


@app.command()
def run(
    config: o.ConfigFile = o.DEFAULT_CONFIG,
    trace: Annotated[Path | None, Option(help="Record the bytes to and from the instruments in this file.")] = None,
) -> None:
    """Run the station until it is stopped."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # one sample's arithmetic is too small to share out
    import logging

    from soilfuse_daemon import service
    from soilfuse_daemon.app import running
    from soilfuse_daemon.core.config import load_config
    from soilfuse_drivers.clock import Clock
    from soilfuse_drivers.io.output import check_writable
    from soilfuse_drivers.transport.trace import record_to

    settings = load_config(config)
    if trace:
        check_writable(trace)
    record_to(trace)
    service.log_to_stderr()
    stop, log = service.stop_on_signals(), logging.getLogger(__name__)
    with running(settings, Clock()) as station:
        log.info("Station %s is running on %s.", settings.station, settings.state)
        if link := station.page_link:
            # The token is shown to a person, and never written to a log.
            is_secret = "?token=" in link and not sys.stderr.isatty()
            log.info("The operator's page: %s", "see `soilfuse link`" if is_secret else link)
        for notice in station.status.state().waiting_for:
            if notice.code not in ("xrf", "visnir"):  # those are logged as they change
                log.warning("%s", notice.text)
        service.supervise(station, stop)
    if station.instruments.xrays and station.instruments.xrays.state != "off":
        from soilfuse_daemon.instruments.xrays import MAY_BE_ON

        log.error("%s", MAY_BE_ON)
        raise Exit(1)


@app.command()
def link(
    config: o.ConfigFile = o.DEFAULT_CONFIG,
    host: Annotated[str | None, Option(help="The address at which the phone reaches the station.")] = None,
    out: Annotated[Path | None, Option(help="Also write the QR code to this .png, .svg or .pdf, to print.")] = None,
) -> None:
    """Print the link to the operator's page, and its QR code."""
    import segno

    from soilfuse_daemon.core.config import load_config
    from soilfuse_daemon.interfaces.web import access

    settings = load_config(config)
    if not settings.web.enabled:
        raise InputError(f"The page is turned off under [web] in {config}.")
    if out and out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{out} must end in .png, .svg or .pdf.")
    address = access.link(
        host or settings.web.host, settings.web.port, access.token_for(settings.web, Path(settings.state))
    )
    code = segno.make_qr(address)
    code.terminal(compact=True)
    print(address)
    if out:
        with replacing(out) as temporary:
            code.save(str(temporary), scale=10)


@app.command()
def backup(
    out: Annotated[Path, Option(help="The zip file to write.")], config: o.ConfigFile = o.DEFAULT_CONFIG
) -> None:
    """Copy the store, the models and the configuration to one file. The station may be running."""
    from soilfuse_daemon.maintenance.backup import back_up

    print(back_up(config, out))


@app.command()
def restore(
    archive: Annotated[Path, Argument(help="A file from `backup`.")], config: o.ConfigFile = o.DEFAULT_CONFIG
) -> None:
    """Put a backup in place, as on a new card. Nothing is overwritten."""
    from soilfuse_daemon.maintenance.backup import restore as restore_backup

    print(restore_backup(archive, config))


@app.command()
def schemas(out: Annotated[Path, Option(help="The folder to write them to.")]) -> None:
    """Write a JSON Schema for each MQTT message."""
    import json

    from soilfuse_daemon.interfaces.mqtt.schemas import json_schemas

    out.mkdir(parents=True, exist_ok=True)
    for name, schema in json_schemas().items():
        (out / f"{name}.json").write_text(json.dumps(schema, indent=1) + "\n", encoding="utf-8")
    print(f"Wrote the schemas to {out}.")
