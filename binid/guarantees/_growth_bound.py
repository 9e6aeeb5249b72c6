"""The growth function H: Lemma 4.1, or the user's own, which takes one number at a time."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import as_flag, as_float
from binid._core.types import Floats
from binid.guarantees._bounds import Formula
from binid.guarantees._operands import as_size, as_whole, elementwise

Growth: TypeAlias = Callable[[Any], Any]

# Sample sizes that stand in for n → ∞.
HORIZONS = (2.0**64, 2.0**128, 2.0**256, 2.0**512, 2.0**1000)


def growth_bound(
    n: ArrayLike,
    dim: ArrayLike | None = None,
    *,
    two_sided: bool = True,
    vc_dim: ArrayLike | None = None,
) -> Floats:
    """A bound on H(n), the logarithm of the number of ways that the losses can split n rows.

    With h = dim + 1 it is h (ln(2n/h) + 1), or n ln 2 where that is smaller or n ≤ h. The
    arguments broadcast.

    Parameters
    ----------
    n
        The number of rows.
    dim, vc_dim
        One of the two, as in `failure_probability`.
    two_sided
        False gives Lemma 4.1, h (ln(n/h) + 1), which needs a loss that is monotone in the
        residual. `vc_dim` always gives that form, with h = `vc_dim`.
    """
    sides, size = loss_class(dim, vc_dim, None, as_flag("two_sided", two_sided))
    return elementwise(Formula("growth", sides=sides), {"n": as_size(n), **size})


def loss_class(
    dim: ArrayLike | None, vc_dim: ArrayLike | None, growth: Growth | None, two_sided: bool
) -> tuple[int, dict[str, Floats]]:
    """The half-spaces in a level set, and the size of their class unless `growth` gives H."""
    if (given := (dim is not None) + (vc_dim is not None) + (growth is not None)) != 1:
        raise TypeError(f"exactly one of dim, vc_dim and growth must be given; got {given}")
    if dim is not None:
        return 1 + two_sided, {"dim": as_whole("dim", dim) + 1}
    return (0, {}) if vc_dim is None else (1, {"vc_dim": as_whole("vc_dim", vc_dim)})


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
    return min(at_double(growth, n) / n for n in HORIZONS)
