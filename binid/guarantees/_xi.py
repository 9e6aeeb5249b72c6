"""The root ξ that the rate of the worst-case bounds is made of."""

from numpy.typing import ArrayLike

from binid._core.types import Floats
from binid.guarantees._bounds import Formula
from binid.guarantees._operands import as_target, elementwise


def xi(epsilon: ArrayLike, rho: ArrayLike, *, deficiency: ArrayLike = 0.0) -> Floats:
    """The root ξ ≥ 1 of ξ² = 1 − ln((ε − δ) / 2ρξ) / 2, eq. (15). The arguments broadcast.

    Parameters
    ----------
    epsilon, rho, deficiency
        As in `failure_probability`.
    """
    return elementwise(Formula("xi"), as_target(epsilon, rho, deficiency))
