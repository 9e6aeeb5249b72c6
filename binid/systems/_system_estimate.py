"""The result of identifying a linear system."""

import dataclasses

from binid.linear._weights import Weights


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SystemEstimate(Weights):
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
