"""The bound for every distribution with a moment ρ.

Equation numbers are those of Fozunbal, Hans and Schafer, "System identification with unbounded
loss functions under algorithmic deficiency".
"""

import functools
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import as_choice
from binid._core.types import Floats
from binid.guarantees._bounds import METHODS, Formula
from binid.guarantees._growth_bound import Growth, at_double, loss_class
from binid.guarantees._operands import (
    as_size,
    as_target,
    elementwise,
)

Method: TypeAlias = Literal["erm", "truncated", "published"]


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
    formula, size = chosen_bound("failure_probability", method, dim, vc_dim, growth)
    operands = {**as_target(epsilon, rho, deficiency), "n": as_size(n)}
    return elementwise(formula, operands | (size or growth_operand(growth, operands["n"])))


def chosen_bound(
    name: str, method: str, dim: ArrayLike | None, vc_dim: ArrayLike | None, growth: Growth | None
) -> tuple[Formula, dict[str, Floats]]:
    """The formula of that `name`, and the size of the class of losses as its operand."""
    two_sided = as_choice("method", method, METHODS) != "published"
    sides, size = loss_class(dim, vc_dim, growth, two_sided)
    return Formula(name, method, sides), size


def growth_operand(growth: Any, n: Floats) -> dict[str, Floats]:
    """H(2n), in place of the size of the class."""
    each = np.vectorize(functools.partial(at_double, growth), otypes=[float])
    return {"growth(2n)": elementwise(each, {"n": n})}
