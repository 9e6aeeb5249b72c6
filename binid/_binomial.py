"""The exact (Clopper–Pearson) interval for a probability, from a count of successes."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from binid._typing import FloatArray


def binomial_lower_limit(ones: ArrayLike, trials: ArrayLike, risk: ArrayLike) -> FloatArray:
    """The probability under which `ones` or more in `trials` have chance `risk`; 0 without ones."""
    ones = np.asarray(ones, dtype=np.float64)
    limit = scipy.special.betaincinv(ones, np.subtract(trials, ones) + 1, np.asarray(risk))
    return np.where(ones == 0, 0.0, limit)


def binomial_interval(
    ones: ArrayLike, trials: ArrayLike, confidence: ArrayLike
) -> tuple[FloatArray, FloatArray]:
    """(low, high), each wrong with chance at most (1 − `confidence`) / 2. Arguments broadcast."""
    risk = np.subtract(1, confidence) / 2
    ones = np.asarray(ones, dtype=np.float64)
    zeros = np.subtract(trials, ones)
    high = np.where(zeros == 0, 1.0, scipy.special.betainccinv(ones + 1, zeros, risk))
    return binomial_lower_limit(ones, trials, risk), high
