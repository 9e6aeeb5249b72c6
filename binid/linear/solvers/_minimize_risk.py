"""Minimising the empirical risk: the public call, and the choice of a solver and its start."""

import dataclasses
import math

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import as_float
from binid._core.status import Status
from binid._core.types import FloatArray
from binid._core.workers import as_threads, progress_bar
from binid._stats.factors import EPS
from binid._stats.whitening import GRAM_CONDITION, find_whitening
from binid.linear._dataset import Dataset
from binid.linear._empirical_risk import mean_losses
from binid.linear._inputs import RegressorsLike
from binid.linear._losses import (
    Huber,
    Loss,
    Truncated,
    as_loss,
    plain_loss,
    slope_range,
)
from binid.linear._weights import lags_of
from binid.linear.solvers._certificate import certify, sensitivity
from binid.linear.solvers._constraints import Constraint, as_region
from binid.linear.solvers._descent import Descent
from binid.linear.solvers._goal import STALL, Goal, Solution
from binid.linear.solvers._huber import fit_huber
from binid.linear.solvers._least_squares import PLAIN_CONDITION, least_squares
from binid.linear.solvers._passes import Passes
from binid.linear.solvers._problem import Problem
from binid.linear.solvers._quantile import fit_quantile
from binid.linear.solvers._risk_minimum import RiskMinimum, excess_losses
from binid.linear.solvers._tiny import tiny_fit
from binid.linear.solvers._truncated import fit_truncated

# The solvers hold a few dim × dim matrices.
MOST_WEIGHTS = 10_000
# A start this many times the size of the solution costs it too many digits.
_FAR = 100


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
        goal = Goal(problem, find_whitening(problem), region, deficiency, unit)
        solution = _solve(goal, loss)
    coef, risk = problem.restore(solution.coef), solution.risk
    if risk is None or problem.centred:
        risk = float(mean_losses(data, coef[None], loss, threads)[0])
    if not math.isfinite(risk):
        raise ValueError(
            f"the risk must be finite; got {risk} with loss={loss!r} and constraint={constraint!r}"
        )
    return coef, risk, goal.whitening.rank, certify(goal, loss, solution, risk)


def _causes(loss: Loss) -> dict[Status, str]:
    if callable(plain_loss(loss)):
        cause = "coef is a local minimum, and no bound is known for a loss of your own"
    elif isinstance(loss, Truncated):
        cause = "coef is a local minimum; only a small lam and a tight constraint narrow the gap"
    else:
        cause = "rounding kept the gap above the deficiency: allow more, or fit fewer weights"
    return {Status.UNFINISHED: cause}


def _solve(goal: Goal, loss: Loss) -> Solution:
    if loss == "squared":
        return least_squares(goal)
    if isinstance(loss, Truncated) and goal.whitening.rank:
        return fit_truncated(goal, loss, lambda plain: _solve(goal, plain).coef)
    # A long move in ill-conditioned coordinates would leave an error that no gap shows.
    start = least_squares(goal, rough=goal.whitening.condition < GRAM_CONDITION).coef
    if goal.whitening.rank == 0:
        return Solution(start, 0.0)
    # A wild y drags least squares far away, and a solver is only as exact as its start allows.
    if callable(loss) and goal.rounding(start) > _FAR * EPS * goal.level:
        robust, total = _solve(goal, "absolute").coef, Descent(goal, loss).total
        start = min(robust, start, key=total)
    solution = _solve_from(goal, start, loss)
    while (far := goal.rounding(start) / _FAR) > goal.rounding(
        solution.coef
    ) and far > EPS * goal.level:
        start, solution = solution.coef, _solve_from(goal, solution.coef, loss)
    if slope_range(loss) and goal.rounding(solution.coef) < STALL * EPS * goal.level:
        return _solve_without_scale(goal, solution, loss)
    return solution


def _solve_without_scale(goal: Goal, rough: Solution, loss: Loss) -> Solution:
    """Each y is zero or wild. So the constraint sets the size of the weights, or they are zero."""
    held = np.where(goal.region.free, 0.0, rough.coef)
    unit = goal.rounding(held) / EPS
    found = _solve_from(dataclasses.replace(goal, unit=unit), held, loss) if unit else rough
    origin = goal.region.project(np.zeros((1, len(held))))
    if excess_losses(goal.problem, loss, found.coef, origin)[0] <= 0:
        found.coef = origin[0]
    return found


def _solve_from(goal: Goal, start: FloatArray, loss: Loss) -> Solution:
    if isinstance(loss, Huber):
        return fit_huber(goal, start, loss)
    if slopes := slope_range(loss):
        return fit_quantile(goal, start, *slopes)
    return Solution(Descent(goal, loss).run(start), math.inf)
