"""From a trial log or k-of-n counts to compact totals at rising levels."""

from typing import NamedTuple

import numpy as np

from binid._core.ranges import blocks
from binid._core.types import FloatArray, IntArray, RealArray
from binid._core.workers import Workers, map_tasks
from binid.curves.fit._points import MOST_TRIALS, Points
from binid.curves.fit._residuals import SOFTENING

# The bits of a long log that one task sorts, in the cache; and how often their levels must recur
# for that to beat one sort of all.
_TASK_BITS, _RECURRENCES = 2**17, 8


class Totals(NamedTuple):
    """The counts of a block of channels, a row for each, in the smallest type that holds them."""

    # These two are (levels,) if all channels share them.
    thresholds: FloatArray
    trials: RealArray
    ones: RealArray
    # Four rows: Pearson's statistic among the counts that share a level, its degrees of freedom,
    # the share of the full counts that was clipped, and the most trials behind one count.
    extras: FloatArray


def _rank(thresholds: RealArray) -> tuple[FloatArray, IntArray | None]:
    """Each column's distinct levels, the last repeated to fill it, and each point's row there.

    The rows are None where the points are in place already.
    """
    levels = thresholds.astype(np.float64, order="F").T
    if (levels[:, 1:] > levels[:, :-1]).all():
        return levels.T, None
    order = np.argsort(levels, axis=1)
    ordered = np.take_along_axis(levels, order, axis=1)
    ranks = np.zeros(order.shape, np.int64)
    np.cumsum(ordered[:, 1:] > ordered[:, :-1], axis=1, out=ranks[:, 1:])
    levels[:] = ordered[:, -1:]
    np.put_along_axis(levels, ranks, ordered, axis=1)
    rows = np.empty_like(ranks)
    np.put_along_axis(rows, order, ranks, axis=1)
    return levels.T, rows.T


def _sum(counts: RealArray, rows: IntArray | None, levels: int, dtype: np.dtype) -> RealArray:
    """(channels, levels): the sums of the `counts` that go to each of the `rows`."""
    if rows is None:
        return counts.T.astype(dtype, order="C")
    channels = counts.shape[1]
    places = rows + np.arange(channels) * levels
    totals = np.bincount(places.ravel(), counts.astype(np.float64).ravel(), channels * levels)
    return totals.astype(dtype).reshape(channels, levels)


def _scatter(
    ones: RealArray, trials: RealArray, rows: IntArray, all_ones: RealArray, all_trials: RealArray
) -> FloatArray:
    """The first two `extras`, which show overdispersion where the levels are too few to."""
    pooled = np.maximum(np.take_along_axis(all_trials.T, rows, 0), 1.0, dtype=np.float64)
    rates = np.take_along_axis(all_ones.T, rows, 0) / pooled
    variances = trials * rates * (1 - rates)
    weights = (trials > 1) / (variances + SOFTENING)
    terms = (ones - trials * rates) ** 2, variances * (1 - trials / pooled)
    return np.array([np.sum(term * weights, axis=0) for term in terms])


def _excess(ones: RealArray, trials: RealArray) -> FloatArray:
    """The share of the ones that exceed their trials, at the full counts, where alone it shows."""
    # A trial counts twice at most, so that one wild count weighs as one level.
    counted, full = np.minimum(ones, 2.0 * trials, dtype=np.float64), ones >= trials
    share: FloatArray = np.sum(counted - trials, 0, where=full) / np.sum(counted, 0, where=full)
    return share


class Pooling:
    """Adds up the points of any block of the channels."""

    def __init__(self, points: Points, inverted: bool) -> None:
        self.inverted, self.most = inverted, int(points.trials.max())
        repeats = len(points.ones)
        if points.thresholds.ndim == 1:
            levels, self.rows = _rank(points.thresholds[:, np.newaxis])
            sizes = None if self.rows is None else np.bincount(self.rows[:, 0])
            self.levels = levels[:, 0] if sizes is None else levels[: len(sizes), 0].copy()
            repeats = 1 if sizes is None else int(sizes.max())
        largest = self.most * repeats
        self.dtype = np.min_scalar_type(largest) if largest < MOST_TRIALS else np.dtype(np.float64)

    def totals(self, points: Points) -> Totals:
        """Raises for a count that cannot be one."""
        length, shared = len(points.ones), points.thresholds.ndim == 1
        ones, trials = points.ones.reshape(length, -1), points.trials.reshape(length, -1)
        extras = np.zeros((4, ones.shape[1]))
        extras[3] = self.most if points.trials.ndim == 1 else trials.max(axis=0)
        if ones.dtype.kind == "f" or ones.min() < 0:
            points.check()
        if points.mask is not None:
            mask = points.mask.reshape(length, -1)
            ones, trials = np.where(mask, 0, ones), np.where(mask, 0, trials)
        if ones.max() > trials.min() and (over := np.any(ones > trials, axis=0)).any():
            points.check()
            extras[2, over] = _excess(ones[:, over], np.broadcast_to(trials, ones.shape)[:, over])
            ones = np.minimum(ones, trials)
        if shared:
            levels, rows = self.levels, self.rows
        else:
            levels, rows = _rank(points.thresholds.reshape(length, -1))
            levels, trials = levels.T, np.broadcast_to(trials, ones.shape)
        all_ones, all_trials = (_sum(x, rows, levels.shape[-1], self.dtype) for x in (ones, trials))
        if rows is not None and self.most > 1 and rows.max(axis=0).min() < length - 1:
            extras[:2] = _scatter(ones, trials, rows, all_ones, all_trials)
        if self.inverted:
            np.subtract(all_trials, all_ones, out=all_ones)
        if shared and points.trials.ndim == 1 and points.mask is None:
            all_trials = all_trials[0]
        return Totals(levels, all_trials, all_ones, extras)


def _summed(points: Points) -> Points:
    levels, trials, ones, _ = Pooling(points, False).totals(points)
    return Points(levels, ones[0], trials.reshape(-1), None)


def condensed(points: Points, workers: Workers) -> Points:
    """One long log of bits at recurring levels as its totals; any other `points` as they are."""
    length = len(points.ones)
    if (
        points.ones.ndim > 1
        or length < 2 * _TASK_BITS
        or len(np.unique(points.thresholds[:_TASK_BITS])) * _RECURRENCES > _TASK_BITS
        or points.trials.max() > 1
    ):
        return points
    parts = map_tasks(_summed, [(points.span(*x),) for x in blocks(0, length, _TASK_BITS)], workers)
    thresholds, ones, trials = (np.concatenate([part[i] for part in parts]) for i in range(3))
    return _summed(Points(thresholds, ones, trials, None))
