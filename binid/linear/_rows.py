"""Sections of the complete rows of X and y, small enough to work on in the cache."""

import functools
from collections.abc import Iterator

import numpy as np
import scipy
from numpy.typing import NDArray

from binid._pieces import BLOCK, spans
from binid._typing import FloatArray, RealArray
from binid.linear._products import cross_spectrum
from binid.linear._regressors import Regressors

# From here on, a product by FFT is quicker than the direct one.
_LONG_FILTER = 150


def section(X: Regressors, y: RealArray, start: int, stop: int) -> tuple[Regressors, RealArray]:
    """Views of X and y whose complete rows are those from `start` to `stop`."""
    if (start, stop) == (X.first, X.samples):
        return X, y
    part = slice(start - X.first, stop)
    outputs = X.outputs.array[part] if X.poles else None
    return Regressors(X.inputs.array[part], X.intercept, X.taps, X.delay, outputs, X.poles), y[part]


def is_long_filter(X: Regressors) -> bool:
    """Whether products with X should go through the FFT."""
    return X.taps >= _LONG_FILTER and X.samples - X.first >= 2 * _LONG_FILTER


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _frame_length(taps: int) -> int:
    return max(2048, _power_of_two((6 if taps < 4096 else 3) * taps))


def section_length(X: Regressors) -> int:
    """How many rows to take at a time."""
    if is_long_filter(X):
        frame = _frame_length(X.taps)
        return (frame - X.taps + 1) * max(8 * BLOCK // frame, 4)
    return BLOCK if X.taps else min(max(4 * BLOCK // X.dim, 256), BLOCK)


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
        for start, stop in spans(0, count, max(2 * BLOCK // X.dim, 256)):
            part = slice(start, stop)
            yield (
                part,
                X.block(X.first + start, X.first + stop)
                if index is None
                else self.take(index[part]),
            )


class SpectralRows(Rows):
    """Lagged rows with many taps. Products use overlap-save, and transform the input once."""

    def __init__(self, X: Regressors, y: RealArray) -> None:
        super().__init__(X, y)
        self._overlap = X.taps - 1
        self._frame = _frame_length(X.taps)
        if self.count + self._overlap < self._frame:
            self._frame = _power_of_two(self.count + self._overlap)
        self._hop = self._frame - self._overlap
        self._frames = -(-self.count // self._hop)
        self._feedback = Regressors(X.outputs.array, False, X.poles, 1) if X.poles else None

    def _input_frames(self) -> FloatArray:
        X, length = self.X, self._frames * self._hop + self._overlap
        signal = X.inputs.array[X.first - X.delay - self._overlap : X.samples - X.delay]
        if len(signal) < length:
            signal = np.concatenate([signal, np.zeros(length - len(signal))], dtype=np.float64)
        signal = np.ascontiguousarray(signal, np.float64)
        return np.ndarray((self._frames, self._frame), np.float64, signal, 0, (8 * self._hop, 8))

    @functools.cached_property
    def _spectra(self) -> NDArray[np.complex128]:
        return scipy.fft.rfft(self._input_frames())

    def times(self, coef: FloatArray) -> FloatArray:
        X = self.X
        product = self._spectra * scipy.fft.rfft(coef[: X.taps], self._frame)
        frames = scipy.fft.irfft(product, self._frame)
        predictions: FloatArray = frames[:, self._overlap :].reshape(-1)[: self.count]
        if self._feedback is not None:
            predictions += self._feedback.times(coef[X.taps :][: X.poles], X.first, X.samples)
        if X.intercept:
            predictions += coef[-1]
        return predictions

    def weighted_sum(self, weights: RealArray) -> FloatArray:
        frames, whole = np.empty((self._frames, self._frame)), (self._frames - 1) * self._hop
        frames[:, : self._overlap] = frames[-1] = 0
        frames[:-1, self._overlap :] = weights[:whole].reshape(-1, self._hop)
        frames[-1, self._overlap :][: self.count - whole] = weights[whole:]
        lags = _correlation(scipy.fft.rfft(frames), self._spectra, self._frame)
        return self._with_other_columns(lags[: self.X.taps], weights)

    def sweep(self, coef: FloatArray, with_sums: bool) -> tuple[float, FloatArray]:
        residuals = self.residuals(coef) if coef.any() else self.y
        sums = self.weighted_sum(residuals) if with_sums else np.zeros(len(coef))
        return float(residuals @ residuals), sums

    def autocorrelation(self) -> FloatArray:
        # Each frame's circular autocorrelation needs no further long transform. It also counts
        # the overlap at the head of the frame, against itself and the tail, so take that off.
        overlap, frames = self._overlap, self._input_frames()
        circular = _correlation(self._spectra, self._spectra, self._frame)
        length = _power_of_two(2 * overlap + 1)
        # The tail of one frame is the head of the next, so each seam is transformed once.
        padded = np.zeros((self._frames + 1, length))
        padded[:-1, :overlap], padded[-1, :overlap] = frames[:, :overlap], frames[-1, -overlap:]
        seams = scipy.fft.rfft(padded)
        lags = circular[: overlap + 1] - _correlation(seams[:-1], seams[:-1], length)[: overlap + 1]
        lags -= _correlation(seams[1:], seams[:-1], length)[overlap::-1]
        return self._with_other_columns(lags, self.column(0))

    def _with_other_columns(self, lags: FloatArray, weights: RealArray) -> FloatArray:
        X, sums = self.X, [lags]
        if self._feedback is not None:
            sums.append(self._feedback.weighted_sum(weights, X.first, X.samples))
        if X.intercept:
            sums.append(weights.sum(dtype=np.float64, keepdims=True))
        return np.concatenate(sums)


def _correlation(
    leading: NDArray[np.complex128], lagging: NDArray[np.complex128], length: int
) -> FloatArray:
    """The circular correlations of pairs of frames, summed."""
    lags: FloatArray = scipy.fft.irfft(cross_spectrum(leading, lagging), length)
    return lags
