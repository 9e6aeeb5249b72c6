"""The absolute and pinball losses, with the preprocessing of Portnoy and Koenker.

A fit to a sample tells which rows lie clearly above or below the solution. Each of those two
groups is merged into its mean. That can only lower the risk, so the small problem's lower bound
holds for the whole, and the two risks agree once no merged row has changed sides.
"""

import dataclasses
import math

import numpy as np
from numpy.typing import NDArray

from binid._core.types import FloatArray
from binid._stats.factors import EPS
from binid.linear.solvers._design import HELD_NUMBERS, HeldDesign, row_lengths, whole_design
from binid.linear.solvers._interior import interior_point
from binid.linear.solvers._task import Solution, Task, typical_size

# Rows within this many standard errors of the sample's fit stay apart.
_BAND = 4.0


def fit_quantile(
    task: Task, coef: FloatArray, low: float, high: float, weights: FloatArray | None = None
) -> Solution:
    """Minimises the mean of weights × loss, for the loss with slopes `low` < 0 and `high` > 0."""
    problem, rank = task.problem, task.whitening.rank
    count = problem.count
    balance = math.sqrt(-low * high) / (high - low)
    sample_size = max((count * count * rank) ** (1 / 3) * 1.5, 5 * rank / balance**2)
    band_size = count * 2 * _BAND * balance * math.sqrt(rank / sample_size) + 10 * rank
    # The rows set apart are built, so they must be few beside what the input itself takes.
    stored = count * (8 if problem.X.taps else problem.dim / 8)
    most = min(count / 2, max(HELD_NUMBERS, stored) / problem.dim)
    if count > 3000 and max(sample_size, band_size) < most:
        lengths = row_lengths(task)
        shares = np.broadcast_to(1.0, count) if weights is None else weights
        coef = _fit_sample(task, coef, low, high, shares, lengths, sample_size)
        while band_size < most:
            solution = _fit_band(task, coef, low, high, shares, lengths, int(band_size))
            if solution is not None:
                return solution
            band_size *= 3
    share = 1.0 if weights is None else weights
    return interior_point(task, whole_design(task, coef), coef, low * share, high * share)


def _fit_sample(
    task: Task,
    coef: FloatArray,
    low: float,
    high: float,
    weights: FloatArray,
    lengths: NDArray[np.float32],
    size: float,
) -> FloatArray:
    """A rough fit to rows drawn by leverage, so that the sample misses no rare feature."""
    rng = np.random.default_rng(0)
    blocks, targets, shares = [], [], []
    for place, rows in task.problem:
        leverages = np.square(lengths[place])
        chances = (leverages / task.whitening.rank + 1 / task.problem.count) * (size / 2)
        index = np.flatnonzero(rng.random(rows.count, np.float32) < chances)
        blocks.append(rows.take(index))
        targets.append(rows.y[index])
        shares.append(weights[place][index] / np.minimum(chances[index], 1))
    X, y, share = np.vstack(blocks), np.concatenate(targets), np.concatenate(shares)
    design = HeldDesign(task, X, y - X @ coef, coef)
    # Sampling alone costs about rank / size of the risk, so more precision would be wasted.
    precision = 0.2 * task.whitening.rank / size * min(-low, high) / (high - low)
    rough = dataclasses.replace(task, deficiency=0.0)
    return interior_point(rough, design, coef, low * share, high * share, precision=precision).coef


def _fit_band(
    task: Task,
    coef: FloatArray,
    low: float,
    high: float,
    weights: FloatArray,
    lengths: NDArray[np.float32],
    size: int,
) -> Solution | None:
    """Solves with the `size` rows nearest to the fit apart. None if too many change sides."""
    problem = task.problem
    residuals = np.concatenate([rows.residuals(coef) for _, rows in problem])
    distances = abs(residuals) / lengths
    sides = np.where(residuals > 0, np.int8(1), np.int8(-1))
    sides[np.argpartition(distances, size)[:size]] = 0
    half = dataclasses.replace(task, deficiency=task.deficiency / 2)
    for _ in range(4):
        X, kept, share = _merge(task, sides, residuals, weights)
        design = HeldDesign(task, X, kept, coef)
        solution = interior_point(half, design, coef, low * share, high * share)
        found = np.concatenate([rows.residuals(solution.coef) for _, rows in problem])
        crossed = np.flatnonzero(found * sides < 0)
        excess = (high - low) * float(abs(found[crossed]) @ weights[crossed]) / problem.count
        noise = (high - low) * (
            EPS * task.tame(typical_size(found), solution.coef) + task.rounding(solution.coef)
        )
        if excess <= max(half.deficiency, noise):
            return dataclasses.replace(solution, gap=solution.gap + excess)
        if len(crossed) > size / 2:
            break
        sides[crossed] = 0
    return None


def _merge(
    task: Task, sides: NDArray[np.int8], residuals: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The rows, residuals and weights of side 0, then the means of each other side."""
    blocks, sums = [], np.zeros((2, task.problem.dim + 2))
    for place, rows in task.problem:
        blocks.append(rows.take(np.flatnonzero(sides[place] == 0)))
        for total, side in zip(sums, (-1, 1), strict=True):
            members = weights[place] * (sides[place] == side)
            total[:-2] += rows.weighted_sum(members)
            total[-2:] += members @ residuals[place], members.sum()
    sums, apart = sums[sums[:, -1] > 0], np.flatnonzero(sides == 0)
    means = sums[:, :-1] / sums[:, -1:]
    return (
        np.vstack([*blocks, means[:, :-1]]),
        np.concatenate([residuals[apart], means[:, -1]]),
        np.concatenate([weights[apart], sums[:, -1]]),
    )
