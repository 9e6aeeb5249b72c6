"""The exact sample size of least squares with Gaussian regressors and noise."""

import numpy as np
from numpy.typing import ArrayLike

from binid._core.workers import as_threads
from binid.guarantees._operands import Counts, as_counts, as_plan, elementwise

# Problems in a task: each is a search, so these take a few milliseconds.
_BLOCK = 512


def gaussian_sample_size(
    epsilon: ArrayLike,
    beta: ArrayLike,
    noise_variance: ArrayLike,
    dim: ArrayLike,
    *,
    workers: int = 1,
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
    workers
        The number of threads that share out the problems.

    Returns
    -------
    int or ndarray
        Counts, in the types that `sample_complexity` uses.
    """
    from binid.guarantees._least_squares import gaussian_size

    operands = as_plan(epsilon, beta, noise_variance, dim)
    with np.errstate(all="ignore"):
        return as_counts(elementwise(gaussian_size, operands, _BLOCK, as_threads(workers)))
