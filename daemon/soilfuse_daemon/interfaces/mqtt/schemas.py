"""JSON Schemas, from the same types that encode and check the messages."""

from typing import Any

import msgspec

from soilfuse_daemon.commands.arguments import COMMANDS
from soilfuse_daemon.core.messages import Info, Response, Result, State
from soilfuse_daemon.interfaces.mqtt.requests import Envelope

_DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def json_schemas() -> dict[str, dict[str, Any]]:
    """`result` also describes `latest`. `request` has a definition for each command."""
    messages = {"result": Result, "state": State, "info": Info, "response": Response}
    requests = {name: _request(command) for name, command in COMMANDS.items() if command.over_mqtt}
    request = {"anyOf": [{"$ref": f"#/$defs/{name}"} for name in requests], "$defs": requests}
    return {name: _DIALECT | msgspec.json.schema(kind) for name, kind in messages.items()} | {
        "request": _DIALECT | request
    }


def _request(command: Any) -> dict[str, Any]:
    own, envelope = (msgspec.json.schema(kind)["$defs"][kind.__name__] for kind in (command, Envelope))
    required = [*own["required"], *envelope["properties"]] if command.scans else own["required"]
    return {
        "type": "object",
        "properties": envelope["properties"] | own["properties"],
        "required": required,
        "additionalProperties": False,
    }
