"""Whether the bits show an offset that a fit without an intercept has left out."""

import numpy as np

from binid._core.types import FloatArray
from binid.linear._products import plain_gram
from binid.linear._regressors import Regressors
from binid.systems.recorded._ascent import newton_step
from binid.systems.recorded._model import BitModel
from binid.systems.recorded._sums import add_bit_sums

# A constant must promise so many nats, and this share of all that the fit leaves unexplained.
# Noise that is merely skewed stays below the share.
_LEAST_GAIN, _LEAST_SHARE = 15, 0.1


def lacks_intercept(model: BitModel, point: FloatArray) -> bool:
    """A score test on a sample of the rows, with the sizes of weights and noise free too."""
    weights, stretches = model.whitening.matrix @ point[:-1], model.samples[0]
    fitted = np.concatenate([model.X.times(weights, *ends) for ends in stretches])
    dither = np.concatenate([model.dither[start:stop] for start, stop in stretches])
    signs = np.concatenate([model.signs[start:stop] for start, stop in stretches])
    # The constant takes the place of the thresholds, which is last.
    X, ones = Regressors(np.column_stack([fitted, dither])), np.ones(len(signs))
    here, score, roots = np.array([1, point[-1], 0]), np.zeros(3), np.empty((len(signs), 3))
    likelihood, kept = add_bit_sums(X, 0, ones, signs, model.logistic, here, score, roots)
    information = plain_gram(roots[:kept])
    gain = (newton_step(information, score, 3) - newton_step(information, score, 2)) @ score / 2
    return bool(gain > max(_LEAST_GAIN, -_LEAST_SHARE * likelihood))
