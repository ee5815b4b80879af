"""One of Tavares's samples through nine attributes, beside the peers."""

import time

import numpy as np

from benchmarks import row
from benchmarks.peers import Peers
from soilfuse_calibration import Model, calibrate
from support.data import tavares


def medians_us(works, rows, rounds=5):
    """The contenders take turns, so that a busy moment slows them alike."""
    times = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            for sample in rows[:, None]:
                start = time.perf_counter()
                work(sample)
                times[name].append(time.perf_counter() - start)
    return {name: 1e6 * float(np.median(each)) for name, each in times.items()}


def main():
    data = tavares()
    rows, peers = data.samples.spectra, Peers(data)
    assert np.allclose(peers.session_a_model(rows[:1]), peers.pipeline_a_model(rows[:1]), rtol=1e-3)
    pls, default = (Model(calibrate(data, method=method).model_bytes(), "model") for method in ("ls3", None))
    seconds = np.array([[30.0]])
    works = {
        "chemotools + scikit-learn, a pipeline a model": peers.pipeline_a_model,
        "the same, preprocessing shared": peers.shared_preprocessing,
        "scipy + a skl2onnx session a model": peers.session_a_model,
        "PLS graph (--method ls3)": lambda sample: pls.run(sample, seconds),
        "the same, through Model.predict": pls.predict,
        "default graph": lambda sample: default.run(sample, seconds),
        "default, through Model.predict": default.predict,
    }
    times = medians_us(works, rows)
    row("one sample", "median µs", "÷ PLS graph")
    for name, microseconds in times.items():
        row(name, microseconds, microseconds / times["PLS graph (--method ls3)"])


if __name__ == "__main__":
    main()
