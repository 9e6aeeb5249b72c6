"""The shapes that a response curve, or the noise's distribution, may have; see `csrc/links.h`."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy

from binid._core.checks import as_choice
from binid._core.types import FloatArray


class Link(NamedTuple):
    """A standard distribution F. Compiled code knows it by its `code`."""

    name: str
    code: int
    cdf: Callable[[Any], FloatArray]
    quantile: Callable[[Any], FloatArray]
    deviation: float

    def __reduce__(self) -> tuple[Any, ...]:
        return as_link, (self.name,)


# The lambdas put off the import of `scipy.special` until it is needed.
_TABLE = (
    Link(
        "normal",
        code=0,
        cdf=lambda z: scipy.special.ndtr(z),
        quantile=lambda p: scipy.special.ndtri(p),
        deviation=1.0,
    ),
    Link(
        "logistic",
        code=1,
        cdf=lambda z: scipy.special.expit(z),
        quantile=lambda p: scipy.special.logit(p),
        deviation=math.pi / math.sqrt(3),
    ),
    Link(
        "gumbel",
        code=2,
        cdf=lambda z: -np.expm1(-np.exp(np.minimum(z, 700))),
        quantile=lambda p: np.log(-np.log1p(np.negative(p))),
        deviation=math.pi / math.sqrt(6),
    ),
)
LINKS = {link.name: link for link in _TABLE}


def as_link(model: Any) -> Link:
    """The link that a `model` argument names."""
    return LINKS[as_choice("model", model, LINKS)]
