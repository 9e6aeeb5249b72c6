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
from binid.linear.solvers._goal import Goal, Solution
from binid.linear.solvers._interior import interior_point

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


def fit_huber(goal: Goal, coef: FloatArray, loss: Huber) -> Solution:
    """Minimises from `coef`. A k so small that few rows lie within it takes the interior path."""
    whitening, region, count = goal.whitening, goal.region, goal.problem.count
    # With every row inside, the Hessian is the identity.
    hessian, inside = np.eye(whitening.rank), np.ones(count, bool)
    point, detours = _visit(goal, loss, coef), 0
    for _ in range(_MOST_STEPS):
        was_inside, inside = inside, point.sides == 0
        hessian = _hessian(goal, hessian, was_inside, inside)
        diagonal = hessian.diagonal().tolist()
        if min(diagonal) > _NEWTON_CONDITION**-2 and (
            found := cholesky(hessian, _NEWTON_CONDITION)
        ):
            step = region.step(whitening, point.coef, point.score, found[0])
            slope = min(loss.k, math.sqrt(point.total / count))
            noise = count * (goal.rounding(point.coef) + EPS * whitening.condition * slope) ** 2
            if max(point.gap, step.size) <= 16 * noise:
                gap = point.gap + step.size + step.imbalance
                return Solution(point.coef, gap / count, point.total / count)
            if trial := _search(goal, loss, point, step.coef, noise):
                inexact = 16 * whitening.error * found[1] ** 2 / max(diagonal)
                point, gap = trial, trial.gap + step.imbalance + inexact**2 * step.size
                if gap < goal.deficiency * count:
                    return Solution(point.coef, gap / count, point.total / count)
                continue
        # Newton's step is of no use here. That of reweighted least squares always descends.
        detours += 1
        if detours > _MOST_DETOURS or not (detour := Descent(goal, loss).step(point.coef)):
            break
        point = _visit(goal, loss, detour.coef)
    design, shares = whole_design(goal, point.coef), np.broadcast_to(1.0, count)
    return interior_point(design, point.coef, -loss.k, loss.k, shares, curvature=1.0)


def _search(goal: Goal, loss: Huber, point: _Point, end: FloatArray, noise: float) -> _Point | None:
    """The first point on the way back from `end` that is lower than `point`."""
    trial = _visit(goal, loss, end, point.sides)
    if trial.total <= point.total * (1 + 8 * EPS) + noise:
        return trial
    for share in _SHORTER:
        trial = _visit(goal, loss, goal.region.project(point.coef + share * (end - point.coef)))
        if trial.total < point.total:
            return trial
    return None


def _visit(
    goal: Goal, loss: Huber, coef: FloatArray, last: NDArray[np.int8] | None = None
) -> _Point:
    """The sums at `coef`. `last` are the sides under which Newton's step led there."""
    k, sums, sides = loss.k, compiled(loss), np.empty(goal.problem.count, np.int8)

    def of_block(rows: Rows) -> tuple[float, float, float, FloatArray]:
        y, predictions = rows.y, rows.times(coef)
        total = sums.of_predictions(y, predictions)
        r, side = np.subtract(y, predictions, out=predictions), sides[rows.place]
        np.subtract((r > k).view(np.int8), (r < -k).view(np.int8), out=side)
        gap, steepest = 0.0, k
        if last is not None and len(crossed := (side != last[rows.place]).nonzero()[0]):
            gap, steepest = _crossing_gap(k, r[crossed], last[rows.place][crossed])
        return total, gap, steepest, rows.weighted_sum(r.clip(-k, k, out=r))

    totals, gaps, slopes, scores = zip(*goal.problem.map(of_block), strict=True)
    point = _Point(coef, sides, goal.whitening.whiten(summed(scores)), sum(totals))
    if last is not None:
        share = k / max(slopes)
        point.gap = abs(share * sum(gaps) + (1 - share) * point.total)
    return point


def _crossing_gap(k: float, r: FloatArray, assumed: NDArray[np.int8]) -> tuple[float, float]:
    """The duality gap of the slopes that the `assumed` sides predict, and the steepest, or k."""
    slopes, predicted = r.clip(-k, k), np.where(assumed, k * assumed, r)
    gap = (slopes - predicted).dot(r - (slopes + predicted) / 2)
    return float(gap), float(abs(predicted).max(initial=k))


def _hessian(
    goal: Goal, last: FloatArray, was_inside: NDArray[np.bool_], inside: NDArray[np.bool_]
) -> FloatArray:
    """ZᵀZ over the rows inside: from the `last` one, if fewer rows have changed than that."""
    changes = np.count_nonzero(inside != was_inside)
    if not changes:
        return last
    if not inside.any():
        return np.zeros_like(last)
    if changes > np.count_nonzero(inside) or goal.whitening.error > _UPDATED_UP_TO:
        last, was_inside = np.zeros_like(last), np.zeros_like(inside)
    design = Design(goal)

    def of_block(rows: Rows) -> FloatArray | float:
        now, before = inside[rows.place], was_inside[rows.place]
        joined, left = (
            sum(design.gram(block) for _, block in rows.blocks(chosen.nonzero()[0]))
            for chosen in (now > before, now < before)
        )
        return joined - left

    return last + design.whiten(np.asarray(sum(design.map(of_block))))
