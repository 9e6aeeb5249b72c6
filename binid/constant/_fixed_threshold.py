"""A value from the bits of one fixed threshold, when the noise's distribution is known.

Equation numbers are those of Csáji and Weyer.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from binid._binomial import binomial_lower_limit
from binid._checks import as_flag, as_floats, as_real, split_mask
from binid._counts import check_counts
from binid._noise import Noise
from binid._results import Estimate
from binid._status import Status
from binid._typing import FloatArray, Floats, IntArray, RealArray

# Binomial limits between two looks for Ctrl-C.
_PIECE = 2**13


def _as_continuous(noise: Any) -> tuple[Noise, FloatArray]:
    """The noise and its median, which has the shape of its parameters."""
    wrapped = Noise(noise)
    with np.errstate(all="ignore"):
        median = np.asarray(wrapped.ppf(0.5))
    if not np.all(np.isfinite(median)):
        raise ValueError(f"noise must have valid parameters; its median is {median}")
    if wrapped.discrete:
        raise ValueError("noise must be continuous, so that its CDF has an inverse; got discrete")
    return wrapped, median


def _common_shape(**arrays: Any) -> tuple[int, ...]:
    shapes = {name: np.shape(array) for name, array in arrays.items()}
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        raise ValueError(f"the arguments must broadcast together; got shapes {shapes}") from None


def _variance_bound(
    below: FloatArray, above: FloatArray, density: FloatArray, trials: RealArray
) -> FloatArray:
    """Eq. (7), from F, 1 − F and f at threshold − value; infinite where the bits say nothing."""
    with np.errstate(all="ignore"):
        bound = (below / density) * (above / density) / trials
    return np.where((bound > 0) | (density == np.inf), bound, np.inf)


def _distinct(ones: IntArray, trials: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """The distinct pairs of counts, and where each given pair stands among them."""
    base = int(trials.max()) + 1
    if base > 2**31:
        return ones.ravel(), trials.ravel(), np.arange(ones.size).reshape(ones.shape)
    fewest = int(trials.min())
    keys = (trials - fewest) * base + ones
    if (base - fewest) * base <= 4 * keys.size:  # a table is quicker than a sort
        present = np.bincount(keys.ravel()) > 0
        distinct, places = np.flatnonzero(present), (np.cumsum(present) - 1)[keys]
    else:
        distinct, places = np.unique(keys, return_inverse=True)
    return distinct % base, distinct // base + fewest, places


def _lower_limits(ones: IntArray, trials: IntArray, risk: FloatArray) -> FloatArray:
    if ones.size * risk.size <= _PIECE:
        return binomial_lower_limit(ones, trials, risk)
    arrays = np.broadcast_arrays(ones, trials, risk)
    limits = np.empty(arrays[0].shape)
    for start in range(0, limits.size, _PIECE):
        piece = slice(start, start + _PIECE)
        limits.flat[piece] = binomial_lower_limit(*(array.flat[piece] for array in arrays))
    return limits


def _offsets(
    noise: Noise,
    ones: IntArray,
    trials: IntArray,
    fewest_ones: FloatArray,
    fewest_zeros: FloatArray,
) -> tuple[FloatArray, ...]:
    """F⁻¹ of the share of ones, eq. (4), and of its limits, and the standard error."""
    mixed = (ones > 0) & (ones < trials)
    share = np.where(mixed, ones / np.maximum(trials, 1), 0.5)
    offset = noise.ppf(share)
    # A share of 0 or 1 bounds nothing, even where the noise's support ends.
    least = np.where(ones > 0, noise.ppf(np.where(ones > 0, fewest_ones, 0.5)), -np.inf)
    most = np.where(ones < trials, noise.isf(np.where(ones < trials, fewest_zeros, 0.5)), np.inf)
    variance = _variance_bound(share, 1 - share, noise.pdf(offset), trials)
    return np.where(mixed, offset, np.nan), least, most, np.where(mixed, np.sqrt(variance), np.nan)


def fixed_threshold(
    threshold: ArrayLike,
    ones: ArrayLike,
    trials: ArrayLike,
    *,
    noise: Any,
    confidence: ArrayLike = 0.95,
    inverted: bool = False,
) -> Estimate:
    """Estimate a value from how often value + noise was at or below one threshold.

    The estimate is threshold − F⁻¹(ones / trials), where F is the noise's CDF. Its interval is
    the exact (Clopper–Pearson) binomial interval, mapped the same way. Where all bits agree the
    value is NaN, the status `Status.STUCK` and the interval one-sided. All arguments broadcast.

    Parameters
    ----------
    threshold
        The comparator's level.
    ones, trials
        The count of ones, and of all bits. A masked count has no trials.
    noise
        A continuous `scipy.stats` distribution; its parameters may be arrays.
    confidence
        The least probability that the interval holds the value.
    inverted
        Whether `ones` counts signals above the threshold.

    Examples
    --------
    >>> import scipy.stats
    >>> round(fixed_threshold(1.0, 841, 1000, noise=scipy.stats.norm(0, 0.5)).value, 3)
    0.501
    """
    distribution, median = _as_continuous(noise)
    threshold = as_floats("threshold", threshold)
    confidence = as_floats("confidence", confidence, 0, 1)
    (ones, mask), trials = split_mask("ones", ones), as_real("trials", trials)
    shape = _common_shape(
        threshold=threshold, ones=ones, trials=trials, noise=median, confidence=confidence
    )
    check_counts(ones, trials, mask)
    if mask is not None:
        ones, trials = np.where(mask, 0, ones), np.where(mask, 0, trials)
    ones, trials = np.broadcast_arrays(ones.astype(np.int64, copy=False), trials.astype(np.int64))
    if as_flag("inverted", inverted):
        ones = trials - ones

    # Many channels share few counts, so the costly inverses are taken once for each.
    risk = (1 - confidence) / 2
    k, n, places = (ones, trials, ...) if risk.ndim or ones.size < 256 else _distinct(ones, trials)
    table: list[RealArray] = [k, n, _lower_limits(k, n, risk), _lower_limits(n - k, n, risk)]
    if median.ndim:
        offsets = _offsets(distribution, *(column[places] for column in table))
    else:
        offsets = tuple(column[places] for column in _offsets(distribution, *table))
    offset, least, most, stderr = (np.broadcast_to(column, shape) for column in offsets)
    status = np.where(n == 0, Status.UNIDENTIFIED, np.where((k == 0) | (k == n), Status.STUCK, 0))
    return Estimate(
        value=threshold - offset,  # eq. (5)
        low=threshold - most,
        high=threshold - least,
        stderr=stderr,
        n=np.broadcast_to(trials, shape),
        status=np.broadcast_to(status[places], shape),
        confidence=confidence.copy(),
    )


def cramer_rao(threshold: ArrayLike, value: ArrayLike, trials: ArrayLike, *, noise: Any) -> Floats:
    """The least variance of an unbiased estimate of a value from bits at one threshold.

    It is F (1 − F) / (trials · f²), with the noise's CDF and density at threshold − value, and
    infinite where the noise cannot reach the threshold. `fixed_threshold` attains it as the trials
    grow. All arguments broadcast.

    Parameters
    ----------
    threshold
        The comparator's level.
    value
        The true value.
    trials
        The number of bits.
    noise
        A continuous `scipy.stats` distribution; its parameters may be arrays.
    """
    distribution, median = _as_continuous(noise)
    threshold, value = as_floats("threshold", threshold), as_floats("value", value)
    trials = as_floats("trials", trials, 0, ends="[)")
    _common_shape(threshold=threshold, value=value, trials=trials, noise=median)
    with np.errstate(all="ignore"):
        offset = threshold - value
        below, above = distribution.cdf(offset), distribution.sf(offset)
        bound = _variance_bound(below, above, distribution.pdf(offset), trials)
    return bound if bound.ndim else bound.item()
