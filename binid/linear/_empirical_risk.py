"""The empirical risk: eq. (4) of Fozunbal, Hans and Schafer."""

import math
import sys
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import as_floats
from binid._core.matrix import first_outside
from binid._core.ranges import blocks
from binid._core.types import FloatArray, Floats
from binid._core.workers import Workers, as_workers, map_tasks
from binid._stats.whitening import SMALLEST, shared_scales
from binid.linear._dataset import Dataset
from binid.linear._gram import gram_matrix
from binid.linear._inputs import RegressorsLike, column_names, require_same_order
from binid.linear._long_filters import is_long_filter, long_filter
from binid.linear._losses import Loss, Truncated, as_loss, compiled, loss_values, plain_loss
from binid.linear._regressors import Regressors
from binid.linear._rows import Rows, accurate_rows_of, block_length, rows_of, summed

# One task takes a few hundredths of a second: this many multiplications, or numbers read.
_TASK_WORK = 2**30
_TASK_READS = 2**23
# What a loss costs, in multiplications, and what a few dozen calls of NumPy do.
_LOSS_WORK = 16
_CALL_WORK = 2**20
# A task of very many candidates keeps so many rows, and two of the widest panels of them. One that
# makes its predictions in Python takes so few that it feels Ctrl-C.
_TASK_ROWS, _TASK_PANELS, _TASK_PREDICTIONS = 1024, 48, 16
# XᵀX serves more candidates than this, and up to so many weights; its tasks hold so many numbers.
_GRAM_FROM, _GRAM_WEIGHTS, _GRAM_NUMBERS = 4, 1024, 2**20
# A sum by XᵀX is kept if its terms are at most this much larger, or four times the weights.
_CANCELLATION = 100

_Summer: TypeAlias = Callable[[Dataset, FloatArray, Loss], FloatArray]
# How to sum, and how many rows and candidates make one task.
_Plan: TypeAlias = tuple[_Summer, int, int]


def empirical_risk(
    X: RegressorsLike,
    y: ArrayLike,
    coef: ArrayLike,
    *,
    loss: Loss = "squared",
    intercept: ArrayLike = 0.0,
    workers: Workers = 1,
    progress: bool = False,
) -> Floats:
    """The mean loss of r = y − x·coef − intercept over the complete rows of X.

    Parameters
    ----------
    X
        An (n, dim) array, one column of shape (n,), or `Lagged`.
    y
        One target per sample. The rows of masked ones are left out.
    coef
        One candidate of shape (dim,), or k of them in shape (k, dim).
    loss
        "squared" (r²), "absolute" (|r|), `Huber`, `Pinball`, `Truncated`, or a function that maps
        a vector of residuals to their losses. A function runs on the calling thread.
    intercept
        A number, or one per candidate.
    workers
        A thread count or an executor. The result does not depend on it.
    progress
        Whether to show a progress bar.

    Returns
    -------
    float or ndarray
        The risk, or one per candidate.

    Examples
    --------
    >>> empirical_risk([1, 2, 3], [2, 4, 9], [2], loss="absolute")
    1.0
    """
    loss, workers = as_loss(loss), as_workers(workers)
    if intercept is True or intercept is np.True_:
        raise TypeError("intercept must be its value here, such as fit.intercept; got True")
    if hasattr(coef, "keys"):
        require_same_order("coef", coef.keys(), column_names(X))
    coef, intercept = as_floats("coef", coef), as_floats("intercept", intercept)
    data = Dataset.checked(X, y, bool(intercept.ndim or intercept))
    risks = mean_losses(data, as_candidates(data.X, coef, intercept), loss, workers, progress)
    return risks if coef.ndim == 2 else float(risks[0])


def as_candidates(X: Regressors, coef: FloatArray, intercept: FloatArray) -> FloatArray:
    """A row of weights for each candidate, with its intercept last if X has one."""
    weights, dim = coef if coef.ndim > 1 else coef.reshape(1, -1), X.dim - X.intercept
    if weights.shape[1:] != (dim,):
        raise ValueError(f"coef must have shape ({dim},) or (k, {dim}); got {coef.shape}")
    if intercept.ndim and intercept.shape != coef.shape[:-1]:
        raise ValueError(
            f"intercept must be a number, or one per candidate; got shape {intercept.shape}"
        )
    if not X.intercept:
        return weights
    candidates = np.empty((len(weights), X.dim))
    candidates[:, :-1], candidates[:, -1] = weights, intercept
    return candidates


def mean_losses(
    data: Dataset, candidates: FloatArray, loss: Loss, workers: Workers = 1, progress: bool = False
) -> FloatArray:
    """`empirical_risk` of checked arguments."""
    X = data.X
    if callable(plain_loss(loss)):
        data.require_finite()
        workers = 1
    by_gram = _plan_by_gram(X, len(candidates)) if loss == "squared" else None
    plan = by_gram or _plan(X, len(candidates), loss)
    sums = _sums(data, candidates, loss, plan, workers, progress)
    if by_gram and len(left := candidates[doubtful := np.isnan(sums)]):
        sums[doubtful] = _sums(data, left, loss, _plan(X, len(left), loss), workers, progress)
    risks = sums / data.count
    if first_outside(risks, -sys.float_info.max, sys.float_info.max):
        data.require_finite()
        if np.isnan(risks).any():
            raise ValueError("the residuals or their losses overflow; rescale X, y or coef")
    return risks


def _sums(
    data: Dataset, candidates: FloatArray, loss: Loss, plan: _Plan, workers: Workers, progress: bool
) -> FloatArray:
    (summer, length, width), X = plan, data.X
    if length >= X.samples - X.first and width >= len(candidates) and progress is False:
        return summer(data, candidates, loss)
    views = [data.between(*ends) for ends in blocks(X.first, X.samples, length)]
    slices = [slice(*ends) for ends in blocks(0, len(candidates), width)]
    shares = [(view, chosen) for chosen in slices for view in views if view.count]
    tasks = ((view, candidates[chosen], loss) for view, chosen in shares)
    # Extended precision, where there is any, keeps the sum over many tasks exact enough.
    totals = np.zeros(len(candidates), np.longdouble)
    for (_, chosen), sums in zip(shares, map_tasks(summer, tasks, workers, progress), strict=True):
        totals[chosen] += sums
    with np.errstate(over="ignore"):
        return totals.astype(np.float64)


def _plan(X: Regressors, candidates: int, loss: Loss) -> _Plan:
    if callable(plain_loss(loss)) or is_long_filter(X):
        return _sums_by_predictions, block_length(X), _TASK_PREDICTIONS
    width = min(max(candidates, 1), max(_TASK_WORK // _TASK_ROWS // X.dim, _TASK_PANELS))
    work = width * (X.dim + _LOSS_WORK * (4 if isinstance(loss, Truncated) else 1))
    length = min(_TASK_WORK // work, _TASK_READS // (1 if X.taps else X.dim))
    return _fused_sums, length, width


def _plan_by_gram(X: Regressors, candidates: int) -> _Plan | None:
    """None unless XᵀX repays its making."""
    if candidates <= _GRAM_FROM or X.dim > _GRAM_WEIGHTS:
        return None
    # The multiplications per row, of a prediction and of the Gram matrix with its residuals. The
    # small numbers are timed overheads, in multiplications.
    direct = min(X.dim, long_filter()) if X.taps else X.dim
    by_gram = 2 * len(X.edges) * (direct + 8) if X.taps else X.dim * (X.dim + 24) * 2 // 3
    length = min(_TASK_WORK // by_gram, _TASK_READS // (1 if X.taps else X.dim))
    rows, width = min(length, X.samples - X.first), min(candidates, _GRAM_NUMBERS // X.dim)
    work = rows * by_gram + (width + 40) * X.dim * (X.dim + 100) + _CALL_WORK
    return (_squares_by_gram, length, width) if work < rows * width * direct else None


def _squares_by_gram(data: Dataset, candidates: FloatArray, loss: Loss) -> FloatArray:
    """Expands the sum of squares around one candidate. Those that would cancel are NaN."""
    centre, squares, score = candidates[len(candidates) // 2], 0.0, np.zeros(data.X.dim)

    def swept() -> Iterator[Rows]:
        nonlocal squares, score
        for rows in data:
            more_squares, more_score = rows.sweep(centre)
            squares, score = squares + more_squares, score + more_score
            yield rows

    with np.errstate(all="ignore"):
        gram = gram_matrix(data, lambda function: map(function, swept()))
        moves = centre - candidates
        sums: FloatArray = squares + np.vecdot(moves @ gram + 2 * score, moves)
        norms = np.sqrt(abs(gram.diagonal()))
        scales = shared_scales(norms, data.X.edges)
        sizes = abs(moves) @ scales + math.sqrt(squares)
        doubtful = ~(max(_CANCELLATION, 4 * data.X.dim) * sums > sizes**2)
        doubtful |= min(norms.min(), math.sqrt(squares)) < SMALLEST
    return np.where(doubtful, np.nan, sums)


def _fused_sums(data: Dataset, candidates: FloatArray, loss: Loss) -> FloatArray:
    sums = compiled(loss).of_candidates
    if data.kept is None:
        return sums(data.X, data.y, candidates)
    longest = data.count if data.runs else None
    return summed(sums(X, y, candidates) for X, y in data.blocks(longest))


def _sums_by_predictions(data: Dataset, candidates: FloatArray, loss: Loss) -> FloatArray:
    # The largest residual swamps the rounding of the others, unless the loss flattens it.
    read = accurate_rows_of if isinstance(loss, Truncated) or callable(loss) else rows_of
    each_block = (read(X, y) for X, y in data.blocks())
    sums = [[total_loss(loss, rows, coef) for coef in candidates] for rows in each_block]
    return np.array([sum(column) for column in zip(*sums, strict=True)])


def total_loss(loss: Loss, rows: Rows, coef: FloatArray) -> float:
    """The sum of the losses of one block."""
    if callable(plain_loss(loss)):
        return float(loss_values(loss, rows.residuals(coef)).sum())
    with np.errstate(invalid="ignore", over="ignore"):
        return compiled(loss).of_predictions(rows.y, rows.times(coef))
