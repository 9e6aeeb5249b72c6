"""A user's own growth function H, which is called with one number at a time."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from binid._core.checks import as_float
from binid.guarantees._bounds import Bound

Growth: TypeAlias = Callable[[Any], Any]

# Sample sizes that stand in for n → ∞.
_HORIZONS = (2.0**64, 2.0**128, 2.0**256, 2.0**512, 2.0**1000)
_PROVEN_STEPS = 200


def at_double(growth: Growth, n: float) -> float:
    """H(2n)."""
    if not callable(growth):
        raise TypeError(f"growth must be a function of the sample size; got {growth!r}")
    # A NumPy float overflows to inf, a true if useless bound, where a Python float would raise.
    with np.errstate(over="ignore"):
        value = growth(2 * np.float64(n))
    value = float(value) if isinstance(value, float) else value
    return as_float(f"growth({2 * n:g})", value, 0, math.inf, "[]")


def limiting_slope(growth: Growth) -> float:
    """The limit of H(2n)/n, from above: a growth function is subadditive, so it is the infimum."""
    return min(at_double(growth, n) / n for n in _HORIZONS)


def last_crossing(bound: Bound, growth: Growth, *problem: float) -> float:
    """The n from which the bound stays at or below β, for `problem` = (ε, ρ, δ, β).

    H never falls, so the size that suffices when H is frozen at H(2n) proves every size from
    there up to n. Descending by such steps cannot skip a jump in H. They shrink only if H is
    nearly as steep as the rate, and bisection then ends the search.
    """
    epsilon, rho, deficiency, beta = problem

    def needed(n: float) -> float:
        return bound.sample_complexity(epsilon, rho, deficiency, beta, at_double(growth, n))

    high = next((size for n in _HORIZONS if (size := needed(n)) <= n), math.inf)
    low, steps = 0.0, 0
    while True:
        below = min(high - 1, math.nextafter(high, 0))
        probe = below if steps < _PROVEN_STEPS else (low + high) // 2
        if high == math.inf or not low < probe < high:
            return high
        size = needed(probe)
        low, high = (low, size) if size <= probe else (probe, high)
        steps += 1
