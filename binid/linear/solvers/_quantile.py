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
from binid.linear._rows import Rows, summed
from binid.linear.solvers._design import (
    HELD_NUMBERS,
    HeldDesign,
    StreamedDesign,
    row_lengths,
    whole_design,
)
from binid.linear.solvers._interior import interior_point
from binid.linear.solvers._task import Solution, Task, typical_size

# Rows within this many standard errors of the sample's fit stay apart.
_BAND = 4.0
# With fewer rows, a sample and a band cost more than the whole.
_SAMPLED_FROM = 3000
# Rows that changed sides join the band up to so many times, before it is made so much wider.
_REPAIRS, _WIDENING = 4, 3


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
    if count > _SAMPLED_FROM and max(sample_size, band_size) < most:
        lengths = row_lengths(task)
        shares = np.broadcast_to(1.0, count) if weights is None else weights
        coef = _fit_sample(task, coef, low, high, shares, lengths, sample_size)
        while band_size < most:
            solution = _fit_band(task, coef, low, high, shares, lengths, int(band_size))
            if solution is not None:
                return solution
            band_size *= _WIDENING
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
    for rows in task.problem:
        leverages = np.square(lengths[rows.place])
        chances = (leverages / task.whitening.rank + 1 / task.problem.count) * (size / 2)
        index = np.flatnonzero(rng.random(rows.count, np.float32) < chances)
        blocks.append(rows.take(index))
        targets.append(rows.y[index])
        shares.append(weights[rows.place][index] / np.minimum(chances[index], 1))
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
    problem, whole = task.problem, StreamedDesign(task)
    residuals = whole.residuals(coef)
    distances = abs(residuals) / lengths
    sides = np.where(residuals > 0, np.int8(1), np.int8(-1))
    sides[np.argpartition(distances, size)[:size]] = 0
    half = dataclasses.replace(task, deficiency=task.deficiency / 2)
    for _ in range(_REPAIRS):
        X, kept, share = _merge(task, sides, residuals, weights)
        design = HeldDesign(task, X, kept, coef)
        solution = interior_point(half, design, coef, low * share, high * share)
        found = whole.residuals(solution.coef)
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

    def of_block(rows: Rows) -> tuple[FloatArray, FloatArray]:
        place, sums = rows.place, np.empty((2, task.problem.dim + 2))
        for total, side in zip(sums, (-1, 1), strict=True):
            members = weights[place] * (sides[place] == side)
            total[:-2] = rows.weighted_sum(members)
            total[-2:] = members @ residuals[place], members.sum()
        return rows.take(np.flatnonzero(sides[place] == 0)), sums

    blocks, terms = zip(*task.problem.map(of_block), strict=True)
    sums = summed(terms)
    sums, apart = sums[sums[:, -1] > 0], np.flatnonzero(sides == 0)
    means = sums[:, :-1] / sums[:, -1:]
    return (
        np.vstack([*blocks, means[:, :-1]]),
        np.concatenate([residuals[apart], means[:, -1]]),
        np.concatenate([weights[apart], sums[:, -1]]),
    )
