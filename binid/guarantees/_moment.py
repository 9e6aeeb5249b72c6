"""From data, a loss and a constraint set to the moment ρ."""

import math

import numpy as np
import scipy
from numpy.typing import ArrayLike

from binid._core.checks import as_float, require
from binid.guarantees._dominating_function import dominating_function
from binid.linear._inputs import RegressorsLike
from binid.linear._losses import Loss
from binid.linear.solvers._constraints import Ball, Box


def moment(
    X: RegressorsLike,
    y: ArrayLike,
    *,
    constraint: Ball | Box,
    loss: Loss = "squared",
    confidence: float | None = None,
    workers: int = 1,
) -> float:
    """An estimate of ρ, the root mean square of `dominating_function`, eq. (13).

    No sample can prove a moment: a tail that it has not met may raise ρ without limit.

    Parameters
    ----------
    X, y, constraint, loss, workers
        As in `dominating_function`. For `method="truncated"` give the loss before truncation.
    confidence
        A margin, from 0.5 (none) to below 1: the mean of M² is raised by this quantile of
        Student's t, in standard errors. It is no confidence limit. With 0.95 the result reaches ρ
        in about 80% of Gaussian samples of 100 rows, and in under half with heavy tails.
    """
    if confidence is not None:
        confidence = as_float("confidence", confidence, 0.5, 1, "[)")
    largest = dominating_function(X, y, constraint=constraint, loss=loss, workers=workers)
    # In units of the largest M, so that no power of it leaves a double's range.
    n, unit = len(largest), float(largest.max())
    squares = np.square(np.divide(largest, unit or 1, out=largest), out=largest)
    mean_square = squares.sum() / n
    if confidence is not None:
        require("the number of rows", n, n > 1, "at least 2 for a margin")
        variance = max(squares @ squares / n - mean_square**2, 0) / (n - 1)
        mean_square += scipy.special.stdtrit(n - 1, confidence) * math.sqrt(variance)
    return unit * math.sqrt(mean_square)
