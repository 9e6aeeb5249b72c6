"""Which of a fitted system's weights the record does not determine."""

import math

import numpy as np

from binid._core.types import BoolArray, FloatArray
from binid.linear._regressors import Regressors
from binid.systems.recorded._ascent import inverse_root
from binid.systems.recorded._search import Fit, without_poles
from binid.systems.recorded._system_model import Orders

# A weight is undetermined if the others leave less than this share of its information.
_ROUNDING = 1e-13
# An input's richness is judged on so many rows for each lag.
_ROWS_PER_LAG = 16


def _blended(information: FloatArray) -> BoolArray:
    root = inverse_root(information, len(information))
    kept: BoolArray = np.vecdot(root, root) * information.diagonal() * _ROUNDING < 1
    return ~kept | (information.diagonal() < 1e-100)


def undetermined(fit: Fit) -> BoolArray:
    """Marks the weights that the record cannot tell from a blend of the others."""
    return _blended(fit.peak.information[:-1, :-1])


def _chance_gain(fit: Fit, n: int) -> float:
    """More of twice the log-likelihood than a search among poles would find in noise alone."""
    return fit.model.a.stop * math.log(n)


def responds(fit: Fit, n: int) -> bool:
    """Whether the taps explain anything."""
    model, peak = fit
    taps = peak.point[model.b] * peak.point[-1]
    return bool(taps @ peak.information[model.b, model.b] @ taps > _chance_gain(fit, n))


def _excites(signal: FloatArray, lags: int) -> bool:
    X = Regressors(signal, False, min(lags, len(signal)), 0)
    rows = X.take(
        np.arange(X.first, X.samples, (X.samples - X.first) // (_ROWS_PER_LAG * lags) | 1)
    )
    return not np.count_nonzero(_blended(rows.T.dot(rows)))


def too_few_lines(fit: Fit, n: int) -> bool:
    """Whether the inputs have fewer spectral lines than weights, and no transient makes up for it.

    The information does not show that, since it counts a transient that was fitted to noise.
    """
    model, (taps, delay, poles) = fit.model, fit.model.orders
    longer = tuple(count + poles for count in taps)
    if (
        model.input_splines
        or model.output_spline
        or any(map(_excites, model.record.inputs, longer))
    ):
        return False
    steady = without_poles(model.varied(Orders(longer, delay, 0)), len(model.record.levels))
    return 2 * (fit.peak.likelihood - steady.peak.likelihood) < _chance_gain(fit, n)
