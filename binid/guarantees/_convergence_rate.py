"""The exponential rate of the worst-case bounds."""

from numpy.typing import ArrayLike

from binid._core.types import Floats
from binid.guarantees._bounds import Formula
from binid.guarantees._growth_bound import Growth, limiting_slope
from binid.guarantees._operands import as_target, elementwise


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
    rate = elementwise(Formula("rate"), as_target(epsilon, rho, deficiency))
    return rate if growth is None else rate - limiting_slope(growth)
