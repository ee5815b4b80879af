"""What a careful user of other tools would build: 27 PLS models (three for each of nine attributes) and LS weights.

The peers get the easier job. They give no intervals and no domain check, and they remove no baseline.
"""

import numpy as np
import onnxruntime
from chemotools.derivative import SavitzkyGolay
from chemotools.scale import BandScaler
from chemotools.scatter import StandardNormalVariate
from chemotools.smooth import SavitzkyGolayFilter
from scipy.signal import savgol_filter
from skl2onnx import to_onnx
from sklearn.cross_decomposition import PLSRegression
from sklearn.pipeline import make_pipeline

_COMPONENTS = 8


class Peers:
    """Each method takes rows, and gives a row of attributes for each."""

    def __init__(self, data):
        layout, X = data.library.layout, data.samples.spectra
        self.columns = [layout.columns(sensor) for sensor in ("visnir", "xrf")]
        self.compton = slice(*np.searchsorted(layout.energies_kev[0], [18.4, 19.6]))
        self.chains = [
            make_pipeline(SavitzkyGolay(11, 2, 1, mode="nearest"), StandardNormalVariate()),
            make_pipeline(BandScaler(self.compton.start, self.compton.stop), SavitzkyGolayFilter(5, 2, mode="nearest")),
        ]
        for chain, columns in zip(self.chains, self.columns):
            chain.fit(X[:, columns])
        blocks = self._blocks(X)
        self.models = [
            [PLSRegression(_COMPONENTS, scale=False).fit(block, y) for block in blocks] for y in data.samples.targets.T
        ]
        self.weights = np.full((len(self.models), 3), 1 / 3)  # their values cost no time
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        self.sessions = [
            [
                onnxruntime.InferenceSession(to_onnx(model, block[:1]).SerializeToString(), options)
                for model, block in zip(models, blocks)
            ]
            for models in self.models
        ]

    def pipeline_a_model(self, row):
        def own(number):
            return self._blocks(row)[2] if number == 2 else self.chains[number].transform(row[:, self.columns[number]])

        return self._fuse([[model.predict(own(i)) for i, model in enumerate(models)] for models in self.models])

    def shared_preprocessing(self, row):
        blocks = self._blocks(row)
        return self._fuse([[model.predict(block) for model, block in zip(models, blocks)] for models in self.models])

    def session_a_model(self, row):
        """For one row."""
        visnir, xrf = savgol_filter(row[:, self.columns[0]], 11, 2, 1, mode="nearest"), row[:, self.columns[1]]
        visnir = (visnir - visnir.mean()) / visnir.std()
        xrf = savgol_filter(xrf / xrf[:, self.compton].mean(), 5, 2, mode="nearest")
        blocks = [visnir, xrf, np.hstack([visnir, xrf])]
        return self._fuse([[s.run(None, {"X": block})[0] for s, block in zip(own, blocks)] for own in self.sessions])

    def _blocks(self, rows):
        blocks = [chain.transform(rows[:, columns]) for chain, columns in zip(self.chains, self.columns)]
        return [*blocks, np.hstack(blocks)]

    def _fuse(self, predictions):
        return (np.reshape(predictions, (*self.weights.shape, -1)) * self.weights[:, :, None]).sum(axis=1).T
