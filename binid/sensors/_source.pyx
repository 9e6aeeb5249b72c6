"""What every kind of sensor looks like to a compiled loop."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport isfinite, isnan
from libc.stdint cimport INT64_MAX

import numpy as np

from binid._checks import as_count, as_floats

cnp.import_array()


cdef int resolve_for_kernel(
    void *sensor, int64_t time, Py_ssize_t channel, double threshold
) noexcept nogil:
    return (<Source>sensor).resolve(time, channel, threshold)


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
                f"the sensor has {self.end - self.cursor} steps left; {steps} were asked for"
            )

    def _place(self, int64_t cursor, int64_t origin, Py_ssize_t first_channel):
        self.cursor, self.origin, self.first_channel = cursor, origin, first_channel
        if self.end != INT64_MAX:
            self.end += origin

    def _placement(self):
        return self.cursor, self.origin, self.first_channel

    def _part(self, channels, steps):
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
        if self._has_brackets and steps * lanes >= 8:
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
        signal.time = time
        signal.channel = channel
        signal.resolve = resolve_for_kernel
        signal.sensor = <void *>self
        self.fill_brackets(steps, lanes, signal, scratch)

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
    cdef Py_ssize_t width = min(lanes, <Py_ssize_t>TILE_LANES)
    cdef Py_ssize_t height = TILE_SAMPLES // (1 if width == 1 else whole_groups(width))
    cdef Py_ssize_t top = 0, left, rows, columns, step, lane
    cdef int bit
    while top < steps:
        rows = min(height, steps - top)
        left = 0
        while left < lanes:
            columns = min(width, lanes - left)
            source.bracket(time + top, rows, channel + left, columns, &signal, scratch)
            for step in range(rows):
                for lane in range(columns):
                    bit = NO_ANSWER
                    if not isnan(thresholds[left + lane]):
                        bit = observe_one(&signal, step, lane, thresholds[left + lane])
                    if bit == SENSOR_ERROR:
                        return (top + step) * lanes + lane if width == lanes else top * lanes
                    bits[(top + step) * lanes + left + lane] = bit
            left += columns
        top += rows
    return steps * lanes


cdef class BuiltIn(Source):
    """A source that users can also call, as they would a sensor of their own."""

    def __init__(self, channels, bint _spreads, steps):
        self.begin()
        self.channels = channels
        self._spreads = _spreads
        self._replayable = True
        if steps is not None:
            self.end = steps

    def __call__(self, threshold):
        """The bit of each channel at `threshold`, taking one step."""
        cdef int bit
        if (
            self.channels is None and isinstance(threshold, float) and isfinite(threshold)
            and self._has_brackets and self.cursor < self.end
        ):
            self.hold()
            bit = self.resolve(self.cursor, 0, threshold)
            self.holder = 0
            if bit == SENSOR_ERROR:
                self.raise_error()
            self.cursor += 1
            return bit == 1
        bits = self.sample(threshold, 1)[0]
        return bool(bits) if isinstance(bits, np.bool_) else bits

    def sample(self, threshold, count):
        """The bits of `count` steps at `threshold`: (count,) or (count, channels)."""
        cdef Py_ssize_t steps = as_count("count", count), lanes, rows, start = 0
        levels = as_floats("threshold", threshold, ends="[]")
        shape = () if self.channels is None else (self.channels,)
        if self._spreads and levels.ndim == 1 and levels.size:
            shape = levels.shape
        if levels.ndim and levels.shape != shape:
            raise ValueError(f"threshold must have shape {shape}; got shape {levels.shape}")
        cdef cnp.ndarray thresholds = np.empty(shape)
        thresholds[...] = levels
        lanes = thresholds.size
        cdef const double *level_data = <const double *>cnp.PyArray_DATA(thresholds)
        cdef int8_t *bit_data
        cdef bint complete
        with self:
            self._require_steps(steps)
            bits = np.empty((steps, *shape), np.int8)
            bit_data = <int8_t *>cnp.PyArray_DATA(bits)
            while start < steps:
                rows = min(steps - start, 1 + (1 << 22) // lanes)
                with nogil:
                    complete = rows * lanes == self.read(
                        self.cursor + start, rows, 0, lanes, level_data, bit_data + start * lanes
                    )
                if not complete:
                    self.raise_error()
                PyErr_CheckSignals()
                start += rows
            self.cursor += steps
        if self._has_brackets:
            return bits.view(np.bool_)
        return np.ma.MaskedArray(bits == 1, bits == NO_ANSWER)
