"""The bound of `failure_probability`, solved for ε."""

from numpy.typing import ArrayLike

from binid._core.types import Floats
from binid.guarantees._failure_probability import Method, chosen_bound, growth_operand
from binid.guarantees._growth_bound import Growth
from binid.guarantees._operands import (
    as_operand,
    as_rho_and_delta,
    as_size,
    elementwise,
)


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
    formula, size = chosen_bound("accuracy", method, dim, vc_dim, growth)
    operands = {"n": as_size(n), **as_rho_and_delta(rho, deficiency)}
    operands["beta"] = as_operand("beta", beta, 0, 1)
    return elementwise(formula, operands | (size or growth_operand(growth, operands["n"])))
