# distutils: sources = csrc/binomial/baseline.c
"""The exact (Clopper–Pearson) interval for a probability, from a count of successes.

SciPy's inverses of the beta function take from 0.7 to 12 µs each, more as the counts grow.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals

import numpy as np
import scipy

from binid._core.cpu cimport chosen_set
from binid._core.vectors cimport doubles

cnp.import_array()

cdef extern from "binomial/kernels.h" nogil:
    enum: NODES
    ctypedef struct quadrature:
        double places[NODES]
        double weights[NODES]
    ctypedef struct beta_tail:
        double a, b, risk, z
    ctypedef struct binomial_kernels:
        void (*quantiles)(
            const quadrature *, const beta_tail *, Py_ssize_t, double *
        ) noexcept nogil
    const binomial_kernels *binomial_for(int)

cdef enum:
    # Intervals found at a time, between two looks for Ctrl-C.
    BATCH = 512

cdef quadrature rule
_places, _weights = np.polynomial.legendre.leggauss(NODES)
rule.places, rule.weights = (_places + 1) / 2, _weights / 2


cdef void find_limits(double *table, Py_ssize_t size, Py_ssize_t count) noexcept nogil:
    """Replaces `count` ones and trials by limits. `table` has rows of `size` entries."""
    cdef const binomial_kernels *kernels = binomial_for(chosen_set())
    cdef beta_tail tails[2 * BATCH]
    cdef double limits[2 * BATCH]
    cdef double ones, zeros, risk, z
    cdef Py_ssize_t i
    for i in range(count):
        ones, zeros = table[i], table[size + i] - table[i]
        risk, z = table[2 * size + i], table[3 * size + i]
        tails[2 * i] = beta_tail(max(ones, 1), zeros + 1, risk, z)
        tails[2 * i + 1] = beta_tail(ones + 1, max(zeros, 1), risk, -z)
    kernels.quantiles(&rule, tails, 2 * count, limits)
    for i in range(count):
        table[size + i] = limits[2 * i + 1] if table[i] < table[size + i] else 1
        table[i] = limits[2 * i] if table[i] > 0 else 0


def binomial_interval(ones, trials, confidence):
    """(low, high), each wrong with chance at most (1 − `confidence`) / 2. Arguments broadcast."""
    risk = np.subtract(1, confidence) / 2
    table = np.empty((4, *np.broadcast(ones, trials, risk).shape))
    table[0], table[1], table[2] = ones, trials, risk
    # Its sign tells the side, so it must not round to zero.
    table[3] = scipy.special.ndtri(risk) - 1e-300
    cdef double *entries = doubles(table)
    cdef Py_ssize_t size = table.size // 4, first = 0
    while first < size:
        with nogil:
            find_limits(entries + first, size, min(size - first, <Py_ssize_t>BATCH))
        PyErr_CheckSignals()
        first += BATCH
    return table[0, ...], table[1, ...]
