"""Bounds on misidentification that hold for every distribution with a given moment ρ.

Equation numbers are those of Fozunbal, Hans and Schafer, "System identification with unbounded
loss functions under algorithmic deficiency".
"""

import functools
import math
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import as_choice, as_flag
from binid._core.types import Floats
from binid.guarantees._bounds import METHODS, Bound
from binid.guarantees._growth import Growth, at_double, last_crossing, limiting_slope
from binid.guarantees._operands import (
    Counts,
    as_counts,
    as_operand,
    as_scale,
    as_target,
    as_whole,
    elementwise,
)

Method: TypeAlias = Literal["erm", "truncated", "published"]

# ξ and the rate are the same under every bound.
_ANY_BOUND = Bound("erm", 0)


def _as_size(n: ArrayLike) -> Floats:
    return as_operand("n", n, 1, math.inf, "[)")


def _loss_class(
    method: str, dim: ArrayLike | None, vc_dim: ArrayLike | None, growth: Growth | None
) -> tuple[Bound, dict[str, Floats]]:
    """The bound, and its operand for the size of the class unless `growth` gives that."""
    as_choice("method", method, METHODS)
    if (given := (dim is not None) + (vc_dim is not None) + (growth is not None)) != 1:
        raise TypeError(f"exactly one of dim, vc_dim and growth must be given; got {given}")
    if dim is not None:
        return Bound(method, 1 if method == "published" else 2), {"dim": as_whole("dim", dim) + 1}
    if vc_dim is not None:
        return Bound(method, 1), {"vc_dim": as_whole("vc_dim", vc_dim)}
    return Bound(method, 0), {}


def _growth_operand(growth: Growth, n: Floats) -> dict[str, Floats]:
    each = np.vectorize(functools.partial(at_double, growth), otypes=[float])
    return {"growth(2n)": elementwise(each, {"n": n})}


def xi(epsilon: ArrayLike, rho: ArrayLike, *, deficiency: ArrayLike = 0.0) -> Floats:
    """The root ξ ≥ 1 of ξ² = 1 − ln((ε − δ) / 2ρξ) / 2, eq. (15). The arguments broadcast.

    Parameters
    ----------
    epsilon, rho, deficiency
        As in `failure_probability`.
    """
    return elementwise(_ANY_BOUND.xi, as_target(epsilon, rho, deficiency))


def convergence_rate(
    epsilon: ArrayLike, rho: ArrayLike, *, deficiency: ArrayLike = 0.0, growth: Growth | None = None
) -> Floats:
    """The exponent per sample, α = (ε − δ)² / 16ρ²ξ², eq. (18). The arguments broadcast.

    The bound for the truncated loss falls like exp(−αn). That for plain minimisation has a
    second term, which falls only like 1/n.

    Parameters
    ----------
    epsilon, rho, deficiency
        As in `failure_probability`.
    growth
        A growth function H, as in `failure_probability`. The result is then α − lim H(2n)/n,
        eq. (16), and promises nothing unless it is positive.
    """
    rate = elementwise(_ANY_BOUND.rate, as_target(epsilon, rho, deficiency))
    return rate if growth is None else rate - limiting_slope(growth)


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
    method = "erm" if as_flag("two_sided", two_sided) else "published"
    bound, size = _loss_class(method, dim, vc_dim, None)
    return elementwise(bound.growth, {"n": _as_size(n), **size})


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
    bound, size = _loss_class(method, dim, vc_dim, growth)
    operands = {**as_target(epsilon, rho, deficiency), "n": _as_size(n), **size}
    if growth is not None:
        operands |= _growth_operand(growth, operands["n"])
    return elementwise(bound.failure_probability, operands)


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
    bound, size = _loss_class(method, dim, vc_dim, growth)
    operands = {**as_target(epsilon, rho, deficiency), "beta": as_operand("beta", beta, 0, 1)}
    if growth is None:
        return as_counts(elementwise(bound.sample_complexity, operands | size))
    each = np.vectorize(functools.partial(last_crossing, bound, growth), otypes=[float])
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
    bound, size = _loss_class(method, dim, vc_dim, growth)
    operands = {"n": _as_size(n), **as_scale(rho, deficiency)}
    operands |= {"beta": as_operand("beta", beta, 0, 1), **size}
    if growth is not None:
        operands |= _growth_operand(growth, operands["n"])
    return elementwise(bound.accuracy, operands)
