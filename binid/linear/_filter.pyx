# distutils: sources = csrc/adaptive/baseline.c csrc/adaptive/avx2.c
"""The streaming loop of LMS and NLMS.

Blocks are aligned to the whole stream. An unfinished one is run on a copy, and again once more
samples arrive, so the result does not depend on how the stream is cut.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isfinite
from libc.string cimport memcpy, memmove, memset

from binid._cpu cimport use_avx2
from binid._matrix cimport Matrix
from binid._vectors cimport aligned, as_vector, doubles

import numpy as np

cnp.import_array()

cdef extern from "adaptive/kernels.h" nogil:
    enum: BLOCK
    ctypedef enum update_rule:
        RULE_LMS
        RULE_FIXED_NLMS
        RULE_AUTOMATIC_NLMS
    ctypedef struct filter_settings:
        update_rule rule
        Py_ssize_t taps, padded
        double step, regularization
    ctypedef struct filter_memory:
        double path_gain, start_energy
    ctypedef struct adaptive_kernels:
        Py_ssize_t (*run)(
            const filter_settings *, filter_memory *, double *, Py_ssize_t, Py_ssize_t, int,
            const double *, const double *, const double *, double *, double *, const char *,
        ) noexcept nogil
    const adaptive_kernels adaptive_baseline, adaptive_avx2

cdef enum:
    # Samples converted at a time.
    CHUNK = 2048
    # Multiplications between two looks for Ctrl-C.
    WORK_PER_CHECK = 1 << 26

cdef Py_ssize_t MEMORY = sizeof(filter_memory) // sizeof(double)


@cython.final
cdef class Filter:
    """The settings of a filter. Its state is one array, which `advance` leaves unchanged.

    The array holds the current weights, then what held at the start of the unfinished block: the
    weights, the memory and the past input. That block's u, y and adapt follow.
    """

    cdef filter_settings settings
    cdef Py_ssize_t past
    cdef readonly Py_ssize_t state_size

    def __cinit__(self, Py_ssize_t taps, double step, bint normalized, regularization):
        cdef update_rule rule = RULE_AUTOMATIC_NLMS if regularization is None else RULE_FIXED_NLMS
        self.settings = filter_settings(
            rule if normalized else RULE_LMS, taps, (taps + BLOCK - 1) // BLOCK * BLOCK, step,
            regularization or 0,
        )
        self.past = self.settings.padded + BLOCK
        self.state_size = 2 * self.settings.padded + MEMORY + self.past + 3 * BLOCK

    def start(self, coef):
        """The state of a filter with these weights that has seen nothing."""
        cdef Py_ssize_t padded = self.settings.padded
        cdef cnp.ndarray state = np.zeros(self.state_size)
        cdef filter_memory *memory = <filter_memory *>(doubles(state) + 2 * padded)
        state[:2 * padded].reshape(2, padded)[:, padded - self.settings.taps:] = coef[::-1]
        memory.start_energy = coef @ coef
        memory.path_gain = max(memory.start_energy, 1)
        return state

    def coef(self, state):
        """A copy of the current weights."""
        return state[self.settings.padded - self.settings.taps:self.settings.padded][::-1].copy()

    def advance(
        self, state, Py_ssize_t seen, cnp.ndarray u not None, cnp.ndarray y not None,
        cnp.ndarray adapt not None,
    ):
        """Returns the next state, the errors, and the index where they went wild or -1.

        `adapt` has one entry, or one per sample.
        """
        cdef const adaptive_kernels *kernels = &adaptive_avx2 if use_avx2() else &adaptive_baseline
        cdef Py_ssize_t padded = self.settings.padded, past = self.past, count = u.shape[0]
        cdef bint per_sample = adapt.shape[0] != 1
        if y.shape[0] != count or (per_sample and adapt.shape[0] != count) or seen < 0:
            raise ValueError("u, y and adapt must be equally long")
        cdef Matrix u_in = Matrix(u), y_in = Matrix(y), adapt_in = Matrix(adapt)
        cdef cnp.ndarray after = as_vector(state, self.state_size).copy(), errors = np.empty(count)
        cdef cnp.ndarray scratch = np.empty(padded + 2 * (past + CHUNK) + 24)
        cdef double *current = doubles(after)
        cdef double *saved_weights = current + padded
        cdef filter_memory *memory = <filter_memory *>(saved_weights + padded)
        cdef double *saved_inputs = saved_weights + padded + MEMORY
        cdef double *saved_targets = saved_inputs + past + BLOCK
        cdef double *out = doubles(errors)
        cdef double *weights = aligned(doubles(scratch))
        # With these offsets, few of the kernel's loads straddle two cache lines.
        cdef double *oldest = weights + padded + 3
        cdef double *inputs = oldest + past
        cdef double *drops = aligned(inputs + CHUNK)
        cdef double targets[CHUNK]
        cdef double switches[CHUNK]
        cdef double found[CHUNK]
        cdef double constant = 0 if per_sample else adapt_in.at(0, 0)
        cdef filter_memory trial
        cdef bint in_place
        cdef Py_ssize_t held = seen % BLOCK, done = seen // BLOCK, read = 0, fault = -1, work = 0
        cdef Py_ssize_t fresh, blocks, rest, i
        cdef Py_ssize_t chunk = min(CHUNK, (WORK_PER_CHECK // padded // BLOCK + 1) * BLOCK)

        memcpy(weights, saved_weights, padded * sizeof(double))
        memcpy(oldest, saved_inputs, (past + BLOCK) * sizeof(double))
        memcpy(targets, saved_targets, BLOCK * sizeof(double))
        memcpy(switches, saved_targets + BLOCK, BLOCK * sizeof(double))
        with nogil:
            while read < count:
                fresh = min(chunk - held, count - read)
                u_in.read(read, fresh, 0, 1, inputs + held, 1)
                in_place = held == 0 and fresh == chunk and y_in.doubles_per_row == 1
                if not in_place:
                    y_in.read(read, fresh, 0, 1, targets + held, 1)
                if per_sample:
                    adapt_in.read(read, fresh, 0, 1, switches + held, 1)
                elif read < 2 * chunk:  # Later chunks find the flags in place.
                    for i in range(held, held + fresh):
                        switches[i] = constant
                blocks, rest = (held + fresh) // BLOCK, (held + fresh) % BLOCK
                # Within the kernel, the wait for memory overlaps with the arithmetic.
                fault = kernels.run(
                    &self.settings, memory, weights, done, blocks, BLOCK, inputs,
                    y_in.doubles + read if in_place else targets, switches,
                    out + read if in_place else found, drops,
                    u_in.layout.data + min(read + fresh, count - 1) * u_in.layout.row_stride,
                )
                memmove(oldest, oldest + blocks * BLOCK, (past + rest) * sizeof(double))
                done += blocks
                if fault < 0 and read + fresh == count:
                    memcpy(saved_weights, weights, padded * sizeof(double))
                    memset(inputs + rest, 0, (BLOCK - rest) * sizeof(double))
                    memcpy(saved_inputs, oldest, (past + BLOCK) * sizeof(double))
                    memset(saved_targets, 0, 2 * BLOCK * sizeof(double))
                    memcpy(saved_targets, targets + blocks * BLOCK, rest * sizeof(double))
                    memcpy(saved_targets + BLOCK, switches + blocks * BLOCK, rest * sizeof(double))
                    trial = memory[0]
                    fault = kernels.run(
                        &self.settings, &trial, weights, done, rest > 0, rest, inputs,
                        saved_targets, saved_targets + BLOCK, found + blocks * BLOCK, drops,
                        <char *>inputs,
                    )
                    if fault >= 0:
                        fault += blocks * BLOCK
                    for i in range(padded):
                        current[i] = weights[i]
                        if fault < 0 and not isfinite(weights[i]):
                            fault = held + fresh - 1
                if fault >= 0:
                    fault = read + max(fault - held, 0)
                    break
                if not in_place:
                    memcpy(out + read, found + held, fresh * sizeof(double))
                read, held, work = read + fresh, 0, work + fresh * (padded + 64)
                if work > WORK_PER_CHECK:
                    work = 0
                    with gil:
                        PyErr_CheckSignals()
        return after, errors, fault
