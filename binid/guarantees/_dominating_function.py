"""The largest loss of each row over a constraint set."""

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import as_signal, require
from binid._core.types import FloatArray
from binid._core.workers import as_threads, map_tasks
from binid.linear._inputs import (
    RegressorsLike,
    as_regressors,
    require_aligned,
    require_finite_data,
    row_ranges,
)
from binid.linear._losses import Loss, as_loss, loss_values, plain_loss
from binid.linear.solvers._constraints import Ball, Box, as_region

# Rows of X in a task, and entries: more leave the cache, and with fewer, threads wait for the GIL.
_TASK_ROWS, _TASK_ENTRIES = 2**14, 2**20


def dominating_function(
    X: RegressorsLike,
    y: ArrayLike,
    *,
    constraint: Ball | Box,
    loss: Loss = "squared",
    workers: int = 1,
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
    workers
        The number of threads that share out the rows; your own loss uses only the calling one.
    """
    require_aligned(X, y=y)
    rows, loss = as_regressors(X), as_loss(loss)
    y, threads = as_signal("y", y, rows.samples), as_threads(workers)
    threads = 1 if callable(plain_loss(loss)) else threads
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

    def fill(start: int, stop: int) -> None:
        # A row's residuals fill an interval, and the loss peaks at one end.
        lowest, highest = region.residual_range(rows.block(start, stop), y[start:stop])
        np.maximum(loss_values(loss, lowest), loss_values(loss, highest), out=largest[start:stop])

    map_tasks(fill, row_ranges(rows, min(_TASK_ROWS * rows.dim, _TASK_ENTRIES)), threads)
    require("loss", largest, np.isfinite(largest), "finite over the constraint set")
    return largest[rows.first :]
