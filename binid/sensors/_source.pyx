# distutils: sources = csrc/compare/baseline.c
"""What every kind of sensor looks like to a compiled loop."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isfinite, isnan
from libc.stdint cimport INT64_MAX
from libc.string cimport memset

import numpy as np

from binid._core.channels import shape_of
from binid._core.checks import as_count, as_floats
from binid._core.cpu cimport chosen_set
from binid._core.vectors cimport doubles, new_array, spread_out

cnp.import_array()

cdef extern from "compare/kernels.h" nogil:
    ctypedef struct compare_kernels:
        Py_ssize_t (*read)(
            const brackets *, Py_ssize_t, Py_ssize_t, const double *, int8_t *, Py_ssize_t
        ) noexcept nogil
        void (*open_gaps)(const double *, Py_ssize_t, double *, double *) noexcept nogil
    const compare_kernels *compare_for(int)

cdef enum:
    # Bits between two looks for Ctrl-C.
    BITS_PER_CHECK = 1 << 22
    # Fewer bits than this are decided one by one, which spares them the brackets.
    FEW = 8


cdef int resolve_for_kernel(
    void *sensor, int64_t time, Py_ssize_t channel, double threshold
) noexcept nogil:
    return (<Source>sensor).resolve(time, channel, threshold)


cdef void open_gaps(
    const double *samples, Py_ssize_t count, double *lower, double *upper
) noexcept nogil:
    memset(upper + count, 0, SPARE * sizeof(double))
    compare_for(chosen_set()).open_gaps(samples, count, lower, upper)
    memset(lower + count, 0, SPARE * sizeof(double))


cdef class Source(Guarded):
    """Bits by time and channel."""

    def __cinit__(self):
        self.end = INT64_MAX

    @property
    def remaining(self):
        """How many more steps there are samples for, or None if there is no end."""
        return None if self.end == INT64_MAX else self.end - self.cursor

    def _require_steps(self, steps):
        if steps > self.end - self.cursor:
            raise ValueError(
                f"the sensor has {self.end - self.cursor} steps left along the first axis of its "
                f"data, which is time; {steps} were asked for"
            )

    def _place(self, int64_t cursor, int64_t origin, Py_ssize_t first_channel):
        self.cursor, self.origin, self.first_channel = cursor, origin, first_channel
        if self.end != INT64_MAX:
            self.end += origin

    def _placement(self):
        return self.cursor, self.origin, self.first_channel

    def _move(self, int64_t steps):
        self.cursor += steps

    def _copy(self, first, lanes, steps):
        raise TypeError(
            "workers must be a thread count for a sensor of your own, which cannot be sent to an "
            "executor"
        )

    cdef Py_ssize_t read(
        self, int64_t time, Py_ssize_t steps, Py_ssize_t channel, Py_ssize_t lanes,
        const double *thresholds, int8_t *bits,
    ) noexcept nogil:
        cdef Py_ssize_t step, lane
        cdef int bit
        if self._replayable and steps * lanes >= FEW:
            return read_brackets(self, time, steps, channel, lanes, thresholds, bits)
        for step in range(steps):
            for lane in range(lanes):
                bit = NO_ANSWER
                if not isnan(thresholds[lane]):
                    bit = self.resolve(time + step, channel + lane, thresholds[lane])
                if bit == SENSOR_ERROR:
                    return step * lanes + lane
                bits[step * lanes + lane] = bit
        return steps * lanes

    cdef void bracket(
        self, int64_t time, Py_ssize_t steps, Py_ssize_t channel, Py_ssize_t lanes,
        brackets *signal, double *scratch,
    ) noexcept nogil:
        self.locate(time, channel, signal)
        self.fill_brackets(steps, lanes, signal, scratch)

    cdef void locate(self, int64_t time, Py_ssize_t channel, brackets *signal) noexcept nogil:
        signal.time = time
        signal.channel = channel
        signal.has_gaps = self._has_gaps
        signal.resolve = resolve_for_kernel
        signal.sensor = <void *>self

    cdef bint fit_chord(self, Py_ssize_t channel, Py_ssize_t lanes, chord *line) noexcept nogil:
        return False

    cdef void fill_brackets(
        self, Py_ssize_t steps, Py_ssize_t lanes, brackets *signal, double *scratch
    ) noexcept nogil:
        pass

    cdef int resolve(self, int64_t time, Py_ssize_t channel, double threshold) noexcept nogil:
        return NO_ANSWER

    cdef int fail(self, error) noexcept:
        self.error = error
        return SENSOR_ERROR

    cdef int raise_error(self) except -1:
        raise self.error


cdef Py_ssize_t read_brackets(
    Source source, int64_t time, Py_ssize_t steps, Py_ssize_t channel, Py_ssize_t lanes,
    const double *thresholds, int8_t *bits,
) noexcept nogil:
    cdef double scratch[BRACKET_SCRATCH]
    cdef brackets signal
    cdef const compare_kernels *kernels = compare_for(chosen_set())
    cdef Py_ssize_t width = min(lanes, <Py_ssize_t>TILE_LANES)
    if steps >= FEW:
        width = min(width, source.tile_lanes)
    cdef Py_ssize_t height = TILE_SAMPLES // (1 if width == 1 else whole_groups(width))
    cdef Py_ssize_t top = 0, left, rows, columns, done
    while top < steps:
        rows = min(height, steps - top)
        left = 0
        while left < lanes:
            columns = min(width, lanes - left)
            source.bracket(time + top, rows, channel + left, columns, &signal, scratch)
            done = kernels.read(
                &signal, rows, columns, thresholds + left, bits + top * lanes + left, lanes
            )
            if done < rows * columns:
                return top * lanes + (done if width == lanes else 0)
            left += columns
        top += rows
    return steps * lanes


cdef class BuiltIn(Source):
    """A source that users can also call, as they would a sensor of their own."""

    def __init__(self, channels, bint _spreads, steps):
        self.begin()
        self.channels, self.shape = channels, shape_of(channels)
        self._spreads = _spreads
        self._replayable = True
        if steps is not None:
            self.end = steps

    def __call__(self, threshold):
        """The bit of each channel at `threshold`, taking one step."""
        cdef int bit
        if not (self.channels is None and isinstance(threshold, float) and isfinite(threshold)):
            return self.take(threshold, 1, False)
        self.hold()
        bit = self.resolve(self.cursor, 0, threshold) if self.cursor < self.end else SENSOR_ERROR
        self.holder = 0
        if bit == SENSOR_ERROR:
            self._require_steps(1)
            self.raise_error()
        self.cursor += 1
        return np.ma.masked if bit == NO_ANSWER else bit == 1

    def sample(self, threshold, count):
        """The bits of `count` steps at `threshold`: (count, *channels)."""
        return self.take(threshold, as_count("count", count), True)

    cdef object take(self, threshold, Py_ssize_t steps, bint stacked):
        """The bits of some steps, which have an axis for time if they are `stacked`."""
        cdef cnp.ndarray levels = as_floats("threshold", threshold, ends="[]")
        cdef tuple shape = self.shape
        if levels.ndim:
            given = (<object>levels).shape
            if given != shape and not (self._spreads and cnp.PyArray_SIZE(levels)):
                raise ValueError(f"threshold must have shape {shape}; got shape {given}")
            shape = given
        cdef Py_ssize_t lanes = 1, rows, start = 0
        for rows in shape:
            lanes *= rows
        levels = spread_out(levels.ravel() if levels.ndim > 1 else levels, lanes)
        cdef const double *thresholds = doubles(levels)
        cdef cnp.ndarray bits
        cdef int8_t *codes
        cdef bint complete
        self.hold()
        try:
            if steps > self.end - self.cursor:
                self._require_steps(steps)
            bits = new_array((steps, *shape) if stacked else shape, cnp.NPY_BOOL)
            codes = <int8_t *>cnp.PyArray_DATA(bits)
            while start < steps:
                rows = min(steps - start, 1 + BITS_PER_CHECK // lanes)
                with nogil:
                    complete = rows * lanes == self.read(
                        self.cursor + start, rows, 0, lanes, thresholds, codes + start * lanes
                    )
                if not complete:
                    self.raise_error()
                PyErr_CheckSignals()
                start += rows
            self.cursor += steps
        finally:
            self.holder = 0
        if not bits.ndim:
            return np.ma.masked if codes[0] == NO_ANSWER else codes[0] == 1
        return with_mask(bits) if self._has_gaps else bits


cdef object with_mask(cnp.ndarray bits):
    """Moves the codes of no answer from a fresh array of bits into a mask."""
    cdef cnp.ndarray mask = cnp.PyArray_EMPTY(bits.ndim, bits.shape, cnp.NPY_BOOL, 0)
    cdef int8_t *codes = <int8_t *>cnp.PyArray_DATA(bits)
    cdef int8_t *missing = <int8_t *>cnp.PyArray_DATA(mask)
    cdef Py_ssize_t i
    for i in range(cnp.PyArray_SIZE(bits)):
        missing[i], codes[i] = codes[i] == NO_ANSWER, codes[i] == 1
    return np.ma.MaskedArray(bits, mask)
