"""The exact sample size of least squares with Gaussian regressors and noise."""

import math

import numpy as np
from numpy.typing import ArrayLike

from binid._core.types import Floats
from binid.guarantees._operands import Counts, as_counts, as_operand, as_whole, elementwise


def gaussian_sample_size(
    epsilon: ArrayLike, beta: ArrayLike, noise_variance: ArrayLike, dim: ArrayLike
) -> Counts:
    """The fewest rows with which least squares is within `epsilon` of the best risk.

    Exact for independent zero-mean Gaussian rows of any nonsingular covariance and independent
    Gaussian noise: the excess risk is then σ² dim/(n − dim + 1) times an F(dim, n − dim + 1)
    variable. The arguments broadcast.

    Parameters
    ----------
    epsilon
        The excess mean squared error allowed.
    beta
        The probability allowed for a larger excess, in (0, 1).
    noise_variance
        σ², which is also the best risk.
    dim
        The number of weights.

    Returns
    -------
    int or ndarray
        Counts, in the types that `sample_complexity` uses.
    """
    from binid.guarantees._hotelling import sample_size

    operands: dict[str, Floats] = {
        "epsilon": as_operand("epsilon", epsilon, 0),
        "beta": as_operand("beta", beta, 0, 1),
        "noise_variance": as_operand("noise_variance", noise_variance, 0, math.inf, "[)") + 0.0,
        "dim": as_whole("dim", dim, 1e12),
    }
    with np.errstate(all="ignore"):
        return as_counts(elementwise(sample_size, operands, block=256))
