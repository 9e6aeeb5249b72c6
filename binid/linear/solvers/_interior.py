"""An interior-point method for the absolute, pinball and Huber losses.

The slopes of the loss are dual variables that stay within their range, so every iterate has a gap.
The constraint needs no barrier: each Newton step is solved over the region exactly.
"""

import math
from collections.abc import Callable

import numpy as np

from binid._core.types import FloatArray
from binid._stats.factors import EPS, length, solve_upper, upper_factor
from binid.linear._rows import Rows, summed_parts
from binid.linear.solvers._barrier import Barrier
from binid.linear.solvers._design import Design
from binid.linear.solvers._goal import Solution
from binid.linear.solvers._problem import typical_size
from binid.linear.solvers._region import Step

# The barrier starts at this share of a typical row's loss, and each step goes this share of the
# way to the nearest bound. Lower starts and longer steps save iterations, until a row jams.
_START, _STRIDE = 0.3, 0.9995
# Where most residuals are zero, this share of the others' size stands in for a typical one.
_SPARSE = 0.01
# Most fits take 10 to 30 steps. One is given up after so many, or when the barrier has fallen to
# this share of the gap that is sought: what is left of the gap is then rounding.
_MOST_STEPS, _SPENT = 200, 1e-6
# Mehrotra's aim and separate step lengths save steps, but can go round in circles. After so many,
# plain steps along the central path take over, as if each predicted this share of the barrier.
_BOLD_STEPS, _PLAIN_SHRINK = 60, 0.5
# The shares of its diagonal that are added in turn to a singular system. More slows the last steps.
_DAMPINGS = 4 * EPS, 1e-13, 1e-10


def imbalance_share(imbalance: float, slope: float, curvature: float, total: float) -> float:
    """The share of the `total` loss by which unbalanced slopes can overstate the lowest one.

    They are wrong by the imbalance times the move from the residuals to the best ones. A loss that
    grows at least at `slope`, beyond a parabola of that `curvature`, bounds the length of both.
    """
    return 4 * imbalance * (1 / slope + math.sqrt(curvature / total)) if total > 0 else 0.0


def interior_point(
    design: Design,
    coef: FloatArray,
    low: float,
    high: float,
    shares: FloatArray,
    *,
    curvature: float = 0.0,
    precision: float = EPS,
) -> Solution:
    """Minimises the sum of shares × losses whose slopes lie between `low` and `high`, from `coef`.

    It stops at the goal's deficiency, or at `precision` times the loss of a typical row.
    """
    goal, start, residuals = design.goal, design.at(coef), np.empty(design.count)
    whitening, region, count = goal.whitening, goal.region, goal.problem.count
    sizes = sum(design.map(lambda rows: abs(rows.residuals(start, residuals[rows.place])).sum()))
    typical, usual_share = typical_size(residuals), typical_size(shares)
    level = _START * max(typical, _SPARSE * sizes / design.count) * (high - low) * usual_share

    def begin(place: slice) -> Barrier:
        return Barrier(residuals[place], shares[place], low, high, curvature, level)

    path = _Path(design, residuals, begin, curvature > 0)
    width, least_slope = (high - low) * float(shares.sum()) / count, min(-low, high) * usual_share
    normal: FloatArray | None = None
    best, inherited = Solution(coef, path.advance(coef)[0] / count), goal.rounding(coef)
    # If y is mostly zero, residuals and weights can vanish together, and leave no scale to stop at.
    least, best_gap = _SPARSE * typical_size(residuals[residuals != 0]), best.gap
    for steps in range(_MOST_STEPS):
        scale = goal.tame(max(typical, least), coef)
        steepness = min(width, scale) if curvature else width
        enough = steepness * (precision * scale + goal.rounding(coef) / 4)
        if best_gap <= max(goal.deficiency, enough):
            break
        if not path.products / count > _SPENT * max(enough, EPS * best_gap):
            break
        if (step := path.step(coef, bold=steps < _BOLD_STEPS)) is None:
            break
        coef, normal = step.coef, _blend(normal, step.normal, _STRIDE * path.lengths[0])
        gap, lines, unbalanced = path.advance(coef)
        typical = typical_size(residuals)
        if normal is not None:
            balanced = whitening.whiten(normal)
            unbalanced -= balanced
            gap += region.slack(normal, coef)
            if whitening.rank < len(coef):
                gap += float(abs(normal - balanced @ whitening.factor) @ abs(coef))
        # An imbalance that is mere rounding is charged over a move as large as the residuals.
        imbalance, total = length(unbalanced), gap + lines
        share = imbalance_share(imbalance, least_slope, curvature, total)
        gap = gap / count + imbalance * min(typical, scale) / math.sqrt(count)
        proven = gap + share * total / count if share > goal.tolerance else gap
        if proven < best_gap:
            best = Solution(coef, gap, None, imbalance, steepness * scale, inherited)
            best_gap = proven
    return best


def _blend(old: FloatArray | None, new: FloatArray | None, share: float) -> FloatArray | None:
    """`share` of the way from one normal to another. None is zero."""
    if old is None:
        return None if new is None else share * new
    return old + share * (-old if new is None else new - old)


class _Path:
    """A barrier for each block of a design, and the passes that move them all."""

    def __init__(
        self, design: Design, residuals: FloatArray, begin: Callable[[slice], Barrier], curved: bool
    ) -> None:
        self._design, self._residuals, self._curved = design, residuals, curved
        self._barriers = dict(design.map(lambda rows: (rows.place.start, begin(rows.place))))
        # The longest steps of the slopes and of the multipliers, and the sum of the products of
        # distance and multiplier.
        self.lengths, self.products = (0.0, 0.0), 0.0

    def _barrier(self, rows: Rows) -> Barrier:
        return self._barriers[rows.place.start]

    def advance(self, coef: FloatArray) -> tuple[float, float, FloatArray]:
        """Steps to `coef`. Gives the sums of the gaps, of slope × residual, and of slope × Z."""
        weights, (first, second) = self._design.at(coef), self.lengths

        def of_block(rows: Rows) -> tuple[float | FloatArray, ...]:
            barrier = self._barrier(rows)
            rows.residuals(weights, self._residuals[rows.place])
            sums = barrier.advance(_STRIDE * first, _STRIDE * second)
            return *sums, rows.weighted_sum(barrier.slopes)

        gap, lines, self.products, sums = summed_parts(self._design.map(of_block))
        return gap, lines, self._design.whiten(sums)

    def step(self, coef: FloatArray, bold: bool) -> Step | None:
        """Mehrotra's predictor and corrector, or None if their system is singular."""
        design, barrier = self._design, self._barrier
        score, gram = design.system(
            lambda rows: (barrier(rows).aim(0, False), barrier(rows).weights)
        )
        if (root := _damped_root(gram)) is None:
            return None
        left = max(self._follow(coef, score, root, bold)[1], 0) if bold else _PLAIN_SHRINK
        centre = left * left * left * self.products / (2 * design.count)
        score = design.score(lambda rows: barrier(rows).aim(centre, bold))
        return self._follow(coef, score, root, bold)[0]

    def _follow(
        self, coef: FloatArray, score: FloatArray, root: FloatArray, bold: bool
    ) -> tuple[Step, float]:
        """Newton's step, with slopes that balance its normal, and the share of `products` left."""
        design, goal, barrier = self._design, self._design.goal, self._barrier
        step = goal.region.step(goal.whitening, coef, score, root)
        move = design.along(step.move)
        if step.normal is not None:
            # The weights amplify the constrained solver's error, so refine the balance.
            balanced = goal.whitening.whiten(step.normal)
            for _ in range(2):
                left = design.score(lambda rows: barrier(rows).shift(rows.times(move))) - balanced  # noqa: B023
                move = design.along(solve_upper(root, solve_upper(root, left, True)))
        parts = zip(*design.map(lambda rows: barrier(rows).follow(rows.times(move))), strict=True)
        first, second = 1 / max(next(parts)), 1 / max(next(parts))
        if self._curved or not bold:
            first = second = min(first, second)
        by_slope, by_multiplier, by_both = map(sum, parts)
        self.lengths = first, second
        change = first * by_slope + second * by_multiplier + first * second * by_both
        return step, 1 + change / self.products


def _damped_root(gram: FloatArray) -> FloatArray | None:
    """Cholesky's factor, with the least damping it needs. Ties make the last systems singular."""
    diagonal = gram.ravel("K")[:: len(gram) + 1]
    for damping in _DAMPINGS:
        diagonal *= 1 + damping
        if (root := upper_factor(gram)) is not None:
            return root
    return None
