"""34 of Tavares's soils through the emulators, drivers, store and Mosquitto, against `predict` on their files."""

import csv
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import measured_command, row
from support.broker import Mosquitto, Subscriber
from support.data import (
    TAVARES,
    TAVARES_SPECTRA,
    estimates,
    geometric_mean,
    rmse,
    tavares,
    tavares_tables,
    tavares_validation,
)


def main(folder):
    data, out, model = tavares(), tavares_validation(), folder / "model.onnx"
    tables, measured = tavares_tables(folder, set(np.array(data.ids)[out])), data.samples.targets[out]
    options = ["--beam", "35,7,270", "--validate", f"ids:{TAVARES / 'validation_ids.txt'}", "--out", model]
    measured_command("calibrate", "--lab", TAVARES / "lab.tsv", *TAVARES_SPECTRA, *options)
    measured_command("predict", model, *tables, "--out", folder / "p.csv")
    with (folder / "p.csv").open() as file:
        lines = [[line[a] or line[f"{a}_extrapolated"] for a in data.attributes] for line in csv.DictReader(file)]

    def trip(options, seed):
        with Mosquitto(folder / "broker") as broker, Subscriber(broker.port) as subscriber:
            played = ["--model", model, *tables, "--samples", 34, "--seed", seed, *options]
            took, _ = measured_command("demo", *played, "--broker", f"127.0.0.1:{broker.port}")
            results = subscriber.results(34)
        return (
            took,
            sum(result["quality"] == "rejected" for result in results),
            np.mean([result["live_time_s"] for result in results]),
            geometric_mean(rmse([*map(estimates, results)], measured) / rmse(lines, measured)),
        )

    row("demo options", "seconds", "rejected", "mean live time", "RMSE ÷ predict's at seed 0", "over seeds 0 to 9")
    for options in ([], ["--visnir-noise"], ["--fixed-time"], ["--fixed-time", "--visnir-noise"]):
        *others, ratios = np.transpose([trip(options, seed) for seed in range(10)])
        spread = f"{ratios.mean():.3f} ({ratios.min():.3f} to {ratios.max():.3f})"
        row(" ".join(options), *np.mean(others, axis=1), f"{ratios[0]:.3f}", spread)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
