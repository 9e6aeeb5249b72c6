"""The result of identifying a linear system."""

import dataclasses

import numpy as np

from binid._core.results import Result
from binid._core.types import FloatArray
from binid.linear._lagged import Lagged


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SystemEstimate(Result):
    """The weights of a linear system, and how far to trust them.

    Attributes
    ----------
    coef, stderr
        The weights in `Lagged`'s order, and their large-sample standard errors; NaN where the
        data cannot tell.
    low, high
        Intervals that all hold together with probability `confidence`; ±inf where nothing is
        proven.
    intercept, intercept_stderr
        The fitted constant and its standard error, or 0 without `intercept=True`.
    delay, poles
        The lag of the first weight, and how many of the last ones weigh past outputs.
    n
        The observations used, or 0 if that is not known.
    """

    _summary = ("coef", "intercept", "stderr", "confidence", "n", "status")

    coef: FloatArray
    stderr: FloatArray
    low: FloatArray
    high: FloatArray
    confidence: float
    intercept: float
    intercept_stderr: float
    delay: int
    poles: int
    n: int

    def to_ba(self) -> tuple[FloatArray, FloatArray]:
        """The numerator and the denominator, as `scipy.signal.lfilter` takes them."""
        if np.isnan(self.coef).any():
            raise ValueError(f"the weights are not known; got {self!r}")
        taps = len(self.coef) - self.poles
        return Lagged([], taps, delay=self.delay, output=[], poles=self.poles).to_ba(self.coef)
