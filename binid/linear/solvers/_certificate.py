"""What a solver's gap proves, once its imbalance and rounding are accounted for."""

import math

from binid._stats.factors import EPS
from binid.linear._losses import Huber, Loss, plain_loss, slope_range
from binid.linear.solvers._goal import STALL, Goal, Solution
from binid.linear.solvers._interior import imbalance_share
from binid.linear.solvers._least_squares import RISK_ROUNDING
from binid.linear.solvers._problem import WILD


def certify(
    goal: Goal, loss: Loss, solution: Solution, risk: float
) -> tuple[float, float, float, bool]:
    """The gap, its rounding, the predictions' share of that, and whether the gap is too large."""
    problem, deficiency, gap = goal.problem, goal.deficiency, solution.gap
    condition = goal.whitening.condition
    slope = loss.k if isinstance(loss, Huber) else min(map(abs, slope_range(loss) or (1,)))
    doubt = imbalance_share(
        solution.imbalance, slope, isinstance(loss, Huber), risk * problem.count
    )
    if doubt > goal.tolerance:
        gap, doubt = gap + doubt * risk, 0.0
    if math.isfinite(gap):
        gap = min(gap, abs(risk))
    # A wild y must not make light of a gap that matters to all other rows.
    tame = min(abs(risk), WILD * solution.typical)
    error = max(goal.rounding(solution.coef), solution.inherited)
    slope, share = sensitivity(loss, condition, risk, error)
    stall = gap - deficiency if gap - deficiency < STALL * tame else 0.0
    unfinished = not gap - deficiency <= max(slope * error + share * tame, stall)
    if problem.centred:
        error += problem.offset_rounding(problem.restore(solution.coef))
        slope, share = sensitivity(loss, condition, risk, error)
    noise = slope * error
    return gap, max(noise + (share + doubt) * abs(risk), stall), noise, unfinished


def sensitivity(loss: Loss, condition: float, risk: float, error: float) -> tuple[float, float]:
    """How rounding moves the risk: per unit of the predictions' `error`, and as a share of it."""
    plain, share = plain_loss(loss), 16 * EPS * condition
    slope = 1.0 if slope_range(plain) else 2 * math.sqrt(abs(risk)) + 4 * error
    if isinstance(plain, Huber):
        slope = min(slope, plain.k)
    return 4 * slope, 2 * RISK_ROUNDING + (share**2 if plain == "squared" else share)
