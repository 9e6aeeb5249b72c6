"""Local minima of losses that need not be convex: truncated ones, and the user's own."""

import dataclasses

import numpy as np

from binid._core.types import FloatArray
from binid._stats.factors import EPS, cholesky
from binid.linear._empirical_risk import total_loss
from binid.linear._losses import Huber, Loss, Truncated, loss_values, plain_loss
from binid.linear._rows import Rows
from binid.linear.solvers._design import Design
from binid.linear.solvers._goal import Goal
from binid.linear.solvers._problem import typical_size
from binid.linear.solvers._region import Step

# A user's loss is differenced over this share of the residual: about the cube root of rounding.
_DIFFERENCE = 1e-5
# A step has no digits beyond this condition number. The damping keeps reweighted ones below it.
_WORST_CONDITION, _DAMPING = 1e8, 1e-14
# Reweighting converges only linearly. Its step is the last resort, so it is halved the more often.
_MOST_STEPS, _NEWTON_TRIALS, _REWEIGHTED_TRIALS = 500, 2, 30


def derivatives(loss: Loss, residuals: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The loss's slope and curvature at each residual, and the curvature of a bounding parabola."""
    plain = plain_loss(loss)
    if isinstance(plain, Huber):
        bound = plain.k / np.maximum(abs(residuals), plain.k)
        slope, curvature = bound * residuals, 1.0 * (bound == 1)
    elif plain == "squared":
        slope = 2 * residuals
        bound = curvature = np.full(len(residuals), 2.0)
    else:
        step = _DIFFERENCE * (
            abs(residuals) + (typical_size(residuals) or abs(residuals).max() or 1)
        )
        below, at, above = (loss_values(plain, residuals + side * step) for side in (-1, 0, 1))
        slope, curvature = (above - below) / (2 * step), (above - 2 * at + below) / step**2
        bound = np.maximum(abs(slope) / np.maximum(abs(residuals), step), curvature)
    if not isinstance(loss, Truncated):
        return slope, curvature, bound
    damping = truncation_weights(loss, residuals)
    slope = slope * damping
    return slope, curvature * damping - loss.lam * slope**2, bound * damping


def truncation_weights(loss: Truncated, residuals: FloatArray) -> FloatArray:
    """The slope of the truncation against the plain loss."""
    return 1 / (1 + loss.lam * loss_values(loss.loss, residuals))


@dataclasses.dataclass(frozen=True)
class Descent:
    """Newton's method where it descends, and reweighted least squares elsewhere."""

    goal: Goal
    loss: Loss

    def total(self, coef: FloatArray) -> float:
        """The sum of the losses."""
        return sum(self.goal.problem.map(lambda rows: total_loss(self.loss, rows, coef)))

    def step(
        self, coef: FloatArray, newton: bool = False, weights: FloatArray | None = None
    ) -> Step | None:
        """One step for the sum of weights × loss, or None if its model has no minimum."""
        whitening = self.goal.whitening

        def model(rows: Rows) -> tuple[FloatArray, FloatArray]:
            slope, curvature, bound = derivatives(self.loss, rows.residuals(coef))
            share = 1.0 if weights is None else weights[rows.place]
            return slope * share, (curvature if newton else bound) * share

        score, hessian = Design(self.goal).system(model)
        if not newton:
            hessian += _DAMPING * hessian.trace() * np.eye(whitening.rank)
        if not (found := cholesky(hessian, _WORST_CONDITION)):
            return None
        return self.goal.region.step(whitening, coef, score, found[0])

    def run(self, coef: FloatArray) -> FloatArray:
        """Descends from `coef` until no step gains more than rounding."""
        total = self.total(coef)
        for _ in range(_MOST_STEPS):
            better = self._improve(coef, total, True) or self._improve(coef, total, False)
            if better is None:
                break
            gain, (coef, total) = total - better[1], better
            if gain <= 4 * EPS * abs(total):
                break
        return coef

    def _improve(
        self, coef: FloatArray, total: float, newton: bool
    ) -> tuple[FloatArray, float] | None:
        if (step := self.step(coef, newton)) is None:
            return None
        # Rounding hides the gain of the last Newton step, which still doubles the digits.
        trial, slack = step.coef, 4 * EPS * abs(total) * (step.size <= 1e3 * EPS * abs(total))
        for _ in range(1 if slack else _NEWTON_TRIALS if newton else _REWEIGHTED_TRIALS):
            if (reached := self.total(trial)) < total + slack:
                return trial, reached
            trial = (coef + trial) / 2
        return None
