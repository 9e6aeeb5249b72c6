"""The sets that a fit's weights can be held to. An intercept is always free."""

import dataclasses
import reprlib
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import as_float, as_floats, require
from binid._core.results import Frozen
from binid._core.types import Floats
from binid.linear.solvers._region import BallRegion, BoxRegion, Region


@dataclasses.dataclass(frozen=True)
class Ball:
    """The weights whose Euclidean norm is at most `radius`.

    Parameters
    ----------
    radius
        A positive number.
    """

    radius: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "radius", as_float("radius", self.radius, 0))


@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Box(Frozen):
    """The weights between `low` and `high`.

    Parameters
    ----------
    low, high
        A number, or one per weight. An infinite end is open, and equal ends fix a weight.
    """

    _summary = ("low", "high")

    low: Floats
    high: Floats

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        low, high = as_floats("low", low, ends="[)"), as_floats("high", high, ends="(]")
        if max(low.ndim, high.ndim) > 1 or (low.ndim and high.ndim and low.shape != high.shape):
            raise ValueError(
                "low and high must each be a number or have one entry per weight;"
                f" got shapes {low.shape} and {high.shape}"
            )
        require("low", low, low <= high, "at most high")
        self.__setstate__({"low": np.array(low), "high": np.array(high)})


Constraint: TypeAlias = Ball | Box | None


def as_region(constraint: Constraint, dim: int, intercept: bool) -> Region:
    """The region for `dim` weights, the last of which may be the intercept."""
    held = dim - intercept
    if constraint is None:
        return Region(~np.zeros(dim, bool))
    if isinstance(constraint, Ball):
        return BallRegion(constraint.radius, dim, held)
    if not isinstance(constraint, Box):
        raise TypeError(f"constraint must be None, a Ball or a Box; got {reprlib.repr(constraint)}")
    low, high = np.empty(dim), np.empty(dim)
    low[-1], high[-1] = -np.inf, np.inf
    for ends, given in ((low, constraint.low), (high, constraint.high)):
        if isinstance(given, np.ndarray) and len(given) != held:
            raise ValueError(
                f"constraint must have ends for {held} weights; got shape {given.shape}"
            )
        ends[:held] = given
    return BoxRegion(low, high)
