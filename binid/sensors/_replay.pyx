"""The comparator in front of recorded samples."""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport isnan
from libc.stdint cimport int64_t
from libc.string cimport memset

import numpy as np

from binid._core.channels import as_channels
from binid._core.matrix cimport Matrix
from binid.sensors._source cimport (
    BRACKET_SCRATCH, LANES, NO_ANSWER, SPARE, TILE_LANES, TILE_STEPS, BuiltIn, brackets, open_gaps,
    whole_groups,
)

cdef enum:
    # How many samples ahead a row is fetched: eight cache lines.
    PREFETCH = 64
    # Fewer steps than this do not repay a copy that makes them contiguous.
    FEW_STEPS = 8


cdef class Replay(BuiltIn):
    cdef Matrix samples, gaps
    cdef bint in_place
    # The channels of the recording that this one is cut from.
    cdef public tuple _whole_shape

    def __init__(self, signal, mask):
        BuiltIn.__init__(self, as_channels(signal.shape[1:]), False, len(signal))
        self.samples, self._whole_shape = Matrix(signal), self.shape
        self.gaps = None if mask is None else Matrix(mask)
        self._has_gaps = mask is not None
        self.in_place = self.samples.doubles != NULL and self.samples.doubles_per_row > 0
        # Tiles follow the memory: long along whichever axis is contiguous.
        if abs(self.samples.layout.row_stride) < abs(self.samples.layout.column_stride):
            self.tile_lanes = 2 * LANES
        elif self._has_gaps or not self.in_place:
            self.tile_lanes = TILE_LANES
        elif self.samples.layout.columns % LANES:
            # A last tile that ends inside a group is copied, and must fit the scratch.
            self.tile_lanes = BRACKET_SCRATCH // TILE_STEPS - 4 * SPARE
        else:
            self.tile_lanes = PY_SSIZE_T_MAX

    cdef void fill_brackets(
        self, Py_ssize_t steps, Py_ssize_t lanes, brackets *signal, double *scratch
    ) noexcept nogil:
        cdef Py_ssize_t row = signal.time - self.origin, stride = self.samples.doubles_per_row
        cdef Py_ssize_t rows_after = self.samples.layout.rows - row - steps
        cdef double *upper = scratch + BRACKET_SCRATCH // 2
        # Less than a group is worth moving together, and a mask needs rows that join.
        cdef bint usable = stride == lanes or (
            not self._has_gaps and (lanes >= LANES or steps < FEW_STEPS)
        )
        # A vector may run past the tile, but must not run past the array.
        if self.in_place and usable and (
            signal.channel + (lanes + SPARE if self._has_gaps else whole_groups(lanes))
            <= rows_after * stride + self.samples.layout.columns
        ):
            signal.lower = self.samples.doubles + row * stride + signal.channel
        else:
            stride = lanes
            self.samples.read(row, steps, signal.channel, lanes, scratch, stride)
            memset(scratch + steps * lanes, 0, SPARE * sizeof(double))
            signal.lower = scratch
        signal.upper, signal.stride = signal.lower, stride
        if self._has_gaps:
            self.gaps.read(row, steps, signal.channel, lanes, upper, stride)
            open_gaps(signal.lower, steps * lanes, scratch, upper)
            signal.lower, signal.upper = scratch, upper
        if signal.lower != scratch:
            signal.ahead = signal.lower + PREFETCH
        else:  # if rows are short, the next tile's samples arrive while this one is worked on
            signal.ahead = <const double *>(
                self.samples.layout.data + (row + steps) * self.samples.layout.row_stride
            )

    cdef int resolve(self, int64_t time, Py_ssize_t channel, double threshold) noexcept nogil:
        if self._has_gaps and self.gaps.at(time - self.origin, channel):
            return NO_ANSWER
        cdef double sample = self.samples.at(time - self.origin, channel)
        return self.refuse_nan(time, channel) if isnan(sample) else sample <= threshold

    cdef int refuse_nan(self, int64_t time, Py_ssize_t channel) noexcept with gil:
        shape = self._whole_shape
        index = (time, *map(int, np.unravel_index(self.first_channel + channel, shape or 1)))
        index = index if shape else time
        return self.fail(ValueError(
            f"signal must be free of NaN (mask missing samples); got nan at index {index}"
        ))
