"""Every command, under one program."""

from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand

from soilfuse_daemon.cli import calibration, data, demo, fields, models, operating, plans, records, station
from soilfuse_drivers.errors import InputError


class _Command(TyperCommand):
    """Refuses an option that is given twice and takes one value, of which typer would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise InputError(f"{option.opts[0]} is given {times} times, and takes one value. Give it once.")
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Soil attributes from a handheld XRF and a vis-NIR spectrophotometer, fused and published over MQTT.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (demo, station, operating, calibration, models, records, fields, plans, data):
    for command in module.app.registered_commands:
        command.cls = _Command
    app.add_typer(module.app)
