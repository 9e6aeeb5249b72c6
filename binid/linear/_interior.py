"""An interior-point method for the absolute, pinball and Huber losses.

The slopes of the loss are dual variables that stay feasible, so every iterate has a proven gap.
The constraint needs no barrier: each Newton step is solved over the region exactly.
"""

import math

import numpy as np

from binid._typing import FloatArray, Floats
from binid.linear._barrier import Barrier
from binid.linear._design import Design, typical_size
from binid.linear._factors import EPS, solve_upper, upper_factor
from binid.linear._region import Step
from binid.linear._task import Solution, Task


def interior_point(
    task: Task,
    design: Design,
    coef: FloatArray,
    low: Floats,
    high: Floats,
    *,
    curvature: float = 0.0,
    precision: float = EPS,
) -> Solution:
    """Minimises the sum of losses whose slopes lie between `low` and `high`, from `coef`.

    It stops at the task's deficiency, or at `precision` times the loss of a typical row.
    """
    basis, region, count = task.basis, task.region, task.problem.count
    residuals = design.residuals(coef)
    spread = max(typical_size(residuals), 0.01 * float(abs(residuals).mean()))
    barrier = Barrier(
        residuals, low, high, curvature, 0.3 * spread * typical_size(np.atleast_1d(high - low))
    )
    width = float(np.mean(high - low)) * len(residuals) / count
    normal = np.zeros(len(coef))
    best = Solution(coef, barrier.gap(residuals) / count)
    # If y is mostly zero, residuals and weights can vanish together, and leave no scale to stop at.
    least = 0.01 * typical_size(residuals[residuals != 0]) if residuals.any() else 0.0
    for _ in range(200):
        typical = max(typical_size(residuals), least)
        steepness = min(width, typical) if curvature else width
        enough = steepness * (precision * typical + task.rounding(coef) / 4)
        if best.gap <= max(task.deficiency, enough):
            break
        pulls = barrier.predict(residuals)
        if not barrier.products / count > 1e-6 * max(enough, EPS * best.gap):
            break
        root = _damped_root(design.gram(barrier.weights))
        if root is None:
            break
        _follow(task, design, barrier, coef, pulls, root)
        step = _follow(task, design, barrier, coef, barrier.correct(residuals), root)
        normal += barrier.advance(0.9995) * (step.normal - normal)
        coef = step.coef
        residuals = design.residuals(coef)
        gap = (barrier.gap(residuals) + region.slack(normal, coef)) / count
        # The slopes balance the normal only up to rounding. Charge what is left over a move as
        # large as the residuals.
        balanced = basis.whiten(normal)
        imbalance = np.linalg.norm(design.weighted_sum(barrier.slopes) - balanced)
        charge = float(imbalance) * typical_size(residuals) / math.sqrt(count)
        if basis.rank < len(coef):
            charge += float(abs(normal - balanced @ basis.factor) @ abs(coef)) / count
        if gap + charge < best.gap:
            best = Solution(coef, gap + charge)
    return best


def _follow(
    task: Task,
    design: Design,
    barrier: Barrier,
    coef: FloatArray,
    pulls: FloatArray,
    root: FloatArray,
) -> Step:
    """Takes Newton's step, and moves the slopes so that they balance its normal."""
    pull = design.weighted_sum(pulls)
    step = task.region.step(task.basis, coef, pull, root)
    changes = design.times(step.move)
    if step.normal.any():
        # The weights amplify the constrained solver's error, so refine until the slopes balance.
        balanced = task.basis.whiten(step.normal)
        for _ in range(2):
            left = design.weighted_sum(pulls - barrier.weights * changes) - balanced
            changes += design.times(solve_upper(root, solve_upper(root, left, True)))
    barrier.follow(changes)
    return step


def _damped_root(gram: FloatArray) -> FloatArray | None:
    """Cholesky's factor, with the least damping it needs. Ties make the last systems singular."""
    for damping in (4 * EPS, 1e-13, 1e-10):
        gram.flat[:: len(gram) + 1] += damping * gram.diagonal().max()
        if (root := upper_factor(gram)) is not None:
            return root
    return None
