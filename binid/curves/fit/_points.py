"""The arguments of `fit_curve` as points down axis 0 and channels along the others."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import as_count, require, require_finite, split_mask
from binid._core.counts import check_counts
from binid._core.ranges import blocks
from binid._core.types import BoolArray, RealArray

# Counts are doubles, which hold whole numbers up to here.
MOST_TRIALS = 2**53


class Points(NamedTuple):
    """`thresholds` and `trials` are (points,) if all channels share them, and else like `ones`."""

    thresholds: RealArray
    ones: RealArray
    trials: RealArray
    mask: BoolArray | None

    def take(self, channels: tuple[Any, ...]) -> "Points":
        """Views of the channels that an index picks."""
        index = (slice(None), *channels)
        thresholds, ones, trials = (x if x.ndim == 1 else x[index] for x in self[:3])
        return Points(thresholds, ones, trials, None if self.mask is None else self.mask[index])

    def span(self, start: int, stop: int) -> "Points":
        """Views of some of the points."""
        thresholds, ones, trials = (x[start:stop] for x in self[:3])
        return Points(
            thresholds, ones, trials, None if self.mask is None else self.mask[start:stop]
        )

    def check(self) -> None:
        """Counts above `trials` are clipped later; but what should be a bit must be one."""
        trials = self.trials if self.trials.strides[0] else self.trials[:1]
        trials = trials.reshape(trials.shape + (1,) * (self.ones.ndim - trials.ndim))
        check_counts(self.ones, np.where(trials > 1, np.float64(MOST_TRIALS), trials), self.mask)


def channel_blocks(shape: tuple[int, ...], size: int) -> Iterator[tuple[Any, ...]]:
    """Indices that cut channels into blocks of about `size` at most, in C order."""
    inner = math.prod(shape[1:])
    if inner > max(size, 1):
        for row in range(shape[0]):
            yield from ((row, *rest) for rest in channel_blocks(shape[1:], size))
    else:
        yield from ((slice(*ends),) for ends in blocks(0, shape[0], size // inner))


@contextmanager
def errors_placed(check: Callable[[], None]) -> Iterator[None]:
    """A block names a bad count by its own index, so a `check` of the whole names it anew."""
    try:
        yield
    except ValueError:
        try:
            check()
        except ValueError as error:
            raise error from None
        raise


def _aligned(name: str, array: RealArray, shape: tuple[int, ...], axis: int) -> RealArray:
    """`array` as `Points` holds it, for ones of this `shape`."""
    points = shape[axis]
    if array.ndim == 0 or array.shape == (points,):
        # This is `broadcast_to`, which would take a tenth of a small fit's time.
        return array if array.ndim else np.ndarray(points, array.dtype, array, strides=(0,))
    pairs = zip(array.shape, shape, strict=False)
    if not 1 < array.ndim == len(shape) or any(own not in (1, full) for own, full in pairs):
        raise ValueError(
            f"{name} must be a scalar or have shape ({points},), or else that of ones, {shape}, "
            f"with 1 for any axis along which it is constant; got shape {array.shape}. The points "
            f"lie along axis={axis} of ones"
        )
    if array.size == array.shape[axis]:
        return np.broadcast_to(array.reshape(-1), (points,))
    return np.moveaxis(np.broadcast_to(array, shape), axis, 0)


def _unmask(name: str, value: ArrayLike) -> tuple[RealArray, BoolArray | None]:
    """`value` with its masked entries replaced by one that is not, and its mask."""
    array, mask = split_mask(name, value)
    if mask is not None:
        array = np.where(mask, np.ma.filled(np.ma.MaskedArray(array, mask).max(), 0), array)
    return array, mask


def as_points(
    thresholds: ArrayLike, ones: ArrayLike, trials: ArrayLike, axis: Any, log: bool
) -> Points:
    """Checks all but the entries of `ones`, which `Points.check` is for."""
    ones, mask = split_mask("ones", ones)
    shape = ones.shape
    if not shape or ones.size == 0:
        raise ValueError(f"ones must be non-empty, with an axis of points; got shape {shape}")
    axis = as_count("axis", axis, -ones.ndim)
    require("axis", axis, axis < ones.ndim, f"one of the {ones.ndim} axes of ones")
    if axis:
        ones, mask = (
            np.moveaxis(ones, axis, 0),
            None if mask is None else np.moveaxis(mask, axis, 0),
        )
    aligned = []
    for name, value in ("thresholds", thresholds), ("trials", trials):
        array, own = _unmask(name, value)
        aligned.append(_aligned(name, array, shape, axis))
        if name == "thresholds":
            require_finite(name, np.atleast_1d(array))
            require(name, array, not log or array >= 0, "0 or more with log=True")
        elif not (type(value) is int and 0 <= value <= MOST_TRIALS):
            check_counts(np.zeros((), np.uint8), array, None)
        if own is not None:
            own = _aligned(name, own, shape, axis)
            own = np.broadcast_to(
                own.reshape(own.shape + (1,) * (len(shape) - own.ndim)), ones.shape
            )
            mask = own if mask is None else own | mask
    return Points(aligned[0], ones, aligned[1], mask)


def by_label(points: Points, by: ArrayLike) -> tuple[Points, RealArray]:
    """A long table as one channel for each label, padded with masks; and the labels, sorted."""
    try:
        given = np.asarray(by)
    except ValueError as error:
        raise ValueError("by must be a flat sequence of labels") from error
    if points.ones.ndim != 1 or given.shape != points.ones.shape:
        raise ValueError(
            f"by must have a label for each entry of a one-dimensional ones; got shape "
            f"{given.shape} beside {points.ones.shape}"
        )
    points.check()
    try:
        # Most tables hold each label in one run, so only the first of a run is sorted.
        heads = np.flatnonzero(np.append(True, given[1:] != given[:-1]))
        labels, runs = np.unique(given[heads], return_inverse=True)
        missing = (
            np.ma.is_masked(by)
            or np.any(labels != labels)
            or (labels.dtype == object and None in labels)
        )
    except TypeError:
        missing = True
    if missing:
        raise ValueError("by must hold labels of one kind, with none missing")
    columns = np.repeat(runs, np.diff(heads, append=len(given)))
    sizes = np.bincount(columns)
    order, starts = np.argsort(columns, kind="stable"), np.cumsum(sizes) - sizes
    rows, last = np.arange(sizes.max()), sizes[:, np.newaxis] - 1
    places, padding = order[starts[:, np.newaxis] + np.minimum(rows, last)].T, (rows > last).T
    mask = padding if points.mask is None else padding | points.mask[places]
    trials = points.trials[places] if points.trials.strides[0] else points.trials[: len(rows)]
    return Points(points.thresholds[places], points.ones[places], trials, mask), labels
