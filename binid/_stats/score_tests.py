"""Tests and errors from the scores of consecutive batches of samples.

Batch means need no model of the noise: it may be uneven, and correlated within a batch. In every
array of `sums`, a row is a batch and a column is a score.
"""

from typing import NamedTuple

import numpy as np
import scipy

from binid._core.types import FloatArray

_FEWEST_BATCHES = 12


def batch_count(samples: int) -> int:
    """Twice the cube root, which balances the correlation between batches against their number."""
    return min(max(round(2 * samples ** (1 / 3)), _FEWEST_BATCHES), samples)


def t_values(sums: FloatArray) -> FloatArray:
    """Student's statistic for each score's mean being zero; 0 for one that is always zero."""
    batches, total = len(sums), sums.sum(axis=0)
    squares = (sums * sums).sum(axis=0)
    scatter = np.maximum(squares - total * total / batches, 1e-12 * squares) + 1e-300
    values: FloatArray = total / np.sqrt(scatter * (batches / (batches - 1)))
    return values


def chance_of(t: float, batches: int, tests: int = 1) -> float:
    """Bonferroni's bound on the chance that the largest of so many |t| is that large."""
    return min(2 * tests * float(scipy.special.stdtr(batches - 1, -abs(t))), 1.0)


class Windows(NamedTuple):
    """For each score, how far the batches from `starts` to `stops` stand out from the others."""

    starts: FloatArray
    stops: FloatArray
    # In standard deviations if the samples were independent, and as Student's statistic.
    contrast: FloatArray
    t: FloatArray
    tried: int


def worst_windows(sums: FloatArray, variances: FloatArray) -> Windows:
    """The scan for a change in time. `variances` holds each batch's sum of squared terms.

    They keep a loud batch from standing out; correlation shows in the scatter that is left.
    """
    batches, scores = sums.shape
    totals, shares = np.zeros((2, scores, batches + 1))
    np.cumsum(variances.T, axis=1, out=shares[:, 1:])
    whole = shares[:, -1:] + 1e-300
    centred = sums.T - variances.T * (sums.sum(axis=0)[:, None] / whole)
    np.cumsum(centred / np.sqrt(whole), axis=1, out=totals[:, 1:])
    shares /= whole
    inside = abs(shares[:, None] - shares[:, :, None])
    squares = (totals[:, None] - totals[:, :, None]) ** 2 / (inside * (1 - inside) + 1e-9)
    squares = squares.reshape(scores, -1)
    places, largest = squares.argmax(axis=1), squares.max(axis=1)
    left = (centred * centred / (variances.T + 1e-300)).sum(axis=1) - largest
    t = np.sqrt(largest / np.maximum(left / max(batches - 2, 1), 1))
    starts, stops = np.divmod(places, batches + 1)
    return Windows(starts, stops, np.sqrt(largest), t, batches * (batches - 1) // 2)


def sandwich_root(influences: FloatArray) -> tuple[FloatArray, float]:
    """R, where RᵀR is the covariance of a sum of centred `influences`, and its degrees of freedom.

    Each batch is joined with its neighbour, which keeps the correlation across their border.
    """
    batches = len(influences)
    pairs = np.concatenate([influences[:1], influences[1:] + influences[:-1], influences[-1:]])
    # Centring takes 2/B − 1/B² of the variance.
    return pairs * (batches / (batches - 1) / 2**0.5), (batches - 1) / 1.5
