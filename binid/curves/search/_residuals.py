"""What the trips, in their order, say against a curve."""

from typing import NamedTuple

import numpy as np
import scipy

from binid._core.types import FloatArray
from binid._stats.links import LINKS
from binid.curves.fit._curves import Curves
from binid.curves.fit._residuals import SOFTENING

# No real curve has exactly its model's shape: the rate of the rarer outcome may be off by this
# share of itself. Unlike a tolerance in the rate, that still tests a far tail.
_TOLERATED = 0.02
# A rate too small for any count to show.
_NEVER = 1e-300
# Beyond this z a trip lies on a plateau, and says nothing more of the scale.
_PLATEAU = 3
# Added to the variance of a step, as a share of all information, so that the few answers before an
# early step or after a late one cannot prove it.
_END_VARIANCE = 0.05
# Slower decay sees a slow wander better, and answers that only follow the last one worse.
_LAG_WEIGHTS = 0.7 ** np.arange(6)


class Checks(NamedTuple):
    """The log-likelihood of the bits, and four deviates that are large against the model."""

    log_likelihood: FloatArray
    shape: FloatArray
    jump: FloatArray
    drift: FloatArray
    correlation: FloatArray


def checked(curves: Curves, levels: FloatArray, ones: FloatArray, trials: FloatArray) -> Checks:
    """Pearson's test, and score tests for a location that jumps, drifts or wanders.

    The counts are (trips, channels), in the order in which they were taken.
    """
    z, rise = (levels - curves.location) / curves.scale, 1 - curves.floor - curves.lapse
    rates = curves.floor + rise * LINKS[curves.model].cdf(z)
    one, zero = (np.log(np.maximum(rate, _NEVER)) for rate in (rates, 1 - rates))
    log_likelihood = np.sum(ones * one + (trials - ones) * zero, axis=0)
    residuals, rare = ones - trials * rates, np.minimum(rates, 1 - rates)
    variances = trials * rare * (1 - rare + _TOLERATED**2 * rare * (trials - 1))
    softened = variances + SOFTENING
    pearson, terms = (np.sum(x / softened, axis=0) for x in (residuals**2, variances))
    freedom = np.maximum(terms - 2, 1)
    shape = -scipy.special.ndtri(scipy.special.chdtrc(freedom, pearson))
    # The scores are those of the log-odds: they are bounded, and see strays that come in a spell.
    slopes = trials * rare * (1 - rare)
    # Counts that scatter too much, for whatever reason, are no sign of an order in time.
    weights = slopes / (variances + _NEVER) / np.maximum(pearson / freedom, 1)
    scores = _Scores(weights * residuals, weights * slopes, z.clip(-_PLATEAU, _PLATEAU))
    predicted = np.zeros(z.shape)
    for lag, weight in enumerate(_LAG_WEIGHTS, 1):
        predicted[lag:] += weight * scores.values[:-lag]
    drift = abs(scores.along(np.arange(len(z), dtype=float)[:, np.newaxis]))
    return Checks(log_likelihood, shape, scores.greatest_jump(), drift, scores.along(predicted))


class _Scores:
    """Each trip's score for the location, less what another location and scale would explain."""

    def __init__(self, values: FloatArray, information: FloatArray, z: FloatArray) -> None:
        self.information, self.total = information, information.sum(axis=0) + _NEVER
        z = z - np.sum(information * z, axis=0) / self.total
        self.z = z / np.sqrt(np.sum(information * z**2, axis=0) + _NEVER)
        self.values = values - information * self._explained(values)

    def _explained(self, weighted: FloatArray) -> FloatArray:
        return np.asarray(
            weighted.sum(axis=0) / self.total + self.z * np.sum(weighted * self.z, axis=0)
        )

    def along(self, path: FloatArray) -> FloatArray:
        """The deviate for a location that follows this `path`."""
        path = path - self._explained(self.information * path)
        variance = np.sum(path**2 * self.information, axis=0)
        return np.asarray(np.sum(path * self.values, axis=0) / np.sqrt(variance + _NEVER))

    def greatest_jump(self) -> FloatArray:
        """The greatest deviate for a step after any trip."""
        so_far, located, scaled = (
            np.cumsum(x, axis=0) for x in (self.values, self.information, self.information * self.z)
        )
        variances = np.maximum(located * (1 - located / self.total) - scaled**2, 0)
        deviates = abs(so_far) / np.sqrt(variances + _END_VARIANCE * self.total)
        return np.asarray(deviates.max(axis=0))
