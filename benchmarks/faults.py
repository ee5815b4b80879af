"""The tests' fault campaign, with 200 kills. As root it also fills a small disk."""

import tempfile
from pathlib import Path

from support.broker import Mosquitto
from support.campaign import run_campaign
from support.synthetic import synthetic_model_bytes

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, Mosquitto(Path(name) / "broker") as broker:
        outcome = run_campaign(Path(name), synthetic_model_bytes(), broker, kills=200, seed=1)
    print(*(f"{key}: {value}" for key, value in outcome.items()), sep="\n")
    raise SystemExit(bool(outcome["problems"]))
