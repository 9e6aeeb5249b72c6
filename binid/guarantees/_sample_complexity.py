"""The bound of `failure_probability`, solved for n."""

import functools
import math

import numpy as np
from numpy.typing import ArrayLike

from binid.guarantees._bounds import Formula
from binid.guarantees._failure_probability import Method, chosen_bound
from binid.guarantees._growth_bound import HORIZONS, Growth, at_double
from binid.guarantees._operands import (
    Counts,
    as_counts,
    as_operand,
    as_target,
    elementwise,
)

# Calls of the user's H after which steps that cannot skip a jump give way to bisection.
_PROVEN_STEPS = 200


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
    formula, size = chosen_bound("sample_complexity", method, dim, vc_dim, growth)
    operands = {**as_target(epsilon, rho, deficiency), "beta": as_operand("beta", beta, 0, 1)}
    if growth is None:
        return as_counts(elementwise(formula, operands | size))
    each = np.vectorize(functools.partial(_last_crossing, formula, growth), otypes=[float])
    with np.errstate(all="ignore"):
        return as_counts(elementwise(each, operands))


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
