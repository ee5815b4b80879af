"""The message by which Home Assistant discovers a station as a device."""

import hashlib
import json
import re

import msgspec

from soilfuse_daemon.core.messages import Info

_NOT_IN_AN_ID = re.compile(r"[^a-z0-9]")


def discovery_topic(station: str) -> str:
    return f"homeassistant/device/soilfuse_{_identifier(station)}/config"


def discovery(info: Info, root: str) -> bytes:
    """A template that gives None makes its entity unknown, so a withheld value never leaves the last one standing."""
    units = {name: each.unit for model in info.models.values() for name, each in model.attributes.items()}
    entities: dict[str, dict[str, object]] = {
        f"value_{_identifier(name)}": _entity(name, root + "latest", _value_in(name, unit))
        | {"state_class": "measurement", "suggested_display_precision": 2}
        | ({"unit_of_measurement": unit} if unit else {})
        for name, unit in units.items()
    }
    entities |= {
        "sample": _entity("Sample", root + "latest", ".sample"),
        "quality": _entity("Quality", root + "latest", ".quality"),
        "activity": _entity("Activity", root + "state", ".state"),
        "xrays": _entity("X-rays", root + "state", ".xrays"),
        "backlog": _entity("Backlog", root + "state", ".backlog") | {"state_class": "measurement"},
    }
    device = f"soilfuse_{_identifier(info.station)}"
    is_online = "{{ 'offline' if value_json.state == 'offline' else 'online' }}"
    return msgspec.json.encode(
        {
            "device": {"identifiers": [device], "name": info.station, "model": "soilfuse", "sw_version": info.version},
            "origin": {"name": "soilfuse", "sw_version": info.version},
            "availability": [{"topic": root + "state", "value_template": is_online}],
            "components": {key: entity | {"unique_id": f"{device}_{key}"} for key, entity in entities.items()},
            "qos": 1,
        }
    )


def _entity(name: str, topic: str, path: str) -> dict[str, object]:
    return {"platform": "sensor", "name": name, "state_topic": topic, "value_template": f"{{{{ value_json{path} }}}}"}


def _value_in(name: str, unit: str) -> str:
    """The last result may be from another model, with another unit."""
    key = _literal(name)
    return f"['values'].get({key}) if value_json['units'].get({key}, '') == {_literal(unit)} else None"


def _literal(text: str) -> str:
    """JSON's string is also Jinja's."""
    return json.dumps(text, ensure_ascii=False)


def _identifier(name: str) -> str:
    """In the few characters that Home Assistant allows, and different for different names."""
    plain = _NOT_IN_AN_ID.sub("_", name.lower())
    return plain if plain == name else f"{plain}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
