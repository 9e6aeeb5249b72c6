"""The result of one-bit regression."""

import dataclasses
import math
from typing import ClassVar

from binid._core.status import ERROR, SCALE
from binid._core.types import FloatArray
from binid.linear._weights import Weights


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class BinaryFit(Weights):
    """The model bit = 1[x · coef + intercept + scale · noise ≤ threshold].

    Attributes
    ----------
    coef, stderr, cov
        The weights, in the order of the columns of X, with their standard errors and covariance.
        The error of a weight that the input does not excite is infinite.
    intercept, intercept_stderr
        Both 0 unless an intercept is fitted.
    scale, scale_stderr
        The noise's scale. A given one has a standard error of 0.
    direction
        `coef` at unit length. Thresholds of zero identify it even where they void `coef`.
    log_likelihood
        Of the fit.
    p_value
        A bound on the chance of data that fit this badly, if the model held exactly.
    n
        The bits used.
    """

    _summary = ("coef", "intercept", "scale", "stderr", "n", "status")
    _roles: ClassVar = {**Weights._roles, "scale": SCALE, "scale_stderr": ERROR}
    _columns = (*Weights._columns, "scale")

    direction: FloatArray
    scale: float = math.nan
    scale_stderr: float = math.nan
    log_likelihood: float = math.nan
    p_value: float = math.nan

    def __repr__(self) -> str:
        return super().__repr__() + (f": {self.reason}" if self.reason else "")
