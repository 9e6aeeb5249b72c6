"""The absolute and pinball losses, with the preprocessing of Portnoy and Koenker.

A fit to a sample tells which rows lie clearly above or below the solution. Each of those two
groups is merged into its mean. That can only lower the risk, so the small problem's lower bound
holds for the whole, and the two risks agree once no merged row has changed sides.
"""

import dataclasses
import math

import numpy as np
from numpy.typing import NDArray

from binid._core.types import FloatArray, IntArray
from binid._stats.factors import EPS
from binid.linear._rows import Rows, summed
from binid.linear.solvers._design import HELD_NUMBERS, Block, HeldDesign, row_lengths, whole_design
from binid.linear.solvers._goal import Goal, Solution
from binid.linear.solvers._interior import interior_point
from binid.linear.solvers._problem import typical_size

# Rows within this many standard errors of the sample's fit stay apart.
_BAND = 4.0
# The sample is this much larger than the size at which its cost and the band's grow alike, and has
# so many rows a weight in the thinner tail. The band has twice as many at least.
_SAMPLE, _PER_WEIGHT = 1.5, 5
# The sample's fit stops at this share of its sampling error.
_ROUGH = 0.2
# With fewer rows, a sample and a band cost more than the whole.
_SAMPLED_FROM = 3000
# Rows that changed sides join the band up to so many times, before it is made so much wider.
_REPAIRS, _WIDENING = 4, 3
# One row in so many tells how wide the band is. A prime seldom meets a period of the data.
_THINNING = 17


def fit_quantile(
    goal: Goal, coef: FloatArray, low: float, high: float, weights: FloatArray | None = None
) -> Solution:
    """Minimises the mean of weights × loss, for the loss with slopes `low` < 0 and `high` > 0."""
    problem, rank = goal.problem, goal.whitening.rank
    count = problem.count
    balance = math.sqrt(-low * high) / (high - low)
    sample_size = max((count * count * rank) ** (1 / 3) * _SAMPLE, _PER_WEIGHT * rank / balance**2)
    band_size = count * 2 * _BAND * balance * math.sqrt(rank / sample_size) + 2 * _PER_WEIGHT * rank
    # The rows set apart are built, so they must be few beside what the input itself takes.
    stored = count * (8 if problem.X.taps else problem.dim / 8)
    most = min(count / 2, max(HELD_NUMBERS, stored) / problem.dim)
    shares = np.broadcast_to(1.0, count) if weights is None else weights
    if count > _SAMPLED_FROM and max(sample_size, band_size) < most:
        lengths = row_lengths(goal)
        coef = _fit_sample(goal, coef, low, high, shares, lengths, sample_size)
        while band_size < most:
            solution = _fit_band(goal, coef, low, high, shares, lengths, int(band_size))
            if solution is not None:
                return solution
            band_size *= _WIDENING
    return interior_point(whole_design(goal, coef), coef, low, high, shares)


def _fit_sample(
    goal: Goal,
    coef: FloatArray,
    low: float,
    high: float,
    weights: FloatArray,
    lengths: NDArray[np.float32],
    size: float,
) -> FloatArray:
    """A rough fit to rows drawn by leverage, so that the sample misses no rare feature."""

    def draw(rows: Rows) -> tuple[Block, FloatArray]:
        leverages, rng = np.square(lengths[rows.place]), np.random.default_rng(rows.place.start)
        chances = (leverages / goal.whitening.rank + 1 / goal.problem.count) * (size / 2)
        index = np.flatnonzero(rng.random(rows.count, np.float32) < chances)
        X, shares = rows.take(index), weights[rows.place][index] / np.minimum(chances[index], 1)
        return (X, rows.y[index] - X @ coef), shares

    blocks, shares = zip(*goal.problem.map(draw), strict=True)
    design = HeldDesign(dataclasses.replace(goal, deficiency=0.0), blocks, coef)
    # Sampling alone costs about rank / size of the risk, so more precision would be wasted.
    precision = _ROUGH * goal.whitening.rank / size * min(-low, high) / (high - low)
    return interior_point(design, coef, low, high, np.concatenate(shares), precision=precision).coef


def _fit_band(
    goal: Goal,
    coef: FloatArray,
    low: float,
    high: float,
    weights: FloatArray,
    lengths: NDArray[np.float32],
    size: int,
) -> Solution | None:
    """Solves with the `size` rows nearest to the fit apart. None if too many change sides."""
    problem, half = goal.problem, dataclasses.replace(goal, deficiency=goal.deficiency / 2)
    (residuals, distances), sides = np.empty((2, problem.count)), np.empty(problem.count, np.int8)

    def measure(rows: Rows) -> None:
        r = rows.residuals(coef, residuals[rows.place])
        np.divide(abs(r), lengths[rows.place], out=distances[rows.place])
        sides[rows.place] = 2 * (r > 0).view(np.int8) - 1

    def repair(rows: Rows) -> tuple[int, float, float]:
        """Sets apart the rows that crossed. Gives their count, their excess, and a typical size."""
        r, side = rows.residuals(found.coef), sides[rows.place]
        crossed = np.flatnonzero(r * side < 0)
        side[crossed] = 0
        return len(crossed), float(abs(r[crossed]) @ weights[rows.place][crossed]), typical_size(r)

    list(problem.map(measure))
    sides[_smallest(distances, size)] = 0
    for _ in range(_REPAIRS):
        blocks, shares = _merge(goal, sides, residuals, weights)
        found = interior_point(HeldDesign(half, blocks, coef), coef, low, high, shares)
        crossed, excesses, sizes = np.array(list(problem.map(repair))).T
        excess = (high - low) * float(excesses.sum()) / problem.count
        noise = EPS * goal.tame(typical_size(sizes), found.coef) + goal.rounding(found.coef)
        if excess <= max(half.deficiency, (high - low) * noise):
            return dataclasses.replace(found, gap=found.gap + excess)
        if crossed.sum() > size / 2:
            break
    return None


def _smallest(values: FloatArray, count: int) -> IntArray:
    """The places of about `count` of the smallest values, however many are tied."""
    limit = np.partition(values[::_THINNING], count // _THINNING)[count // _THINNING]
    near = np.flatnonzero(~(values > limit))
    return near if len(near) < 2 * count else near[np.argpartition(values[near], count)[:count]]


def _merge(
    goal: Goal, sides: NDArray[np.int8], residuals: FloatArray, weights: FloatArray
) -> tuple[list[Block], FloatArray]:
    """The rows of side 0, then the means of each other side; and the weights of them all."""

    def of_block(rows: Rows) -> tuple[Block, FloatArray, FloatArray]:
        side, r, shares = sides[rows.place], residuals[rows.place], weights[rows.place]
        sums, apart = np.empty((2, goal.problem.dim + 2)), np.flatnonzero(side == 0)
        for total, sign in zip(sums, (-1, 1), strict=True):
            members = shares * (side == sign)
            total[:-2], total[-2:] = rows.weighted_sum(members), (members @ r, members.sum())
        return (rows.take(apart), r[apart]), shares[apart], sums

    blocks, shares, terms = zip(*goal.problem.map(of_block), strict=True)
    sums = summed(terms)
    sums = sums[sums[:, -1] > 0]
    means = sums[:, :-1] / sums[:, -1:]
    return [*blocks, (means[:, :-1], means[:, -1])], np.concatenate([*shares, sums[:, -1]])
