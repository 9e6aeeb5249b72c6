"""Blocks of the complete rows of X and y, small enough to work on in the cache."""

import functools
import itertools
import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from binid._core.ranges import BLOCK, blocks
from binid._core.types import FloatArray, RealArray
from binid.linear._long_filters import frame_length, is_long_filter, long_filter, longest_filter
from binid.linear._regressors import Regressors
from binid.linear._spectra import Spectra

# An FFT rounds every prediction as it does the largest. So the direct product takes over where
# the signal's level varies by more than this, which for so many taps it can afford only rarely.
_MOST_UNEVEN, _MANY_TAPS, _MOST_UNEVEN_FOR_MANY = 1e4, 1024, 1e8
# With fewer built rows, or fewer frames of an FFT, a block would not repay its calls.
_FEWEST_ROWS, _FEWEST_FRAMES = 256, 4


def summed(terms: Iterable[FloatArray]) -> FloatArray:
    """The sum of fresh arrays, made in the first of them."""
    return functools.reduce(operator.iadd, terms)


def summed_parts(terms: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """The same for each part of some tuples."""
    return functools.reduce(lambda total, term: tuple(map(operator.iadd, total, term)), terms)


def cut(X: Regressors, start: int, stop: int) -> Regressors:
    """The samples of X whose complete rows are those from `start` to `stop`.

    It is a view, unless it reaches back before the record.
    """
    if (start, stop) == (X.first, X.samples):
        return X

    def samples(signal: RealArray) -> RealArray:
        if start >= X.first:
            return signal[start - X.first : stop]
        return np.concatenate([np.zeros((X.first - start, *signal.shape[1:])), signal[:stop]])

    return X.over(samples(X.inputs.array), samples(X.outputs.array) if X.poles else None)


def built_length(X: Regressors) -> int:
    """How many rows to take at a time where each is built."""
    return min(max(4 * BLOCK // X.dim, _FEWEST_ROWS), BLOCK)


def block_length(X: Regressors) -> int:
    """How many rows to take at a time."""
    if is_long_filter(X):
        taps = longest_filter(X)
        frame = frame_length(taps, X.samples)
        return (frame - taps + 1) * max(4 * BLOCK // frame, _FEWEST_FRAMES)
    return BLOCK if X.taps else built_length(X)


def predict(X: Regressors, coef: FloatArray) -> FloatArray:
    """X @ coef for every sample, with zeros before the record."""
    if not is_long_filter(X):
        return X.times(coef, 0, X.samples)
    predictions = np.empty(X.samples)
    for start, stop in blocks(0, X.samples, block_length(X)):
        if _are_even(X, max(start - X.first, 0), stop):
            block = cut(X, start, stop)
            with np.errstate(all="ignore"):
                predictions[start:stop] = rows_of(block, np.empty(block.samples)).times(coef)
            if np.isfinite(predictions[start:stop]).all():
                continue
        predictions[start:stop] = X.times(coef, start, stop)
    return predictions


def _are_even(X: Regressors, start: int, stop: int) -> bool:
    return all(_is_even(signal[start:stop], lags) for signal, lags, _ in X.signals())


def _is_even(signal: RealArray, lags: int) -> bool:
    """Whether the signal is finite, and each row holds a sample not far below the largest."""
    if lags < long_filter():
        return True
    sizes = np.abs(signal, dtype=np.float64)
    peaks = np.maximum.reduceat(sizes, np.arange(0, len(sizes), lags // 2))
    if lags <= _MANY_TAPS:
        return bool(peaks.max() / _MOST_UNEVEN < peaks.min())
    return bool(peaks.max() / _MOST_UNEVEN_FOR_MANY < peaks[peaks > 0].min(initial=np.inf))


def rows_of(X: Regressors, y: RealArray, before: int = 0) -> "Rows":
    """The complete rows of one block, which has so many rows `before` it."""
    return (SpectralRows if is_long_filter(X) else Rows)(X, y, before)


def accurate_rows_of(X: Regressors, y: RealArray) -> "Rows":
    """The same, where a small prediction must keep its digits beside a large one."""
    return rows_of(X, y) if is_long_filter(X) and _are_even(X, 0, X.samples) else Rows(X, y)


class Rows:
    """The complete rows of one block, numbered from 0. `place` finds them among all rows."""

    def __init__(self, X: Regressors, y: RealArray, before: int = 0) -> None:
        self.X, self._y = X, y[X.first :]
        self.count = len(self._y)
        self.place = slice(before, before + self.count)

    @property
    def y(self) -> FloatArray:
        """The targets, as doubles."""
        return np.asarray(self._y, np.float64)

    def times(self, coef: FloatArray) -> FloatArray:
        """X @ coef."""
        return self.X.times(coef, self.X.first, self.X.samples)

    def residuals(self, coef: FloatArray, out: FloatArray | None = None) -> FloatArray:
        """y − X @ coef."""
        predictions = self.times(coef)
        return np.subtract(self._y, predictions, predictions if out is None else out, dtype=float)

    def weighted_sum(self, weights: RealArray) -> FloatArray:
        """weights @ X."""
        return self.X.weighted_sum(weights, self.X.first, self.X.samples)

    def sweep(self, coef: FloatArray) -> tuple[float, FloatArray]:
        """rᵀr and rᵀX."""
        residuals = self.residuals(coef) if np.count_nonzero(coef) else self.y
        return float(residuals.dot(residuals)), self.weighted_sum(residuals)

    def column(self, signal: int) -> RealArray:
        """X[:, X.edges[signal]]: a signal's first lag, or last of all the intercept's ones."""
        X = self.X
        if signal == len(X.edges) - 1:
            return np.ones(self.count)
        samples, _, delay = X.signals()[signal]
        return samples[X.first - delay : X.samples - delay]

    def take(self, index: NDArray[np.intp]) -> FloatArray:
        """X[index]."""
        return self.X.take(index + self.X.first)

    def blocks(self, index: NDArray[np.intp] | None = None) -> Iterator[tuple[slice, FloatArray]]:
        """X, or X[index], in arrays that must not be written to, each with its place."""
        X, array = self.X, self.X.inputs.array
        # BLAS needs one axis without gaps.
        if index is None and not (X.taps or X.intercept) and array.itemsize in array.strides:
            yield slice(None), np.asarray(array, np.float64).reshape(self.count, -1)
            return
        count = self.count if index is None else len(index)
        for start, stop in blocks(0, count, max(2 * BLOCK // X.dim, _FEWEST_ROWS)):
            if index is None:
                yield slice(start, stop), X.block(X.first + start, X.first + stop)
            else:
                yield slice(start, stop), self.take(index[start:stop])


class SpectralRows(Rows):
    """Lagged rows with many taps. Each signal with many goes through the FFT."""

    def __init__(self, X: Regressors, y: RealArray, before: int = 0) -> None:
        super().__init__(X, y, before)
        self._filters: list[Spectra | Rows] = []
        for signal, lags, delay in X.signals():
            used = signal[X.first - delay - lags + 1 : X.samples - delay]
            if lags >= long_filter():
                self._filters.append(Spectra(used, lags, frame_length(lags, len(used))))
            else:
                self._filters.append(Rows(Regressors(used, False, lags), used))

    def times(self, coef: FloatArray) -> FloatArray:
        ends = itertools.pairwise(self.X.edges)
        terms = (each.times(coef[a:b]) for each, (a, b) in zip(self._filters, ends, strict=True))
        predictions = summed(terms)
        if self.X.intercept:
            predictions += coef[-1]
        return predictions

    def weighted_sum(self, weights: RealArray) -> FloatArray:
        sums = [each.weighted_sum(weights) for each in self._filters]
        if self.X.intercept:
            sums.append(weights.sum(dtype=np.float64, keepdims=True))
        return np.concatenate(sums)
