"""A minimum of the risk, and membership in the set (5) of Fozunbal, Hans and Schafer."""

import dataclasses
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import as_floats
from binid._core.status import Status
from binid._core.types import BoolArray, Bools, FloatArray
from binid._core.workers import Workers, as_workers
from binid.linear._dataset import Dataset
from binid.linear._empirical_risk import as_candidates, mean_losses
from binid.linear._inputs import RegressorsLike
from binid.linear._losses import (
    Loss,
    loss_changes,
    loss_values,
)
from binid.linear._rows import Rows
from binid.linear._weights import Weights
from binid.linear.solvers._constraints import Constraint, as_region
from binid.linear.solvers._problem import WILD, typical_size

# Data on which the fit's risk differs by this share, beyond rounding, are not those it came from.
_SAME_RISK = 1e-6


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RiskMinimum(Weights):
    """The weights that `minimize_risk` found, and how close to the minimum they provably are.

    Attributes
    ----------
    coef, intercept
        The weights, and the constant term: 0 unless one was fitted.
    stderr, cov, low, high
        NaN and ±inf: a minimum says nothing of the noise. See `guarantees.confidence_region`.
    risk
        Their empirical risk.
    gap
        A bound on `risk` minus the lowest risk under the constraint, up to rounding and on the
        numerical rank. It is infinite for the user's own loss.
    rounding
        How far rounding may move `risk` and `gap`.
    rank, n
        The numerical rank of X, with the intercept's column, and the number of rows used.
    loss, constraint, deficiency, fitted_intercept
        The problem that was solved.
    status
        `Status.UNFINISHED` if `gap` exceeds `deficiency` by more than `rounding`; it still holds.
        `Status.NOT_UNIQUE` if the rank is short: `coef` is then one of the minimisers.
    """

    _summary = ("coef", "intercept", "risk", "gap", "status")
    _columns = (*Weights._columns, "risk", "gap")

    risk: float
    gap: float
    rounding: float
    rank: int
    loss: Loss
    constraint: Constraint
    deficiency: float
    # The share of `rounding` that comes from the predictions.
    _noise: float = 0.0

    def contains(
        self,
        X: RegressorsLike,
        y: ArrayLike,
        coef: ArrayLike,
        *,
        intercept: ArrayLike | None = None,
        workers: Workers = 1,
    ) -> bool | BoolArray:
        """Whether `coef` meets the constraint, and is proven within `deficiency` of the minimum.

        That is, whether its risk is at most ``risk - gap + deficiency``, up to `rounding`.
        Where a wild y makes that rounding large, the losses are compared row by row.

        Parameters
        ----------
        X, y
            The data that was fitted.
        coef
            One candidate of shape (dim,), or k of them in shape (k, dim).
        intercept
            A number, or one per candidate. By default the fitted one.
        workers
            A thread count or an executor, as for `empirical_risk`.
        """
        coef = as_floats("coef", coef)
        levels = as_floats("intercept", self.intercept if intercept is None else intercept)
        data, dim = Dataset.checked(X, y, self.fitted_intercept), len(self.coef)
        if (shape := (data.count, data.X.dim - data.X.intercept)) != (self.n, dim):
            raise ValueError(f"X must be the data that was fitted, {(self.n, dim)}; got {shape}")
        candidates = as_candidates(data.X, coef, levels)
        members = as_region(self.constraint, dim, False).holds(candidates[:, :dim])
        if not self.fitted_intercept:
            members &= levels == 0
        room = self.deficiency - self.gap
        fitted = np.append(self.coef, self.intercept)[: data.X.dim]
        risks = mean_losses(data, np.vstack([candidates, fitted]), self.loss, as_workers(workers))
        same = math.isclose(risks[-1], self.risk, rel_tol=_SAME_RISK, abs_tol=4 * self.rounding)
        if not same and math.isfinite(self.gap):
            raise ValueError(
                f"X and y must be the data that was fitted, where coef has a risk of {self.risk};"
                f" got a risk of {risks[-1]}"
            )
        members &= risks[:-1] <= self.risk + room + 2 * self.rounding
        if members.any() and self.risk:
            members[members] = self._pass_row_by_row(data, fitted, candidates[members], room)
        return members if coef.ndim == 2 else bool(members[0])

    def _pass_row_by_row(
        self, data: Dataset, fitted: FloatArray, candidates: FloatArray, room: float
    ) -> Bools:
        """Whether the risks exceed the fit's by at most `room`, where their sums cannot tell."""
        picks = data.picks()
        predictions = data.X.take(picks) @ fitted
        sizes = (loss_values(self.loss, r) for r in (predictions, data.y[picks] - predictions))
        tame = WILD * min(map(typical_size, sizes))
        if self.risk <= tame:
            return True
        excess = excess_losses(data, self.loss, fitted, candidates) / data.count
        rounding = self._noise + self.rounding * tame / self.risk
        return excess <= (room if self.has(Status.UNFINISHED) else max(room, 0)) + 2 * rounding


def excess_losses(
    blocks: Iterable[Rows], loss: Loss, coef: FloatArray, others: FloatArray
) -> FloatArray:
    """The total loss of each of `others` less that of `coef`, which no wild y swamps."""
    excess = np.zeros(len(others))
    for rows in blocks:
        residuals = rows.residuals(coef)
        for index, move in enumerate(others - coef):
            excess[index] += loss_changes(loss, residuals, rows.times(move)).sum()
    return excess
