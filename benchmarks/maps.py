"""Whether fused stops improve a vis-NIR map of Tavares's 44 positioned samples.

Four samples are left out in turn. The track is the others' vis-NIR predictions, and every fifth of them is
also a fused stop. All predictions come from models that never saw that sample.
"""

import numpy as np

from benchmarks import row
from soilfuse_calibration import SoilModel
from soilfuse_calibration.estimators.fused_regressor import answer
from soilfuse_daemon.fields.kriging import Points, interpolate
from soilfuse_drivers.geography import LocalPlane
from support.data import TAVARES, geometric_mean, rmse, tavares


def main():
    data = tavares()
    ids, lat, lon = np.loadtxt(TAVARES / "positions.csv", delimiter=",", skiprows=1).T
    metres = np.column_stack(LocalPlane(lat[0], lon[0]).metres(lat, lon))
    placed = np.array([data.ids.index(f"{each:.0f}") for each in ids])
    X, Y = data.samples.spectra, data.samples.targets
    folds, maps = np.random.default_rng(0).permutation(len(placed)) % 11, np.empty((2, len(placed), Y.shape[1]))
    for out in folds == np.arange(11)[:, None]:
        # The samples at which the map is scored reach neither the models nor the map.
        kept = np.setdiff1d(np.arange(len(X)), placed[out])
        held_out = SoilModel(data.library.layout, repeats=1).fit(X[kept], Y[kept]).held_out_
        order = np.argsort(held_out.rows)[np.searchsorted(kept, placed[~out])]
        for column in range(Y.shape[1]):
            track, fused = (_points(metres[~out], held_out, head, order, column) for head in ("visnir", "fused"))
            for number, stops in enumerate((np.arange(0), np.arange(0, len(fused), 5))):
                maps[number, out, column] = interpolate(track, fused[stops], metres[out])[0]
    alone, corrected = (rmse(each, Y[placed]) for each in maps)
    row("RMSE of the map", *data.attributes)
    row("the field's standard deviation", *Y[placed].std(axis=0))
    row("vis-NIR track", *alone)
    row("with eight fused stops", *corrected)
    print(f"With stops ÷ without: {geometric_mean(corrected / alone):.3f}")


def _points(metres, held_out, head, order, column):
    predicted = held_out.predictions[answer(head)]
    return Points(metres, predicted[order, column], np.full(len(order), rmse(predicted, held_out.targets)[column]))


if __name__ == "__main__":
    main()
