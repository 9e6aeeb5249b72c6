"""Truncated losses: a local minimum, and a lower bound from the residuals a region allows."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from binid._core.types import FloatArray
from binid._stats.factors import EPS, length
from binid.linear._losses import Huber, Loss, Truncated, loss_values, slope_range
from binid.linear._rows import Rows
from binid.linear.solvers._descent import Descent, derivatives, truncation_weights
from binid.linear.solvers._design import StreamedDesign, row_lengths
from binid.linear.solvers._quantile import fit_quantile
from binid.linear.solvers._task import Solution, Task, typical_size

# A row is suspect if it is this many times as long as the median row of Z.
_OUTLYING = 5
# The truncation has flattened a loss whose slope it cuts to this share.
_FLAT = 0.1
# Each reweighting costs a whole quantile fit, and a few usually settle it.
_MOST_REWEIGHTINGS = 50


def fit_truncated(task: Task, loss: Truncated, minimiser: Callable[[Loss], FloatArray]) -> Solution:
    """Descends from the `minimiser` of the plain loss, and if need be from more robust starts."""
    total, first = Descent(task, loss).total, minimiser(loss.loss)
    solution = _certify(task, _descend(task, first, loss), loss)
    if solution.gap <= task.deficiency:
        return solution
    others = [_descend(task, start, loss) for start in _robust_starts(task, loss, first, minimiser)]
    best = min([solution.coef, *others], key=total) if others else solution.coef
    return solution if best is solution.coef else _certify(task, best, loss)


def _robust_starts(
    task: Task, loss: Truncated, first: FloatArray, minimiser: Callable[[Loss], FloatArray]
) -> Iterator[FloatArray]:
    """Wild entries of y or rows of X can hold the `first` start in a poor minimum."""
    if loss.loss == "squared" or callable(loss.loss):
        typical = typical_size(StreamedDesign(task).residuals(first))
        if truncation_weights(loss, np.array([typical]))[0] < _FLAT:
            yield minimiser("absolute")
    lengths = row_lengths(task)
    usual = _OUTLYING * float(np.median(lengths[lengths > 0]))
    if lengths.max() > usual:
        origin = task.region.project(np.zeros(len(first)))
        if step := Descent(task, "squared").step(origin, weights=(lengths <= usual).astype(float)):
            yield step.coef


def _descend(task: Task, coef: FloatArray, loss: Truncated) -> FloatArray:
    descent = Descent(task, loss)
    if (slopes := slope_range(loss.loss)) is None:
        return descent.run(coef)
    # The truncation is concave, so its tangents are weighted losses that bound it from above.
    total, design = descent.total(coef), StreamedDesign(task)
    exact = dataclasses.replace(task, deficiency=task.deficiency / 10)
    for _ in range(_MOST_REWEIGHTINGS):
        weights = np.maximum(truncation_weights(loss, design.residuals(coef)), 1e-100)
        trial = fit_quantile(exact, coef, *slopes, weights).coef
        gain = total - descent.total(trial)
        if gain > 0:
            coef, total = trial, total - gain
        if gain <= max(64 * EPS * total, exact.deficiency * task.problem.count):
            break
    return coef


def _certify(task: Task, coef: FloatArray, loss: Truncated) -> Solution:
    count, X = task.problem.count, task.problem.X
    risk = Descent(task, loss).total(coef) / count
    if callable(loss.loss):
        return Solution(coef, math.inf, risk)
    if task.region.free[: X.dim - X.intercept].any():
        return Solution(coef, risk, risk)
    lowest, highest = np.concatenate(list(_residual_ranges(task)), axis=1)
    # The best intercept leaves residuals of both signs, which bounds it too.
    levels = (lowest.min(), highest.max()) if X.intercept else (0.0, 0.0)
    lowest, highest = lowest - levels[1], highest - levels[0]
    if not np.isfinite(loss_values(loss, np.array([lowest.min(), highest.max()]))).all():
        return Solution(coef, risk, risk)
    if slopes := slope_range(loss.loss):
        bound = _chord_bound(task, coef, loss, slopes, lowest, highest)
    else:
        bound = _tangent_bound(task, coef, loss, levels, lowest, highest)
    return Solution(coef, min(max(risk - bound, 0.0), risk), risk)


def _residual_ranges(task: Task) -> Iterator[FloatArray]:
    """The lowest and highest residual of each row over the region, without an intercept."""
    for rows in task.problem:
        for within, block in rows.blocks():
            yield task.region.residual_range(block, rows.y[within])


def _chord_bound(
    task: Task,
    coef: FloatArray,
    loss: Truncated,
    slopes: tuple[float, float],
    lowest: FloatArray,
    highest: FloatArray,
) -> float:
    """Up to a row's largest loss, the truncation lies above its chord: a weighted plain loss."""
    ends = np.where(loss_values(loss, lowest) > loss_values(loss, highest), lowest, highest)
    plain = loss_values(loss.loss, ends)
    weights = np.where(plain > 0, loss_values(loss, ends) / plain, 1)
    relaxed = fit_quantile(dataclasses.replace(task, deficiency=0.0), coef, *slopes, weights)
    losses = loss_values(loss.loss, StreamedDesign(task).residuals(relaxed.coef))
    doubt = relaxed.imbalance * length(highest - lowest)
    return (float(weights @ losses) - doubt) / task.problem.count - relaxed.gap


def _tangent_bound(
    task: Task,
    coef: FloatArray,
    loss: Truncated,
    levels: tuple[float, float],
    lowest: FloatArray,
    highest: FloatArray,
) -> float:
    """Lagrange's dual at the slopes of the loss, and at fractions of them.

    The loss is convex around zero and concave beyond. So over a row's range, loss − slope·r is
    lowest at an end, or where the convex part has that slope.
    """
    residuals = StreamedDesign(task).residuals(coef)
    slopes = derivatives(loss, residuals)[0]
    score = task.problem.weighted_sum(slopes)
    reach = task.region.support(score[None])[0] - score @ coef
    if task.problem.X.intercept:
        reach += max(score[-1] * level for level in levels)
    factor = 0.5 if isinstance(loss.loss, Huber) else 1.0

    def lowest_lines(share: float, rows: Rows) -> float:
        place = rows.place
        slope, low, high = share * slopes[place], lowest[place], highest[place]
        root = np.sqrt(np.maximum(1 - loss.lam / factor * slope**2, 0))
        inner = np.clip(slope / (factor * (1 + root)), low, high)
        lines = [loss_values(loss, r) + slope * (residuals[place] - r) for r in (low, inner, high)]
        return float(np.min(lines, axis=0).sum())

    best = -math.inf
    # The dual is concave in the share, so it rises to one peak.
    for share in (1, 0.9999, 0.999, 0.997, 0.99, 0.97, 0.9, 0.7, 0.5, 0.3, 0.1, 0.03, 0.01, 0.001):
        bound = sum(task.problem.map(functools.partial(lowest_lines, share))) - share * float(reach)
        if bound < best:
            break
        best = bound
    return best / task.problem.count
