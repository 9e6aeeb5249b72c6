"""Whether the levels of a periodic output refute the model that was fitted to them."""

import numpy as np
import scipy

from binid._core.types import FloatArray
from binid.systems.periodic._levels import Levels

# The chance that one test refutes a right model.
_FALSE_ALARM = 1e-4
# Standard errors are estimates, and may be too small by this factor.
_SLACK = 1.25
# What rounding may leave in a residual, in multiples of the largest level.
_ROUNDING = 1e-12


def intervals_refute(known: Levels, residual: FloatArray) -> bool:
    """True only if no FIR model of the fitted size passes through every level's interval."""
    if known.interval is None:
        return False
    # The contrast is orthogonal to the regressors, so it is zero on the output of any such model.
    contrast, (centre, radius) = known.weight**2 * residual, known.interval
    seen = contrast @ (centre - known.value + residual)
    return bool(abs(seen) > np.abs(contrast) @ (radius + _ROUNDING))


def errors_refute(known: Levels, residual: FloatArray, u: FloatArray, spare: int) -> bool:
    """Whether the residual is too large for the standard errors, in all or at one lag of `u`."""
    if known.stderr is None or not spare:
        return False
    squares = known.weight**2
    variance = squares * (_SLACK * known.stderr + _ROUNDING) ** 2
    # The fit takes out no less than the smallest variances. The rest sum to a scaled χ².
    left = np.sort(variance)[-spare:]
    degrees = left.sum() ** 2 / (left @ left)
    limit = left.sum() / degrees * scipy.special.chdtri(degrees, _FALSE_ALARM)
    if squares @ residual**2 > limit:
        return True

    def at_each_lag(values: FloatArray, period: FloatArray) -> FloatArray:
        return np.fft.irfft(np.fft.rfft(values) * np.fft.rfft(period).conj(), len(u))

    varying = u - u.mean()
    spread = at_each_lag(squares * np.maximum(variance, left.mean()), varying**2)
    spread = np.maximum(spread, _ROUNDING * spread.max() + _ROUNDING**4)
    limit = scipy.special.chdtri(1, _FALSE_ALARM / len(u))
    return bool(np.any(at_each_lag(squares * residual, varying) ** 2 > limit * spread))
