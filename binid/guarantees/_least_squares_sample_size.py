"""A sample size for least squares that is proven from two moments."""

import math

import numpy as np
from numpy.typing import ArrayLike

from binid.guarantees._operands import Counts, as_counts, as_operand, as_plan, elementwise


def least_squares_sample_size(
    epsilon: ArrayLike,
    beta: ArrayLike,
    noise_variance: ArrayLike,
    dim: ArrayLike,
    *,
    kurtosis: ArrayLike = 3,
) -> Counts:
    """Rows with which least squares is provably within `epsilon` of the best risk.

    The rows must be independent and identically distributed, which those of a `Lagged` are not.
    Given its row, the noise must have mean zero; it may be skewed and have any tails. The
    arguments broadcast.

    Parameters
    ----------
    epsilon
        The excess mean squared error allowed.
    beta
        The probability allowed for a larger excess, in (0, 1).
    noise_variance
        A bound on the noise's variance that holds whatever the row is.
    dim
        The number of weights, counting any intercept.
    kurtosis
        A bound on E(v·x)⁴ / (E(v·x)²)² over all directions v, at least 1. It is not the excess
        kurtosis: 3 serves for Gaussian rows, and for independent uniform or ±1 entries.

    Returns
    -------
    int or ndarray
        Counts, in the types that `sample_complexity` uses.

    Examples
    --------
    >>> least_squares_sample_size(0.01, 0.05, 0.1**2, 8)
    658
    """
    from binid.guarantees._least_squares import proven_size

    operands = as_plan(epsilon, beta, noise_variance, dim)
    operands["kurtosis"] = as_operand("kurtosis", kurtosis, 1, math.inf, "[)")
    with np.errstate(all="ignore"):
        return as_counts(elementwise(proven_size, operands))
