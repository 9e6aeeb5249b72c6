"""An interior-point method for the absolute, pinball and Huber losses.

The slopes of the loss are dual variables that stay within their range, so every iterate has a gap.
The constraint needs no barrier: each Newton step is solved over the region exactly.
"""

import math

import numpy as np

from binid._core.types import FloatArray, Floats
from binid._stats.factors import EPS, length, solve_upper, upper_factor
from binid.linear.solvers._barrier import Barrier
from binid.linear.solvers._design import Design
from binid.linear.solvers._region import Step
from binid.linear.solvers._task import Solution, Task, typical_size

# The barrier starts at this share of a typical row's loss, and each step goes this share of the
# way to the nearest bound. Lower starts and longer steps save iterations, until a row jams.
_START, _STRIDE = 0.3, 0.9995
# Where most residuals are zero, this share of the others' size stands in for a typical one.
_SPARSE = 0.01
# Most fits take 10 to 30 steps. One is given up after so many, or when the barrier has fallen to
# this share of the gap that is sought: what is left of the gap is then rounding.
_MOST_STEPS, _SPENT = 200, 1e-6
# The shares of its diagonal that are added in turn to a singular system. More slows the last steps.
_DAMPINGS = 4 * EPS, 1e-13, 1e-10


def imbalance_share(imbalance: float, slope: float, curvature: float, total: float) -> float:
    """The share of the `total` loss by which unbalanced slopes can overstate the lowest one.

    They are wrong by the imbalance times the move from the residuals to the best ones. A loss that
    grows at least at `slope`, beyond a parabola of that `curvature`, bounds the length of both.
    """
    return 4 * imbalance * (1 / slope + math.sqrt(curvature / total)) if total > 0 else 0.0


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
    whitening, region, count = task.whitening, task.region, task.problem.count
    residuals, inherited = design.residuals(coef), task.rounding(coef)
    typical, widths = typical_size(residuals), np.atleast_1d(high - low)
    spread = max(typical, _SPARSE * float(abs(residuals).sum()) / len(residuals))
    barrier = Barrier(residuals, low, high, curvature, _START * spread * typical_size(widths))
    width = float(widths.sum()) / len(widths) * len(residuals) / count
    normal: FloatArray | None = None
    least_slope = typical_size(np.atleast_1d(np.minimum(-low, high)))
    best = Solution(coef, barrier.gap(residuals) / count)
    # If y is mostly zero, residuals and weights can vanish together, and leave no scale to stop at.
    least, best_gap = _SPARSE * typical_size(residuals[residuals != 0]), best.gap
    for _ in range(_MOST_STEPS):
        scale = task.tame(max(typical, least), coef)
        steepness = min(width, scale) if curvature else width
        enough = steepness * (precision * scale + task.rounding(coef) / 4)
        if best_gap <= max(task.deficiency, enough):
            break
        aimed = barrier.predict(residuals)
        if not barrier.products / count > _SPENT * max(enough, EPS * best_gap):
            break
        root = _damped_root(design.gram(barrier.weights))
        if root is None:
            break
        _follow(task, design, barrier, coef, aimed, root)
        step = _follow(task, design, barrier, coef, barrier.correct(residuals), root)
        normal = _blend(normal, step.normal, barrier.advance(_STRIDE))
        coef = step.coef
        residuals = design.residuals(coef)
        typical = typical_size(residuals)
        gap, unbalanced = barrier.gap(residuals), design.weighted_sum(barrier.slopes)
        if normal is not None:
            balanced = whitening.whiten(normal)
            unbalanced -= balanced
            gap += region.slack(normal, coef)
            if whitening.rank < len(coef):
                gap += float(abs(normal - balanced @ whitening.factor) @ abs(coef))
        # An imbalance that is mere rounding is charged over a move as large as the residuals.
        imbalance, total = length(unbalanced), gap + float(barrier.slopes.dot(residuals))
        share = imbalance_share(imbalance, least_slope, curvature, total)
        gap = gap / count + imbalance * min(typical, scale) / math.sqrt(count)
        proven = gap + share * total / count if share > task.tolerance else gap
        if proven < best_gap:
            best = Solution(coef, gap, None, imbalance, steepness * scale, inherited)
            best_gap = proven
    return best


def _blend(old: FloatArray | None, new: FloatArray | None, share: float) -> FloatArray | None:
    """`share` of the way from one normal to another. None is zero."""
    if old is None:
        return None if new is None else share * new
    return old + share * (-old if new is None else new - old)


def _follow(
    task: Task,
    design: Design,
    barrier: Barrier,
    coef: FloatArray,
    aimed: FloatArray,
    root: FloatArray,
) -> Step:
    """Takes Newton's step, and moves the slopes so that they balance its normal."""
    score = design.weighted_sum(aimed)
    step = task.region.step(task.whitening, coef, score, root)
    changes = design.times(step.move)
    if step.normal is not None:
        # The weights amplify the constrained solver's error, so refine until the slopes balance.
        balanced = task.whitening.whiten(step.normal)
        for _ in range(2):
            left = design.weighted_sum(aimed - barrier.weights * changes) - balanced
            changes += design.times(solve_upper(root, solve_upper(root, left, True)))
    barrier.follow(changes)
    return step


def _damped_root(gram: FloatArray) -> FloatArray | None:
    """Cholesky's factor, with the least damping it needs. Ties make the last systems singular."""
    diagonal = gram.ravel("K")[:: len(gram) + 1]
    for damping in _DAMPINGS:
        diagonal *= 1 + damping
        if (root := upper_factor(gram)) is not None:
            return root
    return None
