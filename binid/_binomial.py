"""The exact (Clopper–Pearson) interval for a probability, from a count of successes."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from binid._typing import FloatArray


def _as_shape(count: FloatArray) -> FloatArray:
    """SciPy's inverses are far off for a shape of exactly 1,000 beside a much larger one."""
    return np.where(count == 1000, 1000 + 2.0**-43, count)


def binomial_interval(
    ones: ArrayLike, trials: ArrayLike, confidence: ArrayLike
) -> tuple[FloatArray, FloatArray]:
    """(low, high), each wrong with chance at most (1 − `confidence`) / 2. Arguments broadcast."""
    risk = np.subtract(1, confidence) / 2
    ones = np.asarray(ones, dtype=np.float64)
    zeros = np.subtract(trials, ones)
    low = scipy.special.betaincinv(_as_shape(ones), _as_shape(zeros + 1), risk)
    high = scipy.special.betainccinv(_as_shape(ones + 1), _as_shape(zeros), risk)
    return np.where(ones == 0, 0.0, low), np.where(zeros == 0, 1.0, high)
