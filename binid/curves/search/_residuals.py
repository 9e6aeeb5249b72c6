"""What the trips, in their order, say against a curve."""

from typing import NamedTuple

import numpy as np
import scipy

from binid._core.types import FloatArray
from binid._stats.links import Link
from binid.curves._residuals import SOFTENING

# No real curve has exactly its model's shape: the rate of the rarer outcome may be off by this
# share of itself. Unlike a tolerance in the rate, that still tests a far tail.
_TOLERATED = 0.02
# The step in z of a central difference, and a rate too small for any count to show.
_STEP, _NEVER = 1e-3, 1e-300
# Added to the variance of a step, as a share of all information, so that the few answers before an
# early step or after a late one cannot prove it.
_END_VARIANCE = 0.05
# Slower decay sees a slow wander better, and answers that only follow the last one worse.
_LAG_WEIGHTS = 0.7 ** np.arange(6)


class Curves(NamedTuple):
    """One for each channel, along the axis of `Counts.levels`."""

    location: FloatArray
    scale: FloatArray
    floor: FloatArray
    lapse: FloatArray


class Checks(NamedTuple):
    """The log-likelihood of the bits, and three deviates that are large against the model."""

    log_likelihood: FloatArray
    shape: FloatArray
    change: FloatArray
    correlation: FloatArray


class Counts(NamedTuple):
    """(trips, channels), in the order in which they were taken."""

    link: Link
    levels: FloatArray
    ones: FloatArray
    trials: FloatArray

    def checked(self, curves: Curves) -> Checks:
        """Pearson's test, and score tests for a location that moves or that wanders."""
        z, rise = (self.levels - curves.location) / curves.scale, 1 - curves.floor - curves.lapse
        rates, ahead = (curves.floor + rise * self.link.cdf(x) for x in (z, z + _STEP))
        slopes = self.trials * (ahead - rates) / _STEP
        one, zero = (np.log(np.maximum(rate, _NEVER)) for rate in (rates, 1 - rates))
        log_likelihood = np.sum(self.ones * one + (self.trials - self.ones) * zero, axis=0)
        residuals, rare = self.ones - self.trials * rates, np.minimum(rates, 1 - rates)
        variances = self.trials * rare * (1 - rare + _TOLERATED**2 * rare * (self.trials - 1))
        softened = variances + SOFTENING
        pearson, terms = (np.sum(x / softened, axis=0) for x in (residuals**2, variances))
        freedom = np.maximum(terms - 2, 1)
        shape = -scipy.special.ndtri(scipy.special.chdtrc(freedom, pearson))
        # Counts that scatter too much, for whatever reason, are no sign of an order in time.
        weights = slopes / (variances + _NEVER) / np.maximum(pearson / freedom, 1)
        scores, information = weights * residuals, weights * slopes
        change = _change(scores, information, z)
        return Checks(log_likelihood, shape, change, _correlation(scores, information))


def _change(scores: FloatArray, information: FloatArray, z: FloatArray) -> FloatArray:
    """The greatest score for a step in time, less what another location and scale would explain."""
    total = information.sum(axis=0) + _NEVER
    z = z - np.sum(information * z, axis=0) / total
    z /= np.sqrt(np.sum(information * z**2, axis=0) + _NEVER)
    so_far, located, scaled = (np.cumsum(x, axis=0) for x in (scores, information, information * z))
    left = so_far - so_far[-1] * located / total - scaled * np.sum(scores * z, axis=0)
    variances = np.maximum(located * (1 - located / total) - scaled**2, 0)
    return np.asarray(np.max(abs(left) / np.sqrt(variances + _END_VARIANCE * total), axis=0))


def _correlation(scores: FloatArray, information: FloatArray) -> FloatArray:
    """The score for a wander, which the trips before each one would predict."""
    predicted = np.zeros(scores.shape)
    for lag, weight in enumerate(_LAG_WEIGHTS, 1):
        predicted[lag:] += weight * scores[:-lag]
    variance = np.sum(predicted**2 * information, axis=0)
    return np.asarray(np.sum(predicted * scores, axis=0) / np.sqrt(variance + _NEVER))
