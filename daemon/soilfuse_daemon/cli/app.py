"""Every command, under one program."""

import typer

from soilfuse_daemon.cli import calibration, data, demo, operating, station

app = typer.Typer(
    help="Soil attributes from a handheld XRF and a vis-NIR spectrophotometer, fused and published over MQTT.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (demo, station, operating, calibration, data):
    app.add_typer(module.app)
