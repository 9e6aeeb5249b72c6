"""Huber's loss, by Newton's method.

The risk is quadratic as long as no row crosses ±k, so a step that moves none across is exact.
The slopes that a step predicts are dual variables: scaled back within ±k, they prove its gap.
"""

import dataclasses
import math

import numpy as np
from numpy.typing import NDArray

from binid._core.types import FloatArray
from binid._stats.factors import EPS, cholesky
from binid.linear._losses import Huber, compiled
from binid.linear._rows import Rows, summed
from binid.linear.solvers._descent import Descent
from binid.linear.solvers._design import Design, whole_design
from binid.linear.solvers._interior import interior_point
from binid.linear.solvers._task import Solution, Task

# Newton's method needs a handful of steps. After so many, or so many that it could not take, the
# interior-point method is quicker.
_MOST_STEPS, _MOST_DETOURS = 40, 4
# The rows within ±k fix Newton's step if their condition number is below this. Their least
# diagonal entry is checked too, since a Hessian of rounding errors can be well conditioned.
_NEWTON_CONDITION = 1e4
# An updated Hessian keeps the errors of the whitening, so beyond these it is summed anew.
_UPDATED_UP_TO = 1e-9
# The shares of a step that are tried, at a pass over the rows each, if the whole one rises.
_SHORTER = 0.3, 0.06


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
    for _ in range(_MOST_STEPS):
        was_inside, inside = inside, point.sides == 0
        hessian = _hessian(task, hessian, was_inside, inside)
        diagonal = hessian.diagonal().tolist()
        if min(diagonal) > _NEWTON_CONDITION**-2 and (
            found := cholesky(hessian, _NEWTON_CONDITION)
        ):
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
        if detours > _MOST_DETOURS or not (detour := Descent(task, loss).step(point.coef)):
            break
        point = _visit(task, loss, detour.coef)
    design, shares = whole_design(task, point.coef), np.broadcast_to(1.0, count)
    return interior_point(design, point.coef, -loss.k, loss.k, shares, curvature=1.0)


def _search(
    task: Task, loss: Huber, point: _Point, goal: FloatArray, noise: float
) -> _Point | None:
    """The first point on the way back from `goal` that is lower than `point`."""
    trial = _visit(task, loss, goal, point.sides)
    if trial.total <= point.total * (1 + 8 * EPS) + noise:
        return trial
    for share in _SHORTER:
        trial = _visit(task, loss, task.region.project(point.coef + share * (goal - point.coef)))
        if trial.total < point.total:
            return trial
    return None


def _visit(
    task: Task, loss: Huber, coef: FloatArray, last: NDArray[np.int8] | None = None
) -> _Point:
    """The sums at `coef`. `last` are the sides under which Newton's step led there."""
    k, sums, sides = loss.k, compiled(loss), np.empty(task.problem.count, np.int8)

    def of_block(rows: Rows) -> tuple[float, float, float, FloatArray]:
        y, predictions = rows.y, rows.times(coef)
        total = sums.of_predictions(y, predictions)
        r, side = np.subtract(y, predictions, out=predictions), sides[rows.place]
        np.subtract((r > k).view(np.int8), (r < -k).view(np.int8), out=side)
        misfit, steepest = 0.0, k
        if last is not None and len(crossed := (side != last[rows.place]).nonzero()[0]):
            misfit, steepest = _misfit(k, r[crossed], last[rows.place][crossed])
        return total, misfit, steepest, rows.weighted_sum(r.clip(-k, k, out=r))

    totals, misfits, slopes, scores = zip(*task.problem.map(of_block), strict=True)
    point = _Point(coef, sides, task.whitening.whiten(summed(scores)), sum(totals))
    if last is not None:
        share = k / max(slopes)
        point.gap = abs(share * sum(misfits) + (1 - share) * point.total)
    return point


def _misfit(k: float, r: FloatArray, assumed: NDArray[np.int8]) -> tuple[float, float]:
    """The duality gap of the slopes that the `assumed` sides predict, and the steepest, or k."""
    slopes, predicted = r.clip(-k, k), np.where(assumed, k * assumed, r)
    gap = (slopes - predicted).dot(r - (slopes + predicted) / 2)
    return float(gap), float(abs(predicted).max(initial=k))


def _hessian(
    task: Task, last: FloatArray, was_inside: NDArray[np.bool_], inside: NDArray[np.bool_]
) -> FloatArray:
    """ZᵀZ over the rows inside: from the `last` one, if fewer rows have changed than that."""
    changes = np.count_nonzero(inside != was_inside)
    if not changes:
        return last
    if not inside.any():
        return np.zeros_like(last)
    if changes > np.count_nonzero(inside) or task.whitening.error > _UPDATED_UP_TO:
        last, was_inside = np.zeros_like(last), np.zeros_like(inside)
    design = Design(task)

    def of_block(rows: Rows) -> FloatArray | float:
        now, before = inside[rows.place], was_inside[rows.place]
        joined, left = (
            sum(design.gram(block) for _, block in rows.blocks(chosen.nonzero()[0]))
            for chosen in (now > before, now < before)
        )
        return joined - left

    return last + design.whiten(np.asarray(sum(design.map(of_block))))
