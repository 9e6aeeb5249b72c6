"""From data, a loss and a constraint set to the moment ρ, and from ρ to the truncated loss."""

import math

import numpy as np
import scipy
from numpy.typing import ArrayLike

from binid._core.checks import as_float, as_signal, require
from binid._core.types import FloatArray
from binid.guarantees._operands import as_target
from binid.linear._inputs import (
    RegressorsLike,
    as_regressors,
    require_aligned,
    require_finite_data,
    row_ranges,
)
from binid.linear._losses import Loss, PlainLoss, Truncated, as_loss, loss_values
from binid.linear.solvers._constraints import Ball, Box, as_region


def dominating_function(
    X: RegressorsLike, y: ArrayLike, *, constraint: Ball | Box, loss: Loss = "squared"
) -> FloatArray:
    """M: the largest loss that any weights in `constraint` give each complete row, eq. (12).

    Parameters
    ----------
    X, y
        As in `empirical_risk`. For an intercept add a column of ones, so that it is bounded too.
    constraint
        The weights that the fit may choose from: a `Ball`, or a `Box` with finite ends.
    loss
        As in `empirical_risk`. Your own function must not fall as the residual leaves zero.
    """
    require_aligned(X, y=y)
    rows, loss = as_regressors(X), as_loss(loss)
    y = as_signal("y", y, rows.samples)
    if isinstance(constraint, Box):
        for end in (constraint.low, constraint.high):
            require("constraint", end, np.isfinite(end), "a Box with finite ends")
    elif not isinstance(constraint, Ball):
        raise TypeError(
            "constraint must be a Ball or a Box, since the loss has no bound over all weights;"
            f" got {constraint!r}"
        )
    region = as_region(constraint, rows.dim, False)
    require_finite_data(rows, y)
    largest = np.zeros(rows.samples)
    for start, stop in row_ranges(rows):
        # A row's residuals fill an interval, and the loss peaks at one end.
        lowest, highest = region.residual_range(rows.block(start, stop), y[start:stop])
        np.maximum(loss_values(loss, lowest), loss_values(loss, highest), out=largest[start:stop])
    require("loss", largest, np.isfinite(largest), "finite over the constraint set")
    return largest[rows.first :]


def moment(
    X: RegressorsLike,
    y: ArrayLike,
    *,
    constraint: Ball | Box,
    loss: Loss = "squared",
    confidence: float | None = None,
) -> float:
    """An estimate of ρ, the root mean square of `dominating_function`, eq. (13).

    No sample can prove a moment: a tail that it has not met may raise ρ without limit.

    Parameters
    ----------
    X, y, constraint, loss
        As in `dominating_function`. For `method="truncated"` give the loss before truncation.
    confidence
        A margin, from 0.5 (none) to below 1: the mean of M² is raised by this quantile of
        Student's t, in standard errors. It is no confidence limit. With 0.95 the result reaches ρ
        in about 80% of Gaussian samples of 100 rows, and in under half with heavy tails.
    """
    if confidence is not None:
        confidence = as_float("confidence", confidence, 0.5, 1, "[)")
    largest = dominating_function(X, y, constraint=constraint, loss=loss)
    # In units of the largest M, so that no power of it leaves a double's range.
    n, unit = len(largest), float(largest.max())
    squares = np.square(np.divide(largest, unit or 1, out=largest), out=largest)
    mean_square = squares.sum() / n
    if confidence is not None:
        require("the number of rows", n, n > 1, "at least 2 for a margin")
        variance = max(squares @ squares / n - mean_square**2, 0) / (n - 1)
        mean_square += scipy.special.stdtrit(n - 1, confidence) * math.sqrt(variance)
    return unit * math.sqrt(mean_square)


def truncated_loss(
    epsilon: float, rho: float, *, loss: PlainLoss = "squared", deficiency: float = 0.0
) -> Truncated:
    """The loss to minimise for `method="truncated"` to hold: λ = (ε − δ) / 2ρ².

    The guarantee is about the risk under `loss` itself. It covers a fit whose `.gap` is at most
    `deficiency`.

    Parameters
    ----------
    epsilon, rho, deficiency
        As in `failure_probability`, but one number each.
    loss
        The loss that ε and ρ refer to.
    """
    target = as_target(epsilon, rho, deficiency)
    epsilon, rho, deficiency = (as_float(name, value) for name, value in target.items())
    return Truncated(loss, (epsilon - deficiency) / rho / 2 / rho)
