"""Truncated losses: a local minimum, and a lower bound from the residuals a region allows."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from binid._core.types import FloatArray
from binid._stats.factors import EPS, length
from binid.linear._losses import Huber, Loss, Truncated, loss_values, slope_range
from binid.linear._rows import Rows, summed
from binid.linear.solvers._descent import Descent, derivatives, truncation_weights
from binid.linear.solvers._design import row_lengths
from binid.linear.solvers._goal import Goal, Solution
from binid.linear.solvers._problem import typical_size
from binid.linear.solvers._quantile import fit_quantile

# A row is suspect if it is this many times as long as the median row of Z.
_OUTLYING = 5
# The truncation has flattened a loss whose slope it cuts to this share.
_FLAT = 0.1
# Each reweighting costs a whole quantile fit, and a few usually settle it.
_MOST_REWEIGHTINGS = 50
# The shares of the loss's slopes at which the dual is tried, at a pass over the rows each.
_SHARES = 1, 0.9999, 0.999, 0.997, 0.99, 0.97, 0.9, 0.7, 0.5, 0.3, 0.1, 0.03, 0.01, 0.001


def fit_truncated(goal: Goal, loss: Truncated, minimiser: Callable[[Loss], FloatArray]) -> Solution:
    """Descends from the `minimiser` of the plain loss, and if need be from more robust starts."""
    total, first = Descent(goal, loss).total, minimiser(loss.loss)
    solution = _certify(goal, _descend(goal, first, loss), loss)
    if solution.gap <= goal.deficiency:
        return solution
    others = [_descend(goal, start, loss) for start in _robust_starts(goal, loss, first, minimiser)]
    best = min([solution.coef, *others], key=total) if others else solution.coef
    return solution if best is solution.coef else _certify(goal, best, loss)


def _robust_starts(
    goal: Goal, loss: Truncated, first: FloatArray, minimiser: Callable[[Loss], FloatArray]
) -> Iterator[FloatArray]:
    """Wild entries of y or rows of X can hold the `first` start in a poor minimum."""
    if loss.loss == "squared" or callable(loss.loss):
        typical = typical_size(goal.problem.per_row(lambda rows: rows.residuals(first)))
        if truncation_weights(loss, np.array([typical]))[0] < _FLAT:
            yield minimiser("absolute")
    lengths = row_lengths(goal)
    usual = _OUTLYING * typical_size(lengths[lengths > 0])
    if lengths.max() > usual:
        origin = goal.region.project(np.zeros(len(first)))
        if step := Descent(goal, "squared").step(origin, weights=(lengths <= usual).astype(float)):
            yield step.coef


def _descend(goal: Goal, coef: FloatArray, loss: Truncated) -> FloatArray:
    descent = Descent(goal, loss)
    if (slopes := slope_range(loss.loss)) is None:
        return descent.run(coef)
    # The truncation is concave, so its tangents are weighted losses that bound it from above.
    total, exact = descent.total(coef), dataclasses.replace(goal, deficiency=goal.deficiency / 10)

    def tangents(rows: Rows) -> FloatArray:
        return np.maximum(truncation_weights(loss, rows.residuals(coef)), 1e-100)

    for _ in range(_MOST_REWEIGHTINGS):
        trial = fit_quantile(exact, coef, *slopes, goal.problem.per_row(tangents)).coef
        gain = total - descent.total(trial)
        if gain > 0:
            coef, total = trial, total - gain
        if gain <= max(64 * EPS * total, exact.deficiency * goal.problem.count):
            break
    return coef


def _certify(goal: Goal, coef: FloatArray, loss: Truncated) -> Solution:
    count, X = goal.problem.count, goal.problem.X
    risk = Descent(goal, loss).total(coef) / count
    if callable(loss.loss):
        return Solution(coef, math.inf, risk)
    if goal.region.free[: X.dim - X.intercept].any():
        return Solution(coef, risk, risk)
    # The lowest and the highest residual of each row over the region.
    ranges = np.empty((2, count))

    def measure(rows: Rows) -> tuple[float, float]:
        ends = ranges[:, rows.place]
        for within, block in rows.blocks():
            ends[:, within] = goal.region.residual_range(block, rows.y[within])
        return ends[0].min(), ends[1].max()

    extremes = np.array(list(goal.problem.map(measure)))
    extremes = np.array([extremes.min(), extremes.max()])
    # The best intercept leaves residuals of both signs, which bounds it too.
    levels = extremes * X.intercept
    if not np.isfinite(loss_values(loss, extremes - levels[::-1])).all():
        return Solution(coef, risk, risk)
    ranges -= levels[::-1, None]
    if slopes := slope_range(loss.loss):
        bound = _chord_bound(goal, coef, loss, slopes, ranges)
    else:
        bound = _tangent_bound(goal, coef, loss, levels, ranges)
    return Solution(coef, min(max(risk - bound, 0.0), risk), risk)


def _chord_bound(
    goal: Goal, coef: FloatArray, loss: Truncated, slopes: tuple[float, float], ranges: FloatArray
) -> float:
    """Up to a row's largest loss, the truncation lies above its chord: a weighted plain loss."""

    def chords(rows: Rows) -> FloatArray:
        plain = np.maximum(*(loss_values(loss.loss, ends) for ends in ranges[:, rows.place]))
        return np.where(loss.lam * plain > 0, np.log1p(loss.lam * plain) / (loss.lam * plain), 1)

    def total(rows: Rows) -> float:
        return float(weights[rows.place] @ loss_values(loss.loss, rows.residuals(relaxed.coef)))

    weights = goal.problem.per_row(chords)
    relaxed = fit_quantile(dataclasses.replace(goal, deficiency=0.0), coef, *slopes, weights)
    doubt = relaxed.imbalance * length(ranges[1] - ranges[0])
    return (sum(goal.problem.map(total)) - doubt) / goal.problem.count - relaxed.gap


def _tangent_bound(
    goal: Goal, coef: FloatArray, loss: Truncated, levels: FloatArray, ranges: FloatArray
) -> float:
    """Lagrange's dual at the slopes of the loss, and at fractions of them.

    The loss is convex around zero and concave beyond. So over a row's range, loss − slope·r is
    lowest at an end, or where the convex part has that slope.
    """
    residuals, slopes = np.empty_like(ranges)

    def measure(rows: Rows) -> FloatArray:
        slopes[rows.place] = derivatives(loss, rows.residuals(coef, residuals[rows.place]))[0]
        return rows.weighted_sum(slopes[rows.place])

    score = summed(goal.problem.map(measure))
    reach = goal.region.support(score[None])[0] - score @ coef
    reach += max(score[-1] * levels)
    factor = 0.5 if isinstance(loss.loss, Huber) else 1.0

    def lowest_lines(share: float, rows: Rows) -> float:
        place = rows.place
        slope, (low, high) = share * slopes[place], ranges[:, place]
        root = np.sqrt(np.maximum(1 - loss.lam / factor * slope**2, 0))
        inner = np.clip(slope / (factor * (1 + root)), low, high)
        lines = [loss_values(loss, r) + slope * (residuals[place] - r) for r in (low, inner, high)]
        return float(np.min(lines, axis=0).sum())

    best = -math.inf
    # The dual is concave in the share, so it rises to one peak.
    for share in _SHARES:
        bound = sum(goal.problem.map(functools.partial(lowest_lines, share))) - share * float(reach)
        if bound < best:
            break
        best = bound
    return best / goal.problem.count
