"""From a trial log or k-of-n counts to compact totals at rising levels."""

import numpy as np
from numpy.typing import ArrayLike

from binid._checks import as_real, split_mask
from binid._counts import check_counts, tiles
from binid._typing import FloatArray, IntArray, RealArray
from binid.linear._inputs import require_finite


def _as_columns(name: str, array: RealArray, shape: tuple[int, ...]) -> RealArray:
    """`array` as (points, 1) or (points, channels)."""
    columns = array.reshape(-1, 1) if array.ndim < 2 else array
    points, channels = (*shape, 1)[:2]
    rows = (points,) if name == "thresholds" else (1, points)
    if columns.ndim != 2 or len(columns) not in rows or columns.shape[1] not in (1, channels):
        raise ValueError(
            f"{name} must have one entry per row of ones, or the shape of ones, {shape}; "
            f"got shape {array.shape}"
        )
    return np.broadcast_to(columns, (points, columns.shape[1]))


def _rank(thresholds: RealArray) -> tuple[FloatArray, IntArray | None]:
    """Each column's distinct levels, the last repeated to fill it, and each point's row there.

    The rows are None where the points are in place already.
    """
    if np.all(thresholds[1:] > thresholds[:-1]):
        return thresholds.astype(np.float64, order="F"), None
    levels = thresholds.astype(np.float64, order="F").T
    order = np.argsort(levels, axis=1)
    ordered = np.take_along_axis(levels, order, axis=1)
    ranks = np.zeros(order.shape, np.int64)
    np.cumsum(ordered[:, 1:] > ordered[:, :-1], axis=1, out=ranks[:, 1:])
    levels = np.repeat(ordered[:, -1:], ranks[:, -1].max() + 1, axis=1)
    np.put_along_axis(levels, ranks, ordered, axis=1)
    rows = np.empty_like(ranks)
    np.put_along_axis(rows, order, ranks, axis=1)
    return levels.T, rows.T


def _add(
    totals: RealArray, counts: RealArray, rows: IntArray | None, tile: tuple[slice, slice]
) -> None:
    if rows is None:
        totals[tile] = counts
        return
    starts = np.arange(*tile[1].indices(totals.shape[1])) * len(totals)
    places = rows[tile if rows.shape[1] > 1 else tile[0]] + starts
    np.add.at(totals.ravel("F"), places.ravel(), counts.astype(totals.dtype).ravel())


def pool_counts(
    thresholds: ArrayLike, ones: ArrayLike, trials: ArrayLike, inverted: bool
) -> tuple[FloatArray, RealArray, RealArray]:
    """Levels, ones and trials in new arrays, the counts in the smallest type that holds them.

    The ones have the dimensions they came with. The others are (levels,) if all channels share
    them, and otherwise (levels, channels).
    """
    ones, mask = split_mask("ones", ones)
    thresholds, trials = as_real("thresholds", thresholds), as_real("trials", trials)
    shape = ones.shape
    if len(shape) not in (1, 2) or ones.size == 0:
        raise ValueError(f"ones must be non-empty, (points,) or (points, channels); got {shape}")
    points = _as_columns("thresholds", thresholds, shape)
    repeats = _as_columns("trials", trials, shape)
    require_finite("thresholds", np.atleast_1d(thresholds))
    flat = len(shape) == 1
    check_counts(ones, trials if trials.ndim == 0 else repeats[:, 0] if flat else repeats, mask)

    ones = ones.reshape(len(ones), -1)
    levels, rows = _rank(points)
    most = int(trials.max()) * (len(ones) - len(levels) + 1 if levels.shape[1] == 1 else len(ones))
    dtype = np.min_scalar_type(most) if most < 2**53 else np.dtype(np.float64)
    shared = mask is None and repeats.shape[1] == 1 and (rows is None or rows.shape[1] == 1)
    all_ones = np.zeros((len(levels), ones.shape[1]), dtype, order="F")
    all_trials = np.zeros((len(levels), 1 if shared else ones.shape[1]), dtype, order="F")
    repeats = np.broadcast_to(repeats, (len(ones), all_trials.shape[1]))
    for totals, counts in ((all_ones, ones), (all_trials, repeats)):
        for tile in tiles(*counts.shape):
            part = counts[tile]
            if mask is not None:
                part = np.where(mask.reshape(ones.shape)[tile], 0, part)
            _add(totals, part, rows, tile)
    if inverted:
        np.subtract(all_trials, all_ones, out=all_ones)
    return (
        levels[:, 0] if levels.shape[1] == 1 else levels,
        all_ones[:, 0] if flat else all_ones,
        all_trials[:, 0] if all_trials.shape[1] == 1 else all_trials,
    )
