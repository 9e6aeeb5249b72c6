"""The exact sample size of least squares with Gaussian regressors and noise."""

import numpy as np
from numpy.typing import ArrayLike

from binid.guarantees._operands import Counts, as_counts, as_plan, elementwise


def gaussian_sample_size(
    epsilon: ArrayLike, beta: ArrayLike, noise_variance: ArrayLike, dim: ArrayLike
) -> Counts:
    """The fewest rows with which least squares is within `epsilon` of the best risk.

    Exact for independent zero-mean Gaussian rows of any nonsingular covariance and independent
    Gaussian noise: the excess risk is then σ² dim/(n − dim + 1) times an F(dim, n − dim + 1)
    variable. The rows of a `Lagged` are not independent, and may need far more. The arguments
    broadcast.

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
    from binid.guarantees._least_squares import gaussian_size

    operands = as_plan(epsilon, beta, noise_variance, dim)
    with np.errstate(all="ignore"):
        return as_counts(elementwise(gaussian_size, operands, block=256))
