"""Products with the rows of a long filter, by FFT."""

cimport cython
cimport numpy as cnp
from libc.string cimport memset

from binid._core.vectors cimport aligned, as_vector, copy, doubles, new_vector, zero_vector
from binid.linear._products cimport kernels

import functools

import numpy as np

cnp.import_array()


@functools.lru_cache(2)
def _roots(length):
    """The table of `products/kernels.h`, from the first start of a cache line."""
    cdef cnp.ndarray storage = zero_vector(2 * length + 8)
    table, half = storage[aligned(doubles(storage)) - doubles(storage):], length // 2
    angles = np.arange(half) * (np.pi / half)
    parts = np.array([np.cos(angles), -np.sin(angles)])
    while half:
        table[2 * half:4 * half], parts, half = parts.ravel(), parts[:, ::2], half // 2
    return table


cdef void pad(
    double *frame, Py_ssize_t length, const double *values, Py_ssize_t count
) noexcept nogil:
    copy(frame, values, count)
    memset(frame + count, 0, (length - count) * sizeof(double))


@cython.final
cdef class Spectra:
    """Products with the complete rows of one signal's lags, by overlap-save.

    Both are correlations with the signal's frames. Those go in pairs, as the real and the imaginary
    part of one transform.
    """

    cdef cnp.ndarray signal, roots, storage
    cdef Py_ssize_t taps, count, frame, hop, pairs

    def __cinit__(self, cnp.ndarray signal not None, Py_ssize_t taps, Py_ssize_t frame):
        if frame & (frame - 1) or not 0 < taps <= min(frame, len(signal)) or frame < 16:
            raise ValueError(f"frame must be a power of two that holds {taps} taps; got {frame}")
        self.signal, self.taps, self.count = signal, taps, len(signal) - taps + 1
        self.frame, self.hop, self.roots = frame, frame - taps + 1, _roots(frame)
        self.pairs = (self.count - 1) // (2 * self.hop) + 1

    cdef void transform(
        self, double *z, cnp.ndarray values, Py_ssize_t pair, Py_ssize_t length
    ) noexcept nogil:
        """The spectrum of one pair of frames, each of `length` values and then zeros."""
        cdef Py_ssize_t part, start
        for part in range(2):
            start = min((2 * pair + part) * self.hop, values.shape[0])
            pad(
                z + part * self.frame, self.frame, <double *>values.data + start,
                min(length, values.shape[0] - start),
            )
        kernels().forward(z, self.frame, <double *>self.roots.data)

    cdef const double *spectra(self) except NULL:
        """The signal's. They are made at first use, so on the thread that takes this block."""
        cdef cnp.ndarray signal, storage
        cdef double *z
        cdef Py_ssize_t pair
        if self.storage is None:
            signal = as_vector(self.signal, -1)
            storage = new_vector(2 * self.frame * self.pairs + 8)
            z = aligned(doubles(storage))
            with nogil:
                for pair in range(self.pairs):
                    self.transform(z + 2 * self.frame * pair, signal, pair, self.frame)
            self.storage = storage
        return aligned(doubles(self.storage))

    def times(self, coef):
        """X @ coef."""
        cdef Py_ssize_t frame = self.frame, pair, part, start
        cdef cnp.ndarray weights = as_vector(coef, self.taps)[::-1] / frame
        cdef cnp.ndarray scratch = new_vector(4 * frame + 8), product = new_vector(self.count)
        cdef const double *spectra = self.spectra()
        cdef double *response = aligned(doubles(scratch))
        cdef double *z = response + 2 * frame
        with nogil:
            pad(response, 2 * frame, <double *>weights.data, self.taps)
            kernels().forward(response, frame, <double *>self.roots.data)
            for pair in range(self.pairs):
                memset(z, 0, 2 * frame * sizeof(double))
                kernels().cross(spectra + 2 * frame * pair, response, frame, z)
                kernels().backward(z, frame, <double *>self.roots.data)
                for part in range(2):
                    start = min((2 * pair + part) * self.hop, self.count)
                    copy(
                        <double *>product.data + start, z + part * frame,
                        min(self.hop, self.count - start),
                    )
        return product

    def weighted_sum(self, weights):
        """weights @ X."""
        cdef Py_ssize_t frame = self.frame, pair
        cdef cnp.ndarray values = as_vector(weights, self.count)
        cdef cnp.ndarray scratch = zero_vector(4 * frame + 8), sums = new_vector(self.taps)
        cdef const double *spectra = self.spectra()
        cdef double *total = aligned(doubles(scratch))
        cdef double *z = total + 2 * frame
        with nogil:
            for pair in range(self.pairs):
                self.transform(z, values, pair, self.hop)
                kernels().cross(spectra + 2 * frame * pair, z, frame, total)
            # The real part is the sum of both frames' own correlations.
            kernels().backward(total, frame, <double *>self.roots.data)
        copy(doubles(sums), total, self.taps)
        return sums[::-1] / frame
