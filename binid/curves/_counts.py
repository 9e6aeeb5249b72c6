"""From a trial log or k-of-n counts to compact totals at rising levels."""

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import require_finite, split_mask
from binid._core.counts import check_counts
from binid._core.ranges import BLOCK, blocks, tiles
from binid._core.types import BoolArray, FloatArray, IntArray, RealArray


def _as_columns(name: str, array: RealArray, shape: tuple[int, ...]) -> RealArray:
    """`array` as (points, 1) or (points, channels)."""
    columns = array.reshape(-1, 1) if array.ndim < 2 else array
    points, channels = (*shape, 1)[:2]
    rows = (points,) if array.ndim == 1 else (1, points)
    if columns.ndim != 2 or len(columns) not in rows or columns.shape[1] not in (1, channels):
        raise ValueError(
            f"{name} must be a scalar or have shape ({points},), (1, {channels}) or "
            f"({points}, {channels}), to match ones; got shape {array.shape}"
        )
    return columns if len(columns) == points else np.broadcast_to(columns, (points, len(columns.T)))


def _unmask(
    name: str, value: ArrayLike, shape: tuple[int, ...], mask: BoolArray | None
) -> tuple[RealArray, BoolArray | None]:
    """`value` with its masked entries replaced by one that is not, and `mask` widened by them."""
    array, own = split_mask(name, value)
    if own is None:
        return array, mask
    points = np.broadcast_to(_as_columns(name, own, shape), (*shape, 1)[:2]).reshape(shape) != 0
    filler = np.ma.MaskedArray(array, own).max(axis=0 if array.ndim else None)
    return np.where(own, np.ma.filled(filler, 0), array), points if mask is None else points | mask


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


def _add(
    totals: RealArray, counts: RealArray, mask: BoolArray | None, rows: IntArray | None
) -> None:
    """Add the counts that are not masked to their `rows` of the Fortran-ordered `totals`."""
    for tile in tiles(*counts.shape):
        part = counts[tile] if mask is None else np.where(mask[tile], 0, counts[tile])
        if rows is None:
            totals[tile] = part
            continue
        starts = np.arange(*tile[1].indices(totals.shape[1])) * len(totals)
        places = rows[tile if rows.shape[1] > 1 else tile[0]] + starts
        np.add.at(totals.ravel("F"), places.ravel(), part.astype(totals.dtype).ravel())


def _zero_counts(shape: tuple[int, int], most: int) -> RealArray:
    return np.zeros(shape, np.min_scalar_type(most) if most < 2**53 else np.float64, order="F")


def _pool_shared(
    thresholds: RealArray, ones: RealArray, trials: RealArray, mask: BoolArray | None, most: int
) -> tuple[FloatArray, RealArray, RealArray]:
    levels, rows = _rank(thresholds)
    if rows is not None:
        repeats = np.bincount(rows[:, 0])
        levels, most = levels[: len(repeats)].copy(), most * int(repeats.max())
    trials = trials if mask is None else np.broadcast_to(trials, ones.shape)
    all_ones = _zero_counts((len(levels), ones.shape[1]), most)
    all_trials = _zero_counts((len(levels), trials.shape[1]), most)
    _add(all_ones, ones, mask, rows)
    _add(all_trials, trials, mask, rows)
    return levels, all_ones, all_trials


def _pool_separately(
    thresholds: RealArray, ones: RealArray, trials: RealArray, mask: BoolArray | None, most: int
) -> tuple[FloatArray, RealArray, RealArray]:
    levels, trials = np.empty(ones.shape, order="F"), np.broadcast_to(trials, ones.shape)
    all_ones, all_trials = (_zero_counts(ones.shape, most * len(ones)) for _ in range(2))
    for start, stop in blocks(0, ones.shape[1], BLOCK // len(ones)):
        group = np.s_[:, start:stop]
        levels[group], rows = _rank(thresholds[group])
        for totals, counts in ((all_ones, ones), (all_trials, trials)):
            _add(totals[group], counts[group], None if mask is None else mask[group], rows)
    return levels, all_ones, all_trials


def pool_counts(
    thresholds: ArrayLike, ones: ArrayLike, trials: ArrayLike, inverted: bool
) -> tuple[FloatArray, RealArray, RealArray]:
    """Levels, ones and trials in new arrays, the counts in the smallest type that holds them.

    The ones have the dimensions they came with. The others are (levels,) if all channels share
    them, and otherwise (levels, channels).
    """
    ones, mask = split_mask("ones", ones)
    shape = ones.shape
    if len(shape) not in (1, 2) or ones.size == 0:
        raise ValueError(f"ones must be non-empty, (points,) or (points, channels); got {shape}")
    thresholds, mask = _unmask("thresholds", thresholds, shape, mask)
    trials, mask = _unmask("trials", trials, shape, mask)
    points = _as_columns("thresholds", thresholds, shape)
    repeats = _as_columns("trials", trials, shape)
    require_finite("thresholds", np.atleast_1d(thresholds))
    flat = len(shape) == 1
    check_counts(ones, trials if trials.ndim == 0 else repeats[:, 0] if flat else repeats, mask)

    ones = ones.reshape(len(ones), -1)
    mask = None if mask is None else mask.reshape(ones.shape)
    pool = _pool_shared if points.shape[1] == 1 else _pool_separately
    levels, ones, trials = pool(points, ones, repeats, mask, int(trials.max()))
    if inverted:
        np.subtract(trials, ones, out=ones)
    return (
        levels[:, 0] if levels.shape[1] == 1 else levels,
        ones[:, 0] if flat else ones,
        trials[:, 0] if trials.shape[1] == 1 else trials,
    )
