"""A value from the bits of one fixed threshold, when the noise's distribution is known.

Equation numbers are those of Csáji and Weyer.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import (
    as_flag,
    as_floats,
    as_real,
    common_shape,
    require_same_index,
    split_mask,
)
from binid._core.counts import check_counts
from binid._core.results import Estimate
from binid._core.status import Status
from binid._core.types import BoolArray, FloatArray, Floats, IntArray, RealArray
from binid._core.workers import as_threads, map_tasks
from binid._stats.binomial import binomial_interval
from binid._stats.noise import Noise, as_continuous
from binid.curves.fit._points import channel_blocks, errors_placed

# A share nearer to 1 than this has lost too many digits to stand for its complement.
_NEAR_ONE = 1e-4
# For no bits, bits of one kind and bits of both.
_STATUSES = np.array([Status.UNIDENTIFIED, Status.STUCK, Status.OK], np.int64)
# From so many channels on, it pays to look for counts that they share.
_MANY = 256
# A task has the first so many channels at least, and up to the second if that lets each possible
# count recur so often. Longer tasks invert fewer counts twice, and share out worse.
_LEAST_TASK, _GREATEST_TASK, _RECURRENCES = 2**17, 2**21, 64
_FIELDS = {
    "value": float,
    "low": float,
    "high": float,
    "stderr": float,
    "n": np.int64,
    "status": np.int64,
}


def _least_deviation(
    below: FloatArray, above: FloatArray, density: FloatArray, trials: RealArray
) -> FloatArray:
    """The root of eq. (7), from F, 1 − F and f; infinite where the bits say nothing."""
    spread = np.sqrt(below * above)
    return np.where((spread > 0) & (trials > 0), spread / density / np.sqrt(trials), np.inf)


def _distinct(ones: IntArray, trials: IntArray) -> tuple[IntArray, IntArray, IntArray]:
    """The distinct pairs of counts, and where each given pair stands among them."""
    base = int(trials.max()) + 1
    if base > 2**31:
        ones, trials = np.broadcast_arrays(ones, trials)
        return ones.ravel(), trials.ravel(), np.arange(ones.size).reshape(ones.shape)
    fewest = int(trials.min())
    keys = (trials - fewest) * base + ones
    if (base - fewest) * base <= 4 * keys.size:  # a table is quicker than a sort
        present = np.bincount(keys.ravel()) > 0
        distinct, places = np.flatnonzero(present), (np.cumsum(present) - 1)[keys]
    else:
        distinct, places = np.unique(keys, return_inverse=True)
    return distinct % base, distinct // base + fewest, places


def _shares(count: IntArray, trials: IntArray, confidence: FloatArray) -> FloatArray:
    """count / trials and its lower and upper limits, along a new first axis."""
    low, high = binomial_interval(count, trials, confidence)
    shares = np.empty((3, *low.shape))
    shares[0], shares[1], shares[2] = count / trials, low, high
    return shares


def _offsets(
    noise: Noise, shares: FloatArray, of_zeros: BoolArray, trials: IntArray
) -> tuple[FloatArray, ...]:
    """F⁻¹ of the share of ones, eq. (4), and of its limits, and the standard error.

    `shares` are those of the rarer bit. All go through one call, since each costs SciPy much.
    """
    # A share of 0 or 1 bounds nothing, even where the noise's support ends.
    proper = (shares > 0) & (shares < 1)
    shares = np.where(proper, shares, 0.5)
    offsets = noise.ppf(np.where(of_zeros, 1 - shares, shares))
    if np.count_nonzero(delicate := of_zeros & (shares < _NEAR_ONE)):
        offsets = np.where(delicate, noise.isf(shares), offsets)
    if np.count_nonzero(~np.isfinite(offsets[0])):
        raise ValueError(f"noise must have valid parameters; its quantiles are {offsets[0]}")
    outer = np.where(proper[1], offsets[1], np.where(of_zeros, np.inf, -np.inf))
    inner = np.where(trials > 0, offsets[2], np.inf)
    stderr = _least_deviation(shares[0], 1 - shares[0], noise.pdf(offsets[0]), trials)
    offset, stderr = np.where(proper[0], [offsets[0], stderr], np.nan)
    return offset, np.minimum(outer, inner), np.maximum(outer, inner), stderr


def _fill(
    out: dict[str, Any],
    noise: Noise,
    parameters: FloatArray,
    inverted: bool,
    threshold: FloatArray,
    ones: RealArray,
    trials: RealArray,
    mask: BoolArray | None,
    confidence: FloatArray,
) -> None:
    """Writes the `_FIELDS` of these channels."""
    check_counts(ones, trials, mask)
    if mask is not None:
        ones, trials = np.where(mask, 0, ones), np.where(mask, 0, trials)
    ones, trials = ones.astype(np.int64, copy=False), trials.astype(np.int64)
    if inverted:
        ones = trials - ones

    # Many channels share few counts, so the costly inverses are taken once for each.
    apart = confidence.ndim or max(ones.size, trials.size) < _MANY or not out["n"].size
    k, n, places = (ones, trials, ...) if apart else _distinct(ones, trials)
    rarer = np.minimum(k, n - k)
    with np.errstate(all="ignore"):
        shares = _shares(rarer, n, confidence)
        if parameters.ndim:
            shares = np.array([np.broadcast_arrays(row[places], parameters)[0] for row in shares])
            offsets = _offsets(noise, shares, (rarer < k)[places], trials)
        else:
            offsets = tuple(row[places] for row in _offsets(noise, shares, rarer < k, n))
    for name, offset in zip(("value", "high", "low"), offsets, strict=False):
        np.subtract(threshold, offset, out=out[name])  # eq. (5)
    out["stderr"][...], out["n"][...] = offsets[3], trials
    out["status"][...] = _STATUSES[np.sign(n) + np.sign(rarer)][places]


def fixed_threshold(
    threshold: ArrayLike,
    ones: ArrayLike,
    trials: ArrayLike,
    *,
    noise: Any,
    confidence: ArrayLike = 0.95,
    inverted: bool = False,
    workers: int = 1,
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
    workers
        A number of threads to share the channels. The results do not depend on it.

    Examples
    --------
    >>> import scipy.stats
    >>> round(fixed_threshold(1.0, 841, 1000, noise=scipy.stats.norm(0, 0.5)).value, 3)
    0.501
    """
    require_same_index(threshold=threshold, ones=ones, trials=trials)
    distribution, parameters = as_continuous(noise)
    threshold = as_floats("threshold", threshold)
    confidence = as_floats("confidence", confidence, 0, 1)
    (ones, mask), trials = split_mask("ones", ones), as_real("trials", trials)
    shape = common_shape(
        threshold=threshold, ones=ones, trials=trials, noise=parameters, confidence=confidence
    )
    inverted, workers = as_flag("inverted", inverted), as_threads(workers)
    arrays = threshold, ones, trials, mask, confidence
    out: dict[str, Any] = {name: np.empty(shape, kind) for name, kind in _FIELDS.items()}

    def fill(index: tuple[Any, ...]) -> None:
        def cut(x: Any) -> Any:
            return np.broadcast_to(x, shape)[index] if np.ndim(x) else x

        own = distribution, parameters
        if parameters.ndim:
            named = {name: cut(x) for name, x in noise.kwds.items()}
            own = as_continuous(noise.dist(*map(cut, noise.args), **named))
        _fill({name: x[index] for name, x in out.items()}, *own, inverted, *map(cut, arrays))

    # Only a frozen distribution shows its parameters, so that they can be cut too.
    if math.prod(shape) <= _LEAST_TASK or (parameters.ndim and not hasattr(noise, "dist")):
        _fill(out, distribution, parameters, inverted, *arrays)
    else:
        size = np.fmin(0 if trials.ndim else _RECURRENCES * float(trials), _GREATEST_TASK)
        with errors_placed(lambda: check_counts(ones, trials, mask)):
            map_tasks(fill, zip(channel_blocks(shape, int(max(size, _LEAST_TASK)))), workers)
    return Estimate(**out, confidence=confidence.copy())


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
    require_same_index(threshold=threshold, value=value, trials=trials)
    distribution, parameters = as_continuous(noise)
    threshold, value = as_floats("threshold", threshold), as_floats("value", value)
    trials = as_floats("trials", trials, 0, ends="[)")
    common_shape(threshold=threshold, value=value, trials=trials, noise=parameters)
    with np.errstate(all="ignore"):
        offset = threshold - value
        below, above = distribution.cdf(offset), distribution.sf(offset)
        bound = _least_deviation(below, above, distribution.pdf(offset), trials) ** 2
    return bound if bound.ndim else bound.item()
