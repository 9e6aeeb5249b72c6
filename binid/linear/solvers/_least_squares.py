"""Least squares, from which the other solvers start."""

import math

import numpy as np

from binid._core.types import FloatArray
from binid._stats.factors import EPS, length
from binid._stats.whitening import GRAM_CONDITION, LARGEST, SMALLEST
from binid.linear._empirical_risk import total_loss
from binid.linear._precise import precise_sums, precise_total
from binid.linear._rows import summed_parts
from binid.linear.solvers._goal import Goal, Solution
from binid.linear.solvers._problem import Problem, require_usable_size

# An error of this share of the residuals is not worth a further pass over the rows.
_UNNOTICED = 1e-14
# From so many rows × taps a further pass costs as much as the fit, so this accuracy is enough.
_LONG_RECORD, _LONG_ACCURACY = 2**24, 1e-10
# Twice the precision recovers what conditioning costs. It is cheap beside a QR, and in a fit of so
# few numbers, which takes it from this condition number on.
_FEW_NUMBERS, PLAIN_CONDITION = 2**14, 30
# Each pass gains four digits or more, unless the rank is in doubt.
_MOST_PASSES = 12
# A risk that is found as a difference is summed anew if it may be off by this share.
RISK_ROUNDING = 1e-12


def least_squares(goal: Goal, *, rough: bool = False) -> Solution:
    """Solves the normal equations, then refines with true residuals while that gains digits.

    The risk is quadratic, so the step's imbalance is the gap. A `rough` solution is a start for
    another solver.
    """
    problem, whitening, count = goal.problem, goal.whitening, goal.problem.count
    coef, last_size = goal.region.project(np.zeros(problem.dim)), math.inf
    accuracy = _LONG_ACCURACY if problem.X.taps * count > _LONG_RECORD else EPS / 2
    small = count * problem.dim < _FEW_NUMBERS
    precise = whitening.condition > (PLAIN_CONDITION if small else GRAM_CONDITION)
    for sweep in range(_MOST_PASSES):
        squares, sums = (_precise_sweep if precise and sweep else _sweep)(problem, coef)
        if sweep == 0 and not SMALLEST**2 < squares < LARGEST**2:
            problem.data.require_finite()
            require_usable_size("y", np.max([abs(rows.y).max() for rows in problem])[None])
        if whitening.rank == 0:
            return Solution(coef, 0.0, squares / count)
        score = whitening.whiten(sums)
        step = goal.region.step(whitening, coef, score)
        change, coef = step.coef - coef, step.coef
        left = squares - (2 * float(score.dot(step.move)) - step.size)
        # An inexact whitening leaves part of a step undone. Steps that stop shrinking are noise.
        stalled, last_size = step.size > last_size / 4, step.size
        gap = step.imbalance + step.size * (1 if stalled else min(16 * whitening.error, 1) ** 2)
        error = whitening.error * length(change * whitening.norms)
        if (
            rough
            or stalled
            or gap < goal.deficiency * count
            or error <= _UNNOTICED * math.sqrt(abs(left))
            or error <= accuracy * length(coef * whitening.norms)
        ):
            break
    if not rough and EPS * squares + whitening.error * step.size > RISK_ROUNDING * left:
        left = sum(problem.map(lambda rows: total_loss("squared", rows, coef)))
    return Solution(coef, gap / count, left / count)


def _sweep(problem: Problem, coef: FloatArray) -> tuple[float, FloatArray]:
    """rᵀr and Xᵀr."""
    return summed_parts(problem.map(lambda rows: rows.sweep(coef)))


def _precise_sweep(problem: Problem, coef: FloatArray) -> tuple[float, FloatArray]:
    terms = problem.map(lambda rows: precise_sums(rows.X, rows.y, coef))
    squares, sums = zip(*terms, strict=True)
    return sum(squares), precise_total(sums)[0]
