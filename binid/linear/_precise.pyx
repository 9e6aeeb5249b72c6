# distutils: sources = csrc/precise/baseline.c
"""The normal equations in twice the working precision, which makes up for squaring the condition.

A precise array has a first axis of length 2: the nearest doubles, and what those leave out.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fma, sqrt
from libc.string cimport memmove

from binid._core.cpu cimport chosen_set
from binid._core.vectors cimport as_vector, copy, doubles, new_matrix, new_vector, zero_matrix
from binid.linear cimport _products
from binid.linear._regressors cimport Regressors

import numpy as np

cnp.import_array()

cdef extern from "precise/kernels.h" nogil:
    ctypedef struct precise_kernels:
        void (*subtract)(
            const double *, Py_ssize_t, Py_ssize_t, const double *, double *
        ) noexcept nogil
        void (*combine)(
            const double *, Py_ssize_t, Py_ssize_t, Py_ssize_t, const double *, double *, double *
        ) noexcept nogil
    const precise_kernels *precise_for(int)

cdef enum:
    # Rows taken at a time.
    STRIP = 16


cdef inline const precise_kernels *kernels() noexcept nogil:
    return precise_for(chosen_set())


def precise_sums(Regressors X not None, y, coef):
    """rᵀr and the precise rᵀX, for r = y − X @ coef on the complete rows.

    `y` has one entry per complete row. A `coef` of None is zero.
    """
    cdef Py_ssize_t dim = X.dim, count = X.samples - X.first, row = 0, rows, stop
    cdef Py_ssize_t height = max(2048 // dim, <Py_ssize_t>STRIP)
    cdef cnp.ndarray residuals = cnp.PyArray_Copy(as_vector(y, count))
    cdef cnp.ndarray weights = None if coef is None else as_vector(coef, dim)
    cdef cnp.ndarray sums = zero_matrix(2, dim), storage = new_matrix(height, dim)
    cdef const double *weight = NULL if weights is None else doubles(weights)
    cdef double *r = doubles(residuals)
    cdef double *tile = doubles(storage)
    cdef double *total = doubles(sums)
    while row < count:
        stop = min(row + _products.WORK_PER_CHECK // dim + 1, count)
        with nogil:
            while row < stop:
                rows = min(height, stop - row)
                X.read(X.first + row, rows, tile, dim)
                if weight:
                    kernels().subtract(tile, rows, dim, weight, r + row)
                kernels().combine(tile, dim, rows, dim, r + row, total, total + dim)
                row += rows
        PyErr_CheckSignals()
    return float(residuals.dot(residuals)), sums


def precise_total(terms):
    """The sum of precise vectors."""
    return precise_sums(Regressors(np.concatenate(terms)), np.ones(2 * len(terms)), None)[1]


def extend_diagonals(first_rows, cnp.ndarray run_ends not None, list edges not None, bint precise):
    """XᵀX of lagged signals, from the precise row at each of `edges`, where a signal begins.

    One step down a diagonal moves the sum back by one sample, so it gains a product from the first
    row of each run of rows, and loses one from the last. `run_ends` has those in turns. The result
    is rounded unless it is `precise`.
    """
    cdef Py_ssize_t lines = len(run_ends), dim = len(run_ends[0]), signals = len(edges)
    cdef Py_ssize_t top, bottom, signal, other, half, i, k
    cdef cnp.ndarray given = as_vector(first_rows.ravel(), 2 * signals * dim)
    cdef cnp.ndarray ends = zero_matrix(lines, dim), row = new_vector(2 * dim + lines)
    cdef cnp.ndarray gram = new_matrix((1 + precise) * dim, dim)
    cdef double *sums = doubles(row)
    cdef double *factors = sums + 2 * dim
    if not all([0 <= edge < dim for edge in edges]):
        raise ValueError(f"edges must be columns; got {edges}")
    # Each entry of a last row lies one place further on than its own column.
    ends[::2], ends[1::2, 1:] = run_ends[::2], run_ends[1::2, :dim - 1]
    for signal in range(signals):
        top, bottom = edges[signal], edges[signal + 1] if signal + 1 < signals else dim
        for half in range(2):
            copy(sums + half * dim, doubles(given) + (signal * 2 + half) * dim, dim)
        for i in range(top, bottom):
            if i > top:
                memmove(sums + 1, sums, (2 * dim - 1) * sizeof(double))
                for k in range(lines):
                    factors[k] = doubles(ends)[k * dim + i] * (-1 if k % 2 else 1)
                kernels().combine(doubles(ends), dim, lines, dim, factors, sums, sums + dim)
                PyErr_CheckSignals()
                for other in range(2 * signals):
                    sums[other % 2 * dim + <Py_ssize_t>edges[other // 2]] = (
                        doubles(given)[other * dim + i]
                    )
            for half in range(1 + precise):
                copy(doubles(gram) + (half * dim + i) * dim, sums + half * dim, dim)
    return gram.reshape(2, dim, dim) if precise else gram


cdef void eliminate(double *high, double *low, Py_ssize_t dim, Py_ssize_t row) noexcept nogil:
    """Takes the finished rows of Cholesky's factor off one row, from its diagonal on."""
    cdef double highs[STRIP]
    cdef double lows[STRIP]
    cdef Py_ssize_t start = 0, place = row * dim + row, count, corner, i
    while start < row:
        count, corner = min(STRIP, row - start), start * dim + row
        for i in range(count):
            highs[i], lows[i] = -high[corner + i * dim], -low[corner + i * dim]
        _products.kernels().combine(low + corner, dim, count, dim - row, highs, low + place)
        _products.kernels().combine(high + corner, dim, count, dim - row, lows, low + place)
        kernels().combine(high + corner, dim, count, dim - row, highs, high + place, low + place)
        start += count


def precise_factor(cnp.ndarray gram not None, double damping):
    """Cholesky's upper factor of a precise matrix, which it overwrites, or None if there is none.

    The diagonal is first raised by a share of `damping`.
    """
    cdef Py_ssize_t dim = gram.shape[gram.ndim - 1], i, j
    cdef cnp.ndarray entries = as_vector(gram.ravel(), 2 * dim * dim)
    cdef cnp.ndarray factor = zero_matrix(dim, dim, True)
    cdef double *high = doubles(entries)
    cdef double *low = high + dim * dim
    cdef double root, root_low, quotient
    for i in range(dim):
        low[i * dim + i] += damping * high[i * dim + i]
        eliminate(high, low, dim, i)
        if not high[i * dim + i] > 0:
            return None
        root = sqrt(high[i * dim + i])
        root_low = (fma(-root, root, high[i * dim + i]) + low[i * dim + i]) / (2 * root)
        for j in range(i * dim + i, i * dim + dim):
            quotient = high[j] / root
            low[j] = (fma(-quotient, root, high[j]) + low[j] - quotient * root_low) / root
            high[j] = quotient
            doubles(factor)[(j - i * dim) * dim + i] = quotient + low[j]
        PyErr_CheckSignals()
    return factor
