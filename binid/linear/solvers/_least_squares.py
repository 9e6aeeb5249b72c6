"""Least squares, from which the other solvers start."""

import math

import numpy as np

from binid._core.types import FloatArray
from binid._stats.factors import EPS, length
from binid._stats.whitening import GRAM_CONDITION, LARGEST, SMALLEST
from binid.linear._empirical_risk import total_loss
from binid.linear._precise import add_precise_sums
from binid.linear.solvers._problem import Problem, require_usable_size
from binid.linear.solvers._task import Solution, Task

# An error of this share of the residuals is not worth a further pass over the rows.
_UNNOTICED = 1e-14


def least_squares(task: Task, *, rough: bool = False) -> Solution:
    """Solves the normal equations, then refines with true residuals while that gains digits.

    The risk is quadratic, so the step's imbalance is the gap. A `rough` solution is a start for
    another solver.
    """
    problem, whitening, count = task.problem, task.whitening, task.problem.count
    coef, last_size = task.region.project(np.zeros(problem.dim)), math.inf
    # With long lagged signals a further pass costs as much as the fit, for the last digits only.
    accuracy = 1e-10 if problem.X.taps * count > 2**24 else EPS / 2
    # Twice the precision recovers what conditioning costs, and is cheap beside a QR or a small fit.
    precise = whitening.condition > (30 if count * problem.dim < 2**14 else GRAM_CONDITION)
    for sweep in range(12):
        squares, sums = (_precise_sweep if precise and sweep else _sweep)(problem, coef)
        if sweep == 0 and not SMALLEST**2 < squares < LARGEST**2:
            problem.data.require_finite()
            require_usable_size("y", np.max([abs(rows.y).max() for _, rows in problem])[None])
        if whitening.rank == 0:
            return Solution(coef, 0.0, squares / count)
        score = whitening.whiten(sums)
        step = task.region.step(whitening, coef, score)
        change, coef = step.coef - coef, step.coef
        left = squares - (2 * float(score.dot(step.move)) - step.size)
        # An inexact whitening leaves part of a step undone. Steps that stop shrinking are noise.
        stalled, last_size = step.size > last_size / 4, step.size
        gap = step.imbalance + step.size * (1 if stalled else min(16 * whitening.error, 1) ** 2)
        error = whitening.error * length(change * whitening.norms)
        if (
            rough
            or stalled
            or gap < task.deficiency * count
            or error <= _UNNOTICED * math.sqrt(abs(left))
            or error <= accuracy * length(coef * whitening.norms)
        ):
            break
    if not rough and EPS * squares + whitening.error * step.size > 1e-12 * left:
        left = sum(total_loss("squared", rows, coef) for _, rows in problem)
    return Solution(coef, gap / count, left / count)


def _sweep(problem: Problem, coef: FloatArray) -> tuple[float, FloatArray]:
    """rᵀr and Xᵀr."""
    squares, sums = 0.0, np.zeros(problem.dim)
    for _, rows in problem:
        more_squares, more_sums = rows.sweep(coef)
        squares, sums = squares + more_squares, sums + more_sums
    return squares, sums


def _precise_sweep(problem: Problem, coef: FloatArray) -> tuple[float, FloatArray]:
    sums = np.zeros((2, problem.dim))
    squares = sum(add_precise_sums(rows.X, rows.y, coef, sums) for _, rows in problem)
    return squares, sums[0]
