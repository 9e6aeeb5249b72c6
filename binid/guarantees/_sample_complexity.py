"""The bound for every distribution with a moment ρ, solved for β, for n and for ε.

Equation numbers are those of Fozunbal, Hans and Schafer, "System identification with unbounded
loss functions under algorithmic deficiency".
"""

import functools
import math
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import as_choice
from binid._core.types import Floats
from binid.guarantees._bounds import METHODS, Formula
from binid.guarantees._growth_bound import HORIZONS, Growth, at_double, loss_class
from binid.guarantees._operands import (
    Counts,
    as_counts,
    as_operand,
    as_scale,
    as_size,
    as_target,
    elementwise,
)

Method: TypeAlias = Literal["erm", "truncated", "published"]

# Calls of the user's H after which steps that cannot skip a jump give way to bisection.
_PROVEN_STEPS = 200


def failure_probability(
    n: ArrayLike,
    epsilon: ArrayLike,
    rho: ArrayLike,
    dim: ArrayLike | None = None,
    *,
    deficiency: ArrayLike = 0.0,
    method: Method = "erm",
    vc_dim: ArrayLike | None = None,
    growth: Growth | None = None,
) -> Floats:
    """A bound on the probability that n independent rows misidentify the system.

    They do so if some candidate within `deficiency` of the least empirical risk has a true risk
    more than `epsilon` above the best. The bound is at most 1. The arguments broadcast.

    Parameters
    ----------
    n
        The number of rows, at least 1.
    epsilon
        The excess risk allowed, ε.
    rho
        A bound ρ on the root mean square of a row's largest possible loss; see `moment`.
    dim
        The number of weights, counting any intercept.
    deficiency
        How far above its minimum the empirical risk may be left, δ. Needs 0 < ε − δ ≤ 2ρ.
    method
        "erm" holds for plain risk minimisation, and "truncated" for minimising
        `truncated_loss`. "published" is eq. (14) as printed, which can be too small.
    vc_dim
        In place of `dim`: the VC dimension of the level sets of the losses.
    growth
        In place of `dim`: a nondecreasing function that takes a sample size, as one float, and
        bounds the logarithm of the number of ways that the level sets can split so many rows.
    """
    formula, size = _bound("failure_probability", method, dim, vc_dim, growth)
    operands = {**as_target(epsilon, rho, deficiency), "n": as_size(n)}
    return elementwise(formula, operands | (size or _growth_operand(growth, operands["n"])))


def sample_complexity(
    epsilon: ArrayLike,
    beta: ArrayLike,
    rho: ArrayLike,
    dim: ArrayLike | None = None,
    *,
    deficiency: ArrayLike = 0.0,
    method: Method = "erm",
    vc_dim: ArrayLike | None = None,
    growth: Growth | None = None,
) -> Counts:
    """The smallest n from which `failure_probability` stays at or below `beta`.

    With `method="published"` this is eq. (19). The arguments broadcast.

    Parameters
    ----------
    beta
        The probability of misidentification allowed, in (0, 1).
    epsilon, rho, dim, deficiency, method, vc_dim, growth
        As in `failure_probability`.

    Returns
    -------
    int or ndarray
        A Python int of any size, or an int64 array; a float64 array if some count is past int64.
        Counts have a double's 15 digits. inf means that no n below 1e308 is enough.

    Examples
    --------
    >>> sample_complexity(0.1, 0.05, 1.0, 8, method="published")
    524035
    """
    formula, size = _bound("sample_complexity", method, dim, vc_dim, growth)
    operands = {**as_target(epsilon, rho, deficiency), "beta": as_operand("beta", beta, 0, 1)}
    if growth is None:
        return as_counts(elementwise(formula, operands | size))
    each = np.vectorize(functools.partial(_last_crossing, formula, growth), otypes=[float])
    with np.errstate(all="ignore"):
        return as_counts(elementwise(each, operands))


def accuracy(
    n: ArrayLike,
    beta: ArrayLike,
    rho: ArrayLike,
    dim: ArrayLike | None = None,
    *,
    deficiency: ArrayLike = 0.0,
    method: Method = "erm",
    vc_dim: ArrayLike | None = None,
    growth: Growth | None = None,
) -> Floats:
    """The smallest ε at which `failure_probability` is at most `beta`.

    It inverts `sample_complexity`, and is inf where n is too small for the bound to prove any ε.
    The arguments broadcast.

    Parameters
    ----------
    beta
        The probability of misidentification allowed, in (0, 1).
    n, rho, dim, deficiency, method, vc_dim, growth
        As in `failure_probability`.
    """
    formula, size = _bound("accuracy", method, dim, vc_dim, growth)
    operands = {"n": as_size(n), **as_scale(rho, deficiency)}
    operands["beta"] = as_operand("beta", beta, 0, 1)
    return elementwise(formula, operands | (size or _growth_operand(growth, operands["n"])))


def _bound(
    name: str, method: str, dim: ArrayLike | None, vc_dim: ArrayLike | None, growth: Growth | None
) -> tuple[Formula, dict[str, Floats]]:
    two_sided = as_choice("method", method, METHODS) != "published"
    sides, size = loss_class(dim, vc_dim, growth, two_sided)
    return Formula(name, method, sides), size


def _growth_operand(growth: Any, n: Floats) -> dict[str, Floats]:
    each = np.vectorize(functools.partial(at_double, growth), otypes=[float])
    return {"growth(2n)": elementwise(each, {"n": n})}


def _last_crossing(formula: Formula, growth: Growth, *problem: float) -> float:
    """The n from which the bound stays at or below β, for `problem` = (ε, ρ, δ, β).

    H never falls, so the size that suffices when H is frozen at H(2n) proves every size from
    there up to n. Descending by such steps cannot skip a jump in H. They shrink only if H is
    nearly as steep as the rate, and bisection then ends the search.
    """

    def needed(n: float) -> float:
        return float(formula(*problem, at_double(growth, n)))

    high = next((size for n in HORIZONS if (size := needed(n)) <= n), math.inf)
    low, steps = 0.0, 0
    while True:
        below = min(high - 1, math.nextafter(high, 0))
        probe = below if steps < _PROVEN_STEPS else (low + high) // 2
        if high == math.inf or not low < probe < high:
            return high
        size = needed(probe)
        low, high = (low, size) if size <= probe else (probe, high)
        steps += 1
