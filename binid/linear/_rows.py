"""Sections of the complete rows of X and y, small enough to work on in the cache."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from binid._core.ranges import BLOCK, blocks
from binid._core.types import FloatArray, RealArray
from binid.linear._regressors import Regressors
from binid.linear._spectra import Spectra, frame_length, is_long_filter

# Up to so many taps, predictions can afford the direct product where the FFT would lose digits.
_MOST_DIRECT = 1024


def section(X: Regressors, start: int, stop: int) -> Regressors:
    """The part of X whose complete rows are those from `start` to `stop`.

    It is a view, unless it reaches back before the record.
    """
    if (start, stop) == (X.first, X.samples):
        return X

    def cut(signal: RealArray) -> RealArray:
        if start >= X.first:
            return signal[start - X.first : stop]
        return np.concatenate([np.zeros(X.first - start), signal[:stop]])

    outputs = cut(X.outputs.array) if X.poles else None
    return Regressors(cut(X.inputs.array), X.intercept, X.taps, X.delay, outputs, X.poles)


def data_section(
    X: Regressors, y: RealArray, start: int, stop: int
) -> tuple[Regressors, RealArray]:
    """A `section` of complete rows, and its y."""
    return section(X, start, stop), y[start - X.first : stop]


def section_length(X: Regressors) -> int:
    """How many rows to take at a time."""
    if is_long_filter(X):
        frame = frame_length(X.taps)
        return (frame - X.taps + 1) * max(4 * BLOCK // frame, 4)
    return BLOCK if X.taps else min(max(4 * BLOCK // X.dim, 256), BLOCK)


def predict(X: Regressors, coef: FloatArray) -> FloatArray:
    """X @ coef for every sample, with zeros before the record."""
    if not is_long_filter(X):
        return X.times(coef, 0, X.samples)
    predictions = np.empty(X.samples)
    for start, stop in blocks(0, X.samples, section_length(X)):
        part = None
        with np.errstate(all="ignore"):
            if X.taps > _MOST_DIRECT or _is_even(X, start, stop):
                part = Spectra(section(X, start, stop)).times(coef)
            # The FFT spreads a NaN, as it does rounding, to samples whose rows do not hold it.
            if part is None or not np.isfinite(part.sum()):
                part = X.times(coef, start, stop)
        predictions[start:stop] = part
    return predictions


def _is_even(X: Regressors, start: int, stop: int) -> bool:
    """Whether each of these rows holds a sample within 80 dB of the largest in any."""
    u = np.abs(X.inputs.array[max(start - X.first, 0) : stop], dtype=np.float64)
    peaks = np.maximum.reduceat(u, np.arange(0, len(u), X.taps // 2))
    return bool(peaks.max() < 1e4 * peaks.min())


def sections(X: Regressors, y: RealArray) -> Iterator["Rows"]:
    """All complete rows, a section at a time."""
    for start, stop in blocks(X.first, X.samples, section_length(X)):
        yield rows_of(*data_section(X, y, start, stop))


def rows_of(X: Regressors, y: RealArray) -> "Rows":
    """The complete rows of one section."""
    return (SpectralRows if is_long_filter(X) else Rows)(X, y)


class Rows:
    """The complete rows of one section, numbered from 0."""

    def __init__(self, X: Regressors, y: RealArray) -> None:
        self.X, self._all_y, self._y = X, y, y[X.first :]
        self.count = len(self._y)

    @property
    def y(self) -> FloatArray:
        """The targets, as doubles."""
        return np.asarray(self._y, np.float64)

    def times(self, coef: FloatArray) -> FloatArray:
        """X @ coef."""
        return self.X.times(coef, self.X.first, self.X.samples)

    def residuals(self, coef: FloatArray) -> FloatArray:
        """y − X @ coef."""
        predictions = self.times(coef)
        return np.subtract(self._y, predictions, out=predictions, dtype=np.float64)

    def weighted_sum(self, weights: RealArray) -> FloatArray:
        """weights @ X."""
        return self.X.weighted_sum(weights, self.X.first, self.X.samples)

    def sweep(self, coef: FloatArray, with_sums: bool) -> tuple[float, FloatArray]:
        """rᵀr and, if asked for, rᵀX."""
        return self.X.sweep(self._all_y, coef, with_sums)

    def row(self, index: int) -> FloatArray:
        """X[index]."""
        return self.X.block(self.X.first + index, self.X.first + index + 1).ravel()

    def column(self, index: int) -> RealArray:
        """X[:, index], for lagged rows."""
        X = self.X
        if index == X.taps + X.poles:
            return np.ones(self.count)
        signal, lag = (
            (X.inputs, X.delay + index) if index < X.taps else (X.outputs, index - X.taps + 1)
        )
        column: RealArray = signal.array[X.first - lag : X.samples - lag]
        return column

    def autocorrelation(self) -> FloatArray:
        """The first row of XᵀX, for lagged rows."""
        return self.weighted_sum(self.column(0))

    def take(self, index: NDArray[np.intp]) -> FloatArray:
        """X[index]."""
        return self.X.take(index + self.X.first)

    def blocks(self, index: NDArray[np.intp] | None = None) -> Iterator[tuple[slice, FloatArray]]:
        """X, or X[index], in parts that must not be written to, each with its place."""
        X = self.X
        if index is None and not X.taps and not X.intercept:
            yield slice(None), np.asarray(X.inputs.array, np.float64).reshape(self.count, -1)
            return
        count = self.count if index is None else len(index)
        for start, stop in blocks(0, count, max(2 * BLOCK // X.dim, 256)):
            part = slice(start, stop)
            yield (
                part,
                X.block(X.first + start, X.first + stop)
                if index is None
                else self.take(index[part]),
            )


class SpectralRows(Rows):
    """Lagged rows with many taps."""

    def __init__(self, X: Regressors, y: RealArray) -> None:
        super().__init__(X, y)
        self._spectra = Spectra(X)

    def times(self, coef: FloatArray) -> FloatArray:
        return self._spectra.times(coef)

    def weighted_sum(self, weights: RealArray) -> FloatArray:
        return self._spectra.weighted_sum(weights)

    def sweep(self, coef: FloatArray, with_sums: bool) -> tuple[float, FloatArray]:
        residuals = self.residuals(coef) if coef.any() else self.y
        sums = self.weighted_sum(residuals) if with_sums else np.zeros(len(coef))
        return float(residuals @ residuals), sums

    def autocorrelation(self) -> FloatArray:
        return self._spectra.autocorrelation(self.column(0))
