"""The state of the station's references, checks and disk, beyond what its state and info say."""

from typing import Any

from soilfuse_daemon.acquisition.stationary.checks import CHECK_NAMES
from soilfuse_daemon.core.messages import CheckKind
from soilfuse_daemon.interfaces.port import StationPort


def station_sheet(station: StationPort) -> dict[str, Any]:
    config, whites = station.status.config, station.status.instruments.whites
    return {
        "white": whites and {"age_s": whites.age_s(), "every_minutes": config.white.every_minutes},
        "checks": {kind: _last_check(station, kind) for kind in CHECK_NAMES if station.status.checks.can_measure(kind)},
        "has_broker": config.mqtt is not None,
        "free_bytes": station.store.free_bytes(),
        "store_bytes": station.store.size_bytes(),
    }


def _last_check(station: StationPort, kind: CheckKind) -> dict[str, Any] | None:
    verdict = station.store.verdicts.last(kind)
    if verdict is None or verdict.measurement is None:
        return None
    return {"passed": bool(verdict.passed), "time": station.store.measurements.get(verdict.measurement).time}
