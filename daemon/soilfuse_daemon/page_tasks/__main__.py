"""Does one task for the page. Its order comes as JSON on the standard input, and its response goes to the output."""

import logging
import os
import sys
from importlib import import_module
from logging.handlers import BufferingHandler
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import msgspec

from soilfuse_daemon.commands.dispatch import Reply
from soilfuse_daemon.core.messages import Response
from soilfuse_daemon.interfaces.web import tasks
from soilfuse_daemon.page_tasks.desk import Desk
from soilfuse_daemon.store import Store
from soilfuse_drivers.errors import InputError

# By name, so that a task loads only the libraries that it needs.
_DONE_BY: dict[type[tasks.Task], str] = {
    tasks.SaveJob: "records.save_job",
    tasks.ListFile: "records.list_file",
    tasks.ReadLab: "lab.read",
    tasks.TakeLab: "lab.take",
    tasks.WithdrawLab: "lab.withdraw",
    tasks.ChooseWaypoints: "maps.choose_waypoints",
    tasks.ShowMaps: "maps.show",
    tasks.MapFile: "maps.write",
    tasks.KeepRule: "plans.keep",
    tasks.ShowPlan: "plans.show",
    tasks.PlanFile: "plans.write",
    tasks.Report: "plans.report",
    tasks.Repredict: "upkeep.repredict",
    tasks.Backup: "upkeep.back_up",
}


def respond(order: tasks.Order) -> Response:
    """What the work logs as a warning is for the user too."""
    module, _, function = _DONE_BY[type(order.task)].partition(".")
    warnings = BufferingHandler(capacity=1000)
    logging.getLogger("soilfuse_daemon").addHandler(warnings)
    try:
        with Store(Path(order.state)) as store:
            reply: Reply = getattr(import_module(f"{__package__}.{module}"), function)(order.task, Desk(store, order))
    except InputError as error:
        return Response(status="refused", message=str(error))
    except OSError as error:
        return Response(status="failed", message=f"The disk or the store failed: {error}.")
    lines = [reply.message, *(record.getMessage() for record in warnings.buffer)]
    return Response(status="ok", message="\n".join(lines), data=reply.data)


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(10)  # a survey that is running comes first
    given = msgspec.json.decode(sys.stdin.buffer.read(), type=tasks.Order)
    sys.stdout.buffer.write(msgspec.json.encode(respond(given)))
