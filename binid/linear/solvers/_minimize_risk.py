"""Minimising the empirical risk, with a proof of membership in the set (5) of Fozunbal et al."""

import dataclasses
import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import as_float, as_floats
from binid._core.status import Status
from binid._core.types import BoolArray, Bools, FloatArray
from binid._core.workers import Workers, as_threads, as_workers, progress_bar
from binid._stats.factors import EPS
from binid._stats.whitening import GRAM_CONDITION, find_whitening
from binid.linear._dataset import Dataset
from binid.linear._empirical_risk import as_candidates, mean_losses
from binid.linear._inputs import RegressorsLike
from binid.linear._losses import (
    Huber,
    Loss,
    Truncated,
    as_loss,
    loss_changes,
    loss_values,
    plain_loss,
    slope_range,
)
from binid.linear._rows import Rows
from binid.linear._weights import Weights, lags_of
from binid.linear.solvers._certificate import certify, sensitivity
from binid.linear.solvers._constraints import Constraint, as_region
from binid.linear.solvers._descent import Descent
from binid.linear.solvers._huber import fit_huber
from binid.linear.solvers._least_squares import PLAIN_CONDITION, least_squares
from binid.linear.solvers._passes import Passes
from binid.linear.solvers._problem import WILD, Problem, typical_size
from binid.linear.solvers._quantile import fit_quantile
from binid.linear.solvers._task import STALL, Solution, Task
from binid.linear.solvers._tiny import tiny_fit
from binid.linear.solvers._truncated import fit_truncated

# The solvers hold a few dim × dim matrices.
MOST_WEIGHTS = 10_000
# A start this many times the size of the solution costs it too many digits.
_FAR = 100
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
        `Status.UNFINISHED` if `gap` exceeds `deficiency` by more than `rounding`, and
        `Status.NOT_UNIQUE` if the rank is short.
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
        excess = _excess(data, self.loss, fitted, candidates) / data.count
        rounding = self._noise + self.rounding * tame / self.risk
        return excess <= (room if self.has(Status.UNFINISHED) else max(room, 0)) + 2 * rounding


def _excess(blocks: Iterable[Rows], loss: Loss, coef: FloatArray, others: FloatArray) -> FloatArray:
    """The total loss of each of `others` less that of `coef`, which no wild y swamps."""
    excess = np.zeros(len(others))
    for rows in blocks:
        residuals = rows.residuals(coef)
        for index, move in enumerate(others - coef):
            excess[index] += loss_changes(loss, residuals, rows.times(move)).sum()
    return excess


def minimize_risk(
    X: RegressorsLike,
    y: ArrayLike,
    *,
    loss: Loss = "squared",
    constraint: Constraint = None,
    deficiency: float = 0.0,
    intercept: bool = False,
    workers: int = 1,
    progress: bool = False,
) -> RiskMinimum:
    """The weights with the lowest `empirical_risk`, and a proven bound on what is left to gain.

    The solver stops once that bound, the duality gap, is within `deficiency`. A truncated loss is
    not convex, so its gap may stay open. The user's own loss gets a local minimum and no bound.

    Parameters
    ----------
    X
        An (n, dim) array, one column of shape (n,), or `Lagged`; at most 10,000 weights.
    y
        One target per sample. The rows of masked ones are left out.
    loss
        "squared", "absolute", `Huber`, `Pinball`, `Truncated`, or a function that maps a vector of
        residuals to their losses.
    constraint
        None, or a `Ball` or `Box` that holds the weights. It leaves the intercept free.
    deficiency
        How far above the minimum the risk may stay. 0 means working precision.
    intercept
        Whether to fit a constant term too.
    workers
        A thread count, on which the result does not depend. A `loss` of your own runs on the
        calling thread.
    progress
        Whether to show a count of the blocks of rows that have been read.

    Returns
    -------
    RiskMinimum

    Examples
    --------
    >>> fit = minimize_risk([0, 1, 2, 3, 4], [1, 3, 5, 7, 99], loss="absolute", intercept=True)
    >>> fit.coef.round(9), round(fit.intercept, 9)
    (array([2.]), 1.0)
    """
    data, loss = Dataset.checked(X, y, intercept), as_loss(loss)
    regressors = data.X
    deficiency = as_float("deficiency", deficiency, 0, ends="[)")
    threads = as_threads(workers)
    dim = regressors.dim - regressors.intercept
    if dim > MOST_WEIGHTS:
        raise ValueError(f"X must have at most {MOST_WEIGHTS} columns; got {dim}")
    simple = loss == "squared" and constraint is None and data.kept is None and progress is False
    if simple and (tiny := tiny_fit(regressors, data.y)):
        (coef, risk, gap, size), rank, unfinished = tiny, regressors.dim, False
        slope, share = sensitivity(loss, PLAIN_CONDITION, risk, EPS * size)
        noise = slope * EPS * size
        rounding = noise + share * risk
    else:
        coef, risk, rank, (gap, rounding, noise, unfinished) = _minimum(
            data, loss, constraint, deficiency, threads, progress
        )
    status = Status.OK if rank == regressors.dim else Status.NOT_UNIQUE
    return RiskMinimum(
        coef=coef[:dim],
        intercept=coef[-1] if regressors.intercept else 0.0,
        risk=risk,
        gap=gap,
        rounding=rounding,
        _noise=noise,
        rank=rank,
        n=data.count,
        loss=loss,
        constraint=constraint,
        deficiency=deficiency,
        fitted_intercept=regressors.intercept,
        status=status | Status.UNFINISHED if unfinished else status,
        _causes=_causes(loss) if unfinished else None,
        **lags_of(X),
    )


def _minimum(
    data: Dataset,
    loss: Loss,
    constraint: Constraint,
    deficiency: float,
    threads: int,
    progress: bool,
) -> tuple[FloatArray, float, int, tuple[float, float, float, bool]]:
    """The weights, their risk, the rank, and what `certify` says."""
    region, plain = as_region(constraint, data.X.dim, data.X.intercept), plain_loss(loss)
    # Bad numbers show in the first sums and get their own message there.
    with np.errstate(all="ignore"), progress_bar(progress, None) as report:
        passes = Passes(data.X.dim, 1 if callable(plain) else threads, report if progress else None)
        problem = Problem(data, region.free, passes)
        unit = plain.k if isinstance(plain, Huber) else math.inf
        task = Task(problem, find_whitening(problem), region, deficiency, unit)
        solution = _solve(task, loss)
    coef, risk = problem.restore(solution.coef), solution.risk
    if risk is None or problem.centred:
        risk = float(mean_losses(data, coef[None], loss, threads)[0])
    if not math.isfinite(risk):
        raise ValueError(
            f"the risk must be finite; got {risk} with loss={loss!r} and constraint={constraint!r}"
        )
    return coef, risk, task.whitening.rank, certify(task, loss, solution, risk)


def _causes(loss: Loss) -> dict[Status, str]:
    if callable(plain_loss(loss)):
        cause = "coef is a local minimum, and no bound is known for a loss of your own"
    elif isinstance(loss, Truncated):
        cause = "coef is a local minimum; only a small lam and a tight constraint narrow the gap"
    else:
        cause = "rounding kept the gap above the deficiency: allow more, or fit fewer weights"
    return {Status.UNFINISHED: cause}


def _solve(task: Task, loss: Loss) -> Solution:
    if loss == "squared":
        return least_squares(task)
    if isinstance(loss, Truncated) and task.whitening.rank:
        return fit_truncated(task, loss, lambda plain: _solve(task, plain).coef)
    # A long move in ill-conditioned coordinates would leave an error that no gap shows.
    start = least_squares(task, rough=task.whitening.condition < GRAM_CONDITION).coef
    if task.whitening.rank == 0:
        return Solution(start, 0.0)
    # A wild y drags least squares far away, and a solver is only as exact as its start allows.
    if callable(loss) and task.rounding(start) > _FAR * EPS * task.level:
        robust, total = _solve(task, "absolute").coef, Descent(task, loss).total
        start = min(robust, start, key=total)
    solution = _solve_from(task, start, loss)
    while (far := task.rounding(start) / _FAR) > task.rounding(
        solution.coef
    ) and far > EPS * task.level:
        start, solution = solution.coef, _solve_from(task, solution.coef, loss)
    if slope_range(loss) and task.rounding(solution.coef) < STALL * EPS * task.level:
        return _solve_without_scale(task, solution, loss)
    return solution


def _solve_without_scale(task: Task, rough: Solution, loss: Loss) -> Solution:
    """Each y is zero or wild. So the constraint sets the size of the weights, or they are zero."""
    held = np.where(task.region.free, 0.0, rough.coef)
    unit = task.rounding(held) / EPS
    found = _solve_from(dataclasses.replace(task, unit=unit), held, loss) if unit else rough
    origin = task.region.project(np.zeros((1, len(held))))
    if _excess(task.problem, loss, found.coef, origin)[0] <= 0:
        found.coef = origin[0]
    return found


def _solve_from(task: Task, start: FloatArray, loss: Loss) -> Solution:
    if isinstance(loss, Huber):
        return fit_huber(task, start, loss)
    if slopes := slope_range(loss):
        return fit_quantile(task, start, *slopes)
    return Solution(Descent(task, loss).run(start), math.inf)
