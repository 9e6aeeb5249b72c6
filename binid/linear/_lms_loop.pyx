# distutils: sources = csrc/adaptive/baseline.c
"""The streaming loop of LMS and NLMS.

Blocks are aligned to the whole stream. An unfinished one is run for its errors alone, and again
once more samples arrive, so the result does not depend on how the stream is cut.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.string cimport memmove, memset

from binid._core.cpu cimport chosen_set
from binid._core.matrix cimport Matrix
from binid._core.vectors cimport aligned, as_vector, copy, doubles

import time

import numpy as np

from binid._core.checks import as_real, as_signal, require, require_finite, require_same_index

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
        double correlations[16]
        double peak_energy, y_energy, start_energy
        double error_power, input_level, echo_level, last_input, last_echo, plausible_error
        double peak_output, in_doubt
        double samples, input_sum, echo_sum, error_sum, echo_echo, error_error, echo_error
    ctypedef struct filter_blocks:
        Py_ssize_t done, count
        const double *u
        const double *y
        const double *adapt
        double *errors
        double *drops
    ctypedef struct adaptive_kernels:
        Py_ssize_t (*run)(
            const filter_settings *, filter_memory *, double *, bint, const filter_blocks *
        ) noexcept nogil
    const adaptive_kernels *adaptive_for(int)

cdef enum:
    # Samples converted at a time.
    TILE = 2048
    # Multiplications between two looks for Ctrl-C, and those that repay releasing the GIL.
    WORK_PER_CHECK = 1 << 26
    WORK_WITHOUT_GIL = 1 << 16


cdef inline const adaptive_kernels *kernels() noexcept nogil:
    return adaptive_for(chosen_set())


# One argument of a call: an array, or one number for every sample.
cdef struct Signal:
    void *matrix
    double number


cdef inline void read(
    const Signal *signal, Py_ssize_t start, Py_ssize_t count, double *out
) noexcept nogil:
    cdef Py_ssize_t i
    if signal.matrix:
        (<Matrix>signal.matrix).read(start, count, 0, 1, out, 1)
    else:
        for i in range(count):
            out[i] = signal.number


@cython.final
@cython.internal
cdef class Stream:
    """A filter at the start of its unfinished block, and the samples of that block so far."""

    cdef const filter_settings *settings
    cdef filter_memory memory
    cdef Py_ssize_t seen, past
    cdef cnp.ndarray storage
    cdef double *weights
    # The block's input, with `past` samples before it.
    cdef double *inputs
    cdef double *drops
    cdef double *targets
    cdef double *switches

    @staticmethod
    cdef Stream silent(const filter_settings *settings, Py_ssize_t room):
        """A stream of zeros that can take `room` samples at a time."""
        cdef Stream stream = Stream.__new__(Stream)
        stream.settings, stream.past = settings, settings.padded + BLOCK
        stream.storage = np.zeros(settings.padded + 2 * (stream.past + room + BLOCK) + 24)
        stream.targets = doubles(stream.storage)
        stream.switches = stream.targets + BLOCK
        stream.weights = aligned(stream.switches + BLOCK)
        # With these offsets, few of the kernel's loads straddle two cache lines.
        stream.inputs = stream.weights + settings.padded + 3 + stream.past
        stream.drops = aligned(stream.inputs + room)
        return stream

    cdef void follow(self, Stream other, bint same_block) noexcept:
        if not same_block:
            self.memory = other.memory
            copy(self.weights, other.weights, self.settings.padded)
            copy(self.inputs - self.past, other.inputs - self.past, self.past)
        self.seen = other.seen
        copy(self.inputs, other.inputs, BLOCK)
        copy(self.targets, other.targets, BLOCK)
        copy(self.switches, other.switches, BLOCK)

    cdef dict arrays(self):
        """Views of the weights before the unfinished block, and of the samples still needed."""
        return {
            "block_coef": self.view(self.weights, self.settings.padded)[::-1][:self.settings.taps],
            "inputs": self.view(self.inputs - self.past, self.past + BLOCK),
            "targets": self.view(self.targets, BLOCK),
            "adapt": self.view(self.switches, BLOCK),
        }

    cdef view(self, const double *first, Py_ssize_t count):
        return self.storage[first - doubles(self.storage):][:count]

    cdef Py_ssize_t run_unfinished(self, bint learn, double *errors) noexcept nogil:
        cdef filter_memory memory = self.memory
        cdef filter_blocks block = filter_blocks(
            self.seen // BLOCK, self.seen % BLOCK, self.inputs, self.targets, self.switches, errors,
            self.drops,
        )
        return kernels().run(self.settings, &memory, self.weights, learn, &block)

    cdef Py_ssize_t advance(
        self, const Signal *u, const Signal *y, const Signal *adapt, Py_ssize_t start,
        Py_ssize_t stop, double *errors,
    ) noexcept nogil:
        """Filters samples `start` to `stop`. Returns the index where they went wild, or -1."""
        cdef double targets[TILE]
        cdef double switches[TILE]
        cdef double found[TILE]
        cdef filter_blocks blocks
        cdef Py_ssize_t held, fresh, whole, rest, fault = -1
        cdef bint in_place
        blocks.u, blocks.adapt, blocks.drops = self.inputs, switches, self.drops
        copy(targets, self.targets, BLOCK)
        copy(switches, self.switches, BLOCK)
        while start < stop:
            held = self.seen % BLOCK
            fresh = min(TILE - held, stop - start)
            rest = (held + fresh) % BLOCK
            whole = held + fresh - rest
            in_place = held == rest == 0 and y.matrix and (<Matrix>y.matrix).doubles_per_row == 1
            read(u, start, fresh, self.inputs + held)
            if not in_place:
                read(y, start, fresh, targets + held)
            read(adapt, start, fresh, switches + held)
            blocks.done, blocks.count = self.seen // BLOCK, whole
            blocks.y = (<Matrix>y.matrix).doubles + start if in_place else targets
            blocks.errors = errors + start if in_place else found
            if whole:
                fault = kernels().run(self.settings, &self.memory, self.weights, True, &blocks)
            self.seen += fresh
            self.hold(whole, rest, targets, switches)
            if fault < 0 and rest:
                fault = self.run_unfinished(False, found + whole)
                fault += whole if fault >= 0 else 0
            if fault >= 0:
                return start + max(fault - held, 0)
            if not in_place:
                copy(errors + start, found + held, fresh)
            start += fresh
        return -1

    cdef void hold(
        self, Py_ssize_t whole, Py_ssize_t rest, const double *targets, const double *switches
    ) noexcept nogil:
        """Drops `whole` samples, and keeps the `rest` as the unfinished block."""
        cdef double *oldest = self.inputs - self.past
        if whole:
            memmove(oldest, oldest + whole, (self.past + rest) * sizeof(double))
            memset(self.inputs + rest, 0, (BLOCK - rest) * sizeof(double))
            memset(self.targets, 0, BLOCK * sizeof(double))
            memset(self.switches, 0, BLOCK * sizeof(double))
        copy(self.targets, targets + whole, rest)
        copy(self.switches, switches + whole, rest)


cdef inline bint is_number(value) noexcept:
    return not cnp.PyArray_CheckExact(value) and isinstance(
        value, (float, cnp.floating, cnp.integer)
    )


cdef Matrix as_samples(str name, values, Py_ssize_t count):
    """`as_signal`, which is spared a real vector of the right length. A `count` of -1 is any."""
    if not (
        cnp.PyArray_CheckExact(values)
        and (<cnp.ndarray>values).ndim == 1
        and (<cnp.ndarray>values).descr.kind in b"fiub"
        and count in (-1, (<cnp.ndarray>values).shape[0])
    ):
        values = as_signal(name, values, None if count == -1 else count)
    return Matrix.__new__(Matrix, values)


@cython.final
cdef class Filter:
    """A call works on a copy of the stream and keeps it at the end, so readers never wait."""

    cdef filter_settings settings
    cdef Stream kept, working
    # The weights after the unfinished block, or None until they are read.
    cdef cnp.ndarray current
    # Whether a call is under way. It is read and written with the GIL.
    cdef bint busy

    def __cinit__(self, coef, double step, bint normalized, regularization):
        cdef update_rule rule = RULE_AUTOMATIC_NLMS if regularization is None else RULE_FIXED_NLMS
        cdef cnp.ndarray weights = as_vector(coef[::-1], -1)
        cdef Py_ssize_t taps = weights.shape[0], padded = (taps + BLOCK - 1) // BLOCK * BLOCK
        self.settings = filter_settings(
            rule if normalized else RULE_LMS, taps, padded, step, regularization or 0
        )
        self.kept = Stream.silent(&self.settings, BLOCK)
        copy(self.kept.weights + padded - taps, doubles(weights), taps)
        self.kept.memory.start_energy = weights @ weights

    @property
    def seen(self):
        """The number of samples so far."""
        return self.kept.seen

    cdef cnp.ndarray current_weights(self):
        cdef double errors[BLOCK]
        cdef Stream stream
        if self.current is None:
            stream = Stream.silent(&self.settings, BLOCK)
            stream.follow(self.kept, False)
            stream.run_unfinished(True, errors)
            self.current = stream.arrays()["block_coef"]
        return self.current

    def coef(self):
        """A copy of the current weights."""
        return self.current_weights().copy()

    def save(self):
        """The entries of the state. Nothing lets another thread in between the two readings."""
        cdef Stream stream = Stream.silent(&self.settings, BLOCK)
        coef = self.current_weights()
        stream.follow(self.kept, False)
        return {"n": stream.seen, "coef": coef, **stream.arrays(), **<dict>stream.memory}

    def load(self, Py_ssize_t seen, dict entries):
        """Takes up what `save` gave, before the first call."""
        self.kept.seen, self.kept.memory, self.current = max(seen, 0), entries, entries["coef"]
        for name, view in self.kept.arrays().items():
            view[:] = entries[name]

    def update(self, u, y, adapt):
        """The errors of the next samples. It checks its arguments."""
        cdef Signal u_in = Signal(NULL, 0), y_in = u_in, adapt_in = u_in
        cdef Matrix inputs, targets, flags
        cdef cnp.ndarray errors = None
        cdef cnp.npy_intp count = 1
        cdef Py_ssize_t fault
        cdef double error = 0
        cdef bint single = is_number(u) and is_number(y)
        if not (single or cnp.PyArray_CheckExact(u) and cnp.PyArray_CheckExact(y)):
            require_same_index(u=u, y=y, adapt=adapt)
        if not single and not (cnp.PyArray_Check(u) and (<cnp.ndarray>u).ndim):
            u, y = as_real("u", u), as_real("y", y)
            single = u.ndim == y.ndim == 0
        if single:
            u_in.number, y_in.number = u, y
        else:
            inputs = as_samples("u", u, -1)
            count = inputs.layout.rows
            targets = as_samples("y", y, count)
            u_in.matrix, y_in.matrix = <void *>inputs, <void *>targets
            errors = cnp.PyArray_EMPTY(1, &count, cnp.NPY_DOUBLE, False)
        if adapt is not True and adapt is not False:
            adapt = as_real("adapt", adapt)
            if adapt.ndim:
                flags = as_samples("adapt", adapt, count)
                adapt, adapt_in.matrix = flags.array, <void *>flags
            if adapt.dtype != bool:
                require("adapt", adapt, (adapt == 0) | (adapt == 1), "True or False")
        if not adapt_in.matrix:
            adapt_in.number = adapt

        while self.busy:  # A lock would take a quarter of the time of a short call.
            time.sleep(1e-4)
        self.busy = True
        try:
            fault = self.run(&u_in, &y_in, &adapt_in, count, &error if single else doubles(errors))
        finally:
            self.busy = False
        if fault >= 0:
            require_finite("u", np.ravel(u) if single else inputs.array)
            require_finite("y", np.ravel(y) if single else targets.array)
            raise ValueError(self.failure(fault))
        return error if single else errors

    cdef Py_ssize_t run(
        self, const Signal *u, const Signal *y, const Signal *adapt, Py_ssize_t count,
        double *errors,
    ) except -2:
        """As `Stream.advance`. A fault or an exception drops the working copy."""
        cdef Py_ssize_t work = self.settings.padded + 64, start = 0, stop, fault
        cdef Stream stream = self.working
        self.working = None
        if stream is None:
            stream = Stream.silent(&self.settings, TILE)
            stream.follow(self.kept, False)
        while start < count:
            if start:
                PyErr_CheckSignals()
            stop = start + (WORK_PER_CHECK // work // BLOCK + 1) * BLOCK - stream.seen % BLOCK
            stop = min(stop, count)
            if (stop - start) * work < WORK_WITHOUT_GIL:
                fault = stream.advance(u, y, adapt, start, stop, errors)
            else:
                with nogil:
                    fault = stream.advance(u, y, adapt, start, stop, errors)
            if fault >= 0:
                return fault
            start = stop
        self.kept.follow(stream, stream.seen // BLOCK == self.kept.seen // BLOCK)
        self.working, self.current = stream, None
        return -1

    cdef str failure(self, Py_ssize_t index):
        if self.settings.rule != RULE_LMS:
            return f"u and y must be rescaled: their squares overflow at index {index}"
        return (
            f"LMS diverged at index {index} (sample {self.kept.seen + index} of the stream): step"
            " must be well below 2 / (taps * mean(u**2)), or use NLMS;"
            f" got step={self.settings.step!r}"
        )
