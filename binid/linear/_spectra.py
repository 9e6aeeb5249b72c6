"""Products with the rows of a long filter, by FFT."""

import itertools

import numpy as np
import scipy
from numpy.typing import NDArray

from binid._core.cpu import instruction_set
from binid._core.types import FloatArray, RealArray
from binid.linear._products import cross_spectrum
from binid.linear._regressors import Regressors


def long_filter() -> int:
    """The taps from which a product by FFT is quicker than the direct one."""
    return {"avx512": 230, "avx2": 150}.get(instruction_set(), 80)


def longest_filter(X: Regressors) -> int:
    """The most lags of any one signal."""
    return max(stop - start for start, stop in itertools.pairwise(X.edges))


def is_long_filter(X: Regressors) -> bool:
    """Whether products with X should go through the FFT."""
    return X.taps > 0 and min(longest_filter(X), (X.samples - X.first) // 2) >= long_filter()


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def frame_length(taps: int) -> int:
    """Longer frames waste less on their overlap, but each sample costs more."""
    return max(4096, _power_of_two(3 * taps))


class Spectra:
    """Products with the complete rows of one signal's lags, by overlap-save."""

    def __init__(self, signal: RealArray, taps: int) -> None:
        self._signal, self._overlap, self.count = signal, taps - 1, len(signal) - taps + 1
        self._frame = min(frame_length(taps), _power_of_two(len(signal)))
        self._hop = self._frame - self._overlap
        self._frames = -(-self.count // self._hop)
        self._made: NDArray[np.complex128] | None = None

    def _input_frames(self) -> FloatArray:
        signal, length = self._signal, self._frames * self._hop + self._overlap
        if len(signal) < length:
            signal = np.concatenate([signal, np.zeros(length - len(signal))], dtype=np.float64)
        signal = np.ascontiguousarray(signal, np.float64)
        return np.ndarray((self._frames, self._frame), np.float64, signal, 0, (8 * self._hop, 8))

    @property
    def _spectra(self) -> NDArray[np.complex128]:
        # Python 3.11's cached_property would hold one lock for all threads.
        if self._made is None:
            self._made = scipy.fft.rfft(self._input_frames())
        return self._made

    def times(self, coef: FloatArray) -> FloatArray:
        """X @ coef."""
        frames: FloatArray = scipy.fft.irfft(self._spectra * scipy.fft.rfft(coef, self._frame))
        return frames[:, self._overlap :].reshape(-1)[: self.count]

    def weighted_sum(self, weights: RealArray) -> FloatArray:
        """weights @ X."""
        frames, whole = np.empty((self._frames, self._frame)), (self._frames - 1) * self._hop
        frames[:, : self._overlap] = frames[-1] = 0
        frames[:-1, self._overlap :] = weights[:whole].reshape(-1, self._hop)
        frames[-1, self._overlap :][: self.count - whole] = weights[whole:]
        return _correlation(scipy.fft.rfft(frames), self._spectra)[: self._overlap + 1]

    def autocorrelation(self) -> FloatArray:
        """The first row of XᵀX."""
        # Each frame's circular autocorrelation needs no further long transform. It also counts
        # the overlap at the head of the frame, against itself and the tail, so take that off.
        overlap, frames = self._overlap, self._input_frames()
        circular = _correlation(self._spectra, self._spectra)
        # The tail of one frame is the head of the next, so each seam is transformed once.
        padded = np.zeros((self._frames + 1, _power_of_two(2 * overlap + 1)))
        padded[:-1, :overlap], padded[-1, :overlap] = frames[:, :overlap], frames[-1, -overlap:]
        seams = scipy.fft.rfft(padded)
        lags = circular[: overlap + 1] - _correlation(seams[:-1], seams[:-1])[: overlap + 1]
        lags -= _correlation(seams[1:], seams[:-1])[overlap::-1]
        return lags


def _correlation(leading: NDArray[np.complex128], lagging: NDArray[np.complex128]) -> FloatArray:
    """The circular correlations of pairs of frames, summed."""
    lags: FloatArray = scipy.fft.irfft(cross_spectrum(leading, lagging))
    return lags
