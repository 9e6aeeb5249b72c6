"""An interior-point method for the absolute, pinball and Huber losses.

The slopes of the loss are dual variables that stay feasible, so every iterate has a proven gap.
The constraint needs no barrier: each Newton step is solved over the region exactly.
"""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from binid._typing import FloatArray, Floats
from binid.linear._basis import EPS, solve_upper, upper_factor
from binid.linear._loops import Barrier
from binid.linear._problem import Solution
from binid.linear._regions import Step
from binid.linear._regressors import weighted_gram
from binid.linear._solver import Task

# Rows are held in memory up to this many numbers.
HELD_NUMBERS = 2**23


class Design(Protocol):
    """Some rows of Z, the orthonormal form of X."""

    def residuals(self, coef: FloatArray) -> FloatArray:
        """y − X @ coef."""

    def times(self, z: FloatArray) -> FloatArray:
        """Z @ z."""

    def weighted_sum(self, weights: FloatArray) -> FloatArray:
        """weights @ Z."""

    def gram(self, weights: FloatArray) -> FloatArray:
        """Zᵀ diag(weights) Z."""


class HeldDesign:
    """Rows in memory. Their `residuals` at `coef` stand for y."""

    def __init__(self, task: Task, X: FloatArray, residuals: FloatArray, coef: FloatArray) -> None:
        self._residuals, self._coef, self._factor = residuals, coef, task.basis.factor
        self._columns = task.basis.inverse.T @ X.T

    def residuals(self, coef: FloatArray) -> FloatArray:
        return self._residuals - self.times(self._factor @ (coef - self._coef))

    def times(self, z: FloatArray) -> FloatArray:
        return z @ self._columns

    def weighted_sum(self, weights: FloatArray) -> FloatArray:
        return self._columns @ weights

    def gram(self, weights: FloatArray) -> FloatArray:
        return weighted_gram(self._columns, weights)


class StreamedDesign:
    """All rows, read anew for each product."""

    def __init__(self, task: Task) -> None:
        self._problem, self._basis = task.problem, task.basis

    def residuals(self, coef: FloatArray) -> FloatArray:
        return np.concatenate([rows.residuals(coef) for _, rows in self._problem])

    def times(self, z: FloatArray) -> FloatArray:
        coef = self._basis.weights(z)
        return np.concatenate([rows.times(coef) for _, rows in self._problem])

    def weighted_sum(self, weights: FloatArray) -> FloatArray:
        sums = [rows.weighted_sum(weights[place]) for place, rows in self._problem]
        return self._basis.whiten(np.sum(sums, axis=0))

    def gram(self, weights: FloatArray) -> FloatArray:
        return self._basis.gram(self._weighted_blocks(weights))

    def _weighted_blocks(self, weights: FloatArray) -> Iterator[tuple[FloatArray, FloatArray]]:
        for place, rows in self._problem:
            yield from ((block, weights[place][part]) for part, block in rows.blocks())


def whole_design(task: Task, coef: FloatArray) -> Design:
    """All rows: in memory if they are few, and else streamed."""
    problem, streamed = task.problem, StreamedDesign(task)
    if problem.count * problem.dim > HELD_NUMBERS // 4:
        return streamed
    return HeldDesign(task, np.vstack(list(problem.blocks())), streamed.residuals(coef), coef)


def typical_size(residuals: FloatArray) -> float:
    """The median size of a few residuals, which outliers cannot inflate."""
    sizes = np.sort(abs(residuals[:: len(residuals) // 64 + 1]))
    return float(sizes[len(sizes) // 2])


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
