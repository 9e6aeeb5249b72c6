"""The loops of a search that observes in blocks, each at one threshold of a grid.

A channel's blocks depend on its own answers alone, and every unfinished channel takes every
sample of the sensor. So nothing depends on how time or channels are cut into pieces.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport NAN
from libc.stdint cimport int8_t
from libc.string cimport memset

import numpy as np

from binid._core.checks import encode_bits, split_mask
from binid.grid._tally cimport add_bits
from binid.sensors._answers cimport as_answer
from binid.sensors._source cimport NO_ANSWER, TILE_LANES

cnp.import_array()

PROGRESS_FIELDS = (
    "level", "lacking", "block_answers", "block_ones", "block_rewards", "unpaired", "answers",
    "ones", "inverted", "choice", "low", "high", "reversed",
)

cdef enum:
    # In bits: what stays in the cache, what a sensor in Python is asked for at once, what is
    # converted at once, and what is counted between two looks for Ctrl-C.
    CACHED = 1 << 14
    ASKED = 1 << 22
    CONVERTED = 1 << 17
    COUNTED = 1 << 24

MOST_ASKED = ASKED


cdef class Blocks(Estimator):
    """A row of state per channel."""

    def _bind(self, cnp.ndarray rows not None, cnp.ndarray levels not None, channels):
        self.bind(rows, channels, 1)
        self._levels, self.row_size, self.level_count = levels, rows.shape[1], len(levels)
        self.drafts_array = np.empty((self.count, sizeof(tally)), np.uint8)
        self.drafts = <tally *>cnp.PyArray_DATA(self.drafts_array)
        self.levels = <const double *>cnp.PyArray_DATA(levels)
        self.memory = <int64_t *>cnp.PyArray_DATA(rows)

    @property
    def done(self):
        """Whether the search is over on every channel."""
        self.require_readable()
        return self.shortest_block(0, self.count) == 0

    def ask(self):
        """The threshold to apply, and how many observations to take there.

        With channels, the threshold is one per channel and the count is common to all. It is 0
        once the search is `done`.
        """
        self.require_readable()
        if self.channels is None:
            return self.levels[self.progress(0).level], self.progress(0).lacking
        cdef cnp.npy_intp length = self.count
        thresholds = cnp.PyArray_EMPTY(1, &length, cnp.NPY_DOUBLE, 0)
        cdef double *out = <double *>cnp.PyArray_DATA(thresholds)
        cdef Py_ssize_t channel
        for channel in range(self.count):
            out[channel] = self.levels[self.progress(channel).level]
        return thresholds, self.shortest_block(0, self.count)

    def tell(self, bits):
        """Take in bits observed at the threshold that `ask` gives, at most its count of them.

        Parameters
        ----------
        bits
            (count,) or one bit; with channels, (count, channels) or (channels,). A masked bit is
            no answer. The bits of a finished channel are ignored.
        """
        cdef int8_t bit
        self.hold()
        try:
            self.open_drafts(0, self.count)
            if self.channels is None and cnp.PyArray_IsAnyScalar(bits) and self.progress(0).lacking:
                bit = as_answer("bits", bits)
                add_bits(&bit, 1, 1, 1, 1, self.drafts)
            else:
                self.draft(bits)
            self.accept_drafts(0, self.count)
        finally:
            self.holder = 0

    cdef int draft(self, bits) except -1:
        """Counts a block: where it lies, if it is plain bytes of 0 and 1."""
        cdef Py_ssize_t rows = 1 + CONVERTED // self.count, top
        mask = None
        if not (cnp.PyArray_CheckExact(bits) and cnp.PyArray_ISBOOL(bits)):
            bits, mask = split_mask("bits", bits)
        block = self.as_block(bits)
        if mask is None and cnp.PyArray_ITEMSIZE(block) == 1 and draft_bytes(self, block):
            return 0
        self.open_drafts(0, self.count)
        for top in range(0, len(block), rows):
            part = block[top : top + rows]
            gaps = None if mask is None else self.as_block(mask)[top : top + rows]
            draft_bytes(self, encode_bits(f"bits[{top}:]" if top else "bits", part, gaps))
        return 0

    cdef cnp.ndarray as_block(self, bits):
        """An array with time as axis 0, whose shape is checked."""
        cdef int dimensions = 1 if self.channels is None else 2
        cdef cnp.ndarray block = bits[np.newaxis] if cnp.PyArray_NDIM(bits) < dimensions else bits
        if block.ndim != dimensions or (dimensions == 2 and block.shape[1] != self.count):
            shape = "(count,)" if dimensions == 1 else f"(count, {self.count}) or ({self.count},)"
            raise ValueError(f"bits must have shape {shape}; got shape {bits.shape}")
        cdef int64_t asked = self.shortest_block(0, self.count)
        if block.shape[0] > asked:
            reason = "the count that ask() gives" if asked else "since the search is done"
            raise ValueError(f"bits must be at most {asked} long, {reason}; got {block.shape[0]}")
        return block

    cdef void end_block(self, Py_ssize_t channel) noexcept nogil:
        pass

    cdef int64_t shortest_block(self, Py_ssize_t first, Py_ssize_t lanes) noexcept nogil:
        """The steps until one of these channels changes its threshold; 0 if all are done."""
        cdef int64_t shortest = 0, lacking
        cdef Py_ssize_t channel
        for channel in range(first, first + lanes):
            lacking = self.progress(channel).lacking
            if lacking and (lacking < shortest or not shortest):
                shortest = lacking
        return shortest

    cdef void open_drafts(self, Py_ssize_t first, Py_ssize_t lanes) noexcept nogil:
        cdef Py_ssize_t channel
        for channel in range(first, first + lanes):
            self.drafts[channel] = tally(0, 0, 0, self.progress(channel).block.unpaired)

    cdef void accept_drafts(self, Py_ssize_t first, Py_ssize_t lanes) noexcept nogil:
        cdef Py_ssize_t channel
        cdef Progress *progress
        cdef tally draft
        for channel in range(first, first + lanes):
            progress, draft = self.progress(channel), self.drafts[channel]
            if not progress.lacking:
                continue
            if progress.inverted:
                draft.ones = draft.answers - draft.ones
            progress.answers += draft.answers
            progress.ones += draft.ones
            progress.lacking -= draft.answers
            progress.block.answers += draft.answers
            progress.block.ones += draft.ones
            progress.block.rewards += draft.rewards
            progress.block.unpaired = draft.unpaired
            if not progress.lacking:
                self.end_block(channel)
                progress.block = tally(0, 0, 0, NO_ANSWER)

    cdef int run_task(self, sensor, Task task, int64_t steps) except -1:
        cdef Source source = sensor
        cdef Py_ssize_t first = task.first, lanes = task.lanes
        cdef Py_ssize_t width = lanes, left = 0
        if source._replayable:  # a channel at a time, unless the samples lie in rows
            width = min(lanes, <Py_ssize_t>TILE_LANES) if source.tile_lanes > 64 else 1
        cdef Py_ssize_t room = min(steps, 1 + (ASKED if source._in_python else CACHED) // width)
        thresholds, bits = np.empty(width), np.empty(room * width, np.int8)
        cdef double *levels = <double *>cnp.PyArray_DATA(thresholds)
        cdef int8_t *answers = <int8_t *>cnp.PyArray_DATA(bits)
        cdef int64_t taken = 0, most = 0
        with nogil:
            while left < lanes and taken >= 0:
                taken = self.run_lanes(
                    source, first + left, min(width, lanes - left), steps, levels, answers, room
                )
                most = max(most, taken)
                left += width
        task.taken = most
        return source.raise_error() if taken < 0 else 0

    cdef int64_t run_lanes(
        self, Source source, Py_ssize_t first, Py_ssize_t lanes, int64_t steps,
        double *thresholds, signed char *bits, Py_ssize_t room,
    ) noexcept nogil:
        """The steps taken, or −1 if the sensor failed. `bits` has `room` steps."""
        cdef int64_t taken = 0
        cdef Py_ssize_t rows, lane, read
        cdef Progress *progress
        while True:
            rows = min(steps - taken, <int64_t>room, self.shortest_block(first, lanes))
            if not rows:
                return taken
            for lane in range(lanes):
                progress = self.progress(first + lane)
                thresholds[lane] = (
                    self.levels[progress.level] if progress.lacking or source._in_python else NAN
                )
            read = source.read(source.cursor + taken, rows, first, lanes, thresholds, bits)
            memset(bits + read, NO_ANSWER, rows * lanes - read)
            self.open_drafts(first, lanes)
            add_bits(bits, rows, lanes, lanes, 1, self.drafts + first)
            self.accept_drafts(first, lanes)
            if read < rows * lanes:
                return -1
            taken += rows


cdef bint draft_bytes(Blocks search, cnp.ndarray block) except -1:
    cdef const int8_t *bits = <const int8_t *>cnp.PyArray_DATA(block)
    cdef Py_ssize_t top = 0, rows, down = block.strides[0], across = block.strides[block.ndim - 1]
    cdef Py_ssize_t length = block.shape[0]
    cdef bint plain = True
    while top < length:
        rows = min(length - top, 1 + COUNTED // search.count)
        with nogil:
            plain &= add_bits(bits + top * down, rows, search.count, down, across, search.drafts)
        PyErr_CheckSignals()
        top += rows
    return plain
