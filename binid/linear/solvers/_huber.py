"""Huber's loss, by Newton's method.

The risk is quadratic as long as no row crosses ±k, so a step that moves none across is exact.
The slopes that a step predicts are dual variables: scaled back within ±k, they prove its gap.
"""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from binid._core.types import FloatArray
from binid._stats.factors import EPS, cholesky
from binid.linear._losses import Huber, compiled
from binid.linear._sums import huber_slopes
from binid.linear.solvers._design import whole_design
from binid.linear.solvers._interior import interior_point
from binid.linear.solvers._task import Solution, Task


@dataclasses.dataclass
class _Point:
    """Weights, and sums over the rows there."""

    coef: FloatArray
    # −1, 0 or 1 for a residual below, within or above ±k.
    sides: NDArray[np.int8]
    score: FloatArray
    total: float = 0.0
    # Known only after a whole Newton step.
    gap: float = math.inf


def fit_huber(task: Task, coef: FloatArray, loss: Huber) -> Solution:
    """Minimises from `coef`. A k so small that few rows lie within it takes the interior path."""
    whitening, region, count = task.whitening, task.region, task.problem.count
    # With every row inside, the Hessian is the identity.
    hessian, inside = np.eye(whitening.rank), np.ones(count, bool)
    point, detours = _visit(task, loss, coef), 0
    for _ in range(40):
        was_inside, inside = inside, point.sides == 0
        hessian = _hessian(task, hessian, was_inside, inside)
        diagonal = hessian.diagonal().tolist()
        found = cholesky(hessian, 1e4) if min(diagonal) > 1e-8 else None
        if found:
            step = region.step(whitening, point.coef, point.score, found[0])
            slope = min(loss.k, math.sqrt(point.total / count))
            noise = count * (task.rounding(point.coef) + EPS * whitening.condition * slope) ** 2
            if max(point.gap, step.size) <= 16 * noise:
                gap = point.gap + step.size + step.imbalance
                return Solution(point.coef, gap / count, point.total / count)
            if trial := _search(task, loss, point, step.coef, noise):
                inexact = 16 * whitening.error * found[1] ** 2 / max(diagonal)
                point, gap = trial, trial.gap + step.imbalance + inexact**2 * step.size
                if gap < task.deficiency * count:
                    return Solution(point.coef, gap / count, point.total / count)
                continue
        # Newton's step is of no use here. That of reweighted least squares always descends.
        detours += 1
        found = cholesky(task.gram(_reweighted(task, loss, point.coef)), 1e6)
        if detours > 4 or not found:
            break
        point = _visit(task, loss, region.step(whitening, point.coef, point.score, found[0]).coef)
    design = whole_design(task, point.coef)
    return interior_point(task, design, point.coef, -loss.k, loss.k, curvature=1.0)


def _search(
    task: Task, loss: Huber, point: _Point, goal: FloatArray, noise: float
) -> _Point | None:
    """The first point on the way back from `goal` that is lower than `point`."""
    trial = _visit(task, loss, goal, point.sides)
    if trial.total <= point.total * (1 + 8 * EPS) + noise:
        return trial
    for share in (0.3, 0.06):
        trial = _visit(task, loss, task.region.project(point.coef + share * (goal - point.coef)))
        if trial.total < point.total:
            return trial
    return None


def _visit(
    task: Task, loss: Huber, coef: FloatArray, last: NDArray[np.int8] | None = None
) -> _Point:
    """The sums at `coef`. `last` are the sides under which Newton's step led there."""
    k, sums, misfit, steepest = loss.k, compiled(loss), 0.0, loss.k
    point = _Point(coef, np.empty(task.problem.count, np.int8), np.zeros(len(coef)))
    for place, rows in task.problem:
        y, predictions = rows.y, rows.times(coef)
        point.total += sums.of_predictions(y, predictions)
        assumed = None if last is None else last[place]
        gap, slope = huber_slopes(y, predictions, k, point.sides[place], assumed)
        misfit, steepest = misfit + gap, max(steepest, slope)
        point.score += rows.weighted_sum(predictions)
    point.score = task.whitening.whiten(point.score)
    if last is not None:
        point.gap = abs(k / steepest * misfit + (1 - k / steepest) * point.total)
    return point


def _hessian(
    task: Task, last: FloatArray, was_inside: NDArray[np.bool_], inside: NDArray[np.bool_]
) -> FloatArray:
    """ZᵀZ over the rows inside: from the `last` one, if fewer rows have changed than that."""
    changes = np.count_nonzero(inside != was_inside)
    if not changes:
        return last
    terms = [(inside > was_inside, 1.0), (inside < was_inside, -1.0)]
    if changes > np.count_nonzero(inside) or task.whitening.error > 1e-9:
        terms, last = [(inside, 1.0)], np.zeros_like(last)
    return last + task.gram(
        (block, sign)
        for place, rows in task.problem
        for chosen, sign in terms
        for _, block in rows.blocks(chosen[place].nonzero()[0])
    )


def _reweighted(
    task: Task, loss: Huber, coef: FloatArray
) -> Iterator[tuple[FloatArray, FloatArray]]:
    for _, rows in task.problem:
        weights = loss.k / np.maximum(abs(rows.residuals(coef)), loss.k)
        yield from ((block, weights[within]) for within, block in rows.blocks())
