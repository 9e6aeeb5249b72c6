"""The loops of a search that observes in blocks, each at one threshold of a grid.

A channel's blocks depend on its own answers alone, and every unfinished channel takes every
sample of the sensor. So nothing depends on how a run is cut into chunks and tasks.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int8_t
from libc.string cimport memset

import numpy as np

from binid._core.checks import encode_bits, split_mask
from binid._core.estimator cimport Task
from binid._core.status import Status
from binid._core.vectors cimport doubles, new_vector
from binid.grid._steadiness cimport UNSTEADY_ODDS
from binid.grid._tally cimport add_bits
from binid.sensors._answers cimport as_answer
from binid.sensors._source cimport NO_ANSWER, TILE_LANES, Source

cnp.import_array()

PROGRESS_ENTRIES = (
    "level", "lacking", "block_answers", "block_ones", "block_rewards", "unpaired", "answers",
    "ones", "inverted", "choice", "low", "high", "reversed", "above_bottom", "below_top",
    "unsteadiness",
)

cdef enum:
    # In bits: what stays in the cache, what a sensor in Python is asked for at once, what is
    # converted at once, and what is counted between two looks for Ctrl-C.
    CACHED = 1 << 14
    ASKED = 1 << 22
    CONVERTED = 1 << 17
    COUNTED = 1 << 24
    # A sensor whose tiles are wider than this holds its samples in rows.
    NARROW_TILE = 64

MOST_ASKED = ASKED

cdef int64_t STUCK = Status.STUCK, OUT_OF_RANGE = Status.OUT_OF_RANGE, REVERSED = Status.REVERSED
cdef int64_t UNIDENTIFIED = Status.UNIDENTIFIED, UNSTEADY = Status.UNSTEADY
cdef int64_t AT_BOUND = Status.AT_BOUND, UNFINISHED = Status.UNFINISHED


cdef class Blocks(Estimator):
    """A row of state per channel."""

    def _bind(self, cnp.ndarray rows, levels, indices, epsilons, deltas, channels):
        self.bind(rows, channels, 1)
        drafts = np.empty((self.count, sizeof(tally)), np.uint8)
        self._levels, self._indices, self.owners = levels, indices, (drafts, epsilons, deltas)
        self.row_size, self.level_count = rows.shape[1], len(levels)
        self.rows, self.drafts = integers(rows), <tally *>cnp.PyArray_DATA(drafts)
        self.levels, self.epsilons = doubles(levels), doubles(epsilons)
        self.deltas = doubles(deltas)

    @property
    def done(self):
        """Whether the search is over on every channel."""
        self.require_readable()
        return shortest_block(self, 0, self.count) == 0

    def ask(self):
        """The threshold to apply, and how many observations to take there.

        With channels, the threshold is one per channel and the count is common to all. It is 0
        once the search is `done`.
        """
        self.require_readable()
        if self.channels is None:
            return self.levels[self.progress(0).level], self.progress(0).lacking
        cdef cnp.ndarray thresholds = new_vector(self.count)
        cdef Py_ssize_t channel
        for channel in range(self.count):
            doubles(thresholds)[channel] = self.levels[self.progress(channel).level]
        shaped = thresholds if len(self._shape) == 1 else thresholds.reshape(self._shape)
        return shaped, shortest_block(self, 0, self.count)

    def tell(self, bits):
        """Take in bits observed at the threshold that `ask` gives, at most its count of them.

        Parameters
        ----------
        bits
            (count, *channels), or one bit for each channel. A masked bit is no answer. The bits
            of a finished channel are ignored.
        """
        cdef int8_t bit
        self.hold()
        try:
            open_drafts(self, 0, self.count)
            if self.channels is None and cnp.PyArray_IsAnyScalar(bits) and self.progress(0).lacking:
                bit = as_answer("bits", bits)
                add_bits(&bit, 1, 1, 1, 1, self.drafts)
            else:
                draft(self, bits)
            accept_drafts(self, 0, self.count)
        finally:
            self.holder = 0

    def _choose(self, cnp.ndarray rows not None):
        """From the state or a copy: rows of threshold, low and high, and of index, n and status."""
        cdef Py_ssize_t count = self.count, size = self.level_count, channel
        cdef const Progress *progress
        numbers, counts = np.empty((3, count)), np.empty((3, count), np.int64)
        cdef double *number = doubles(numbers)
        cdef int64_t *whole = integers(counts)
        self.require_readable()
        for channel in range(count):
            progress = <const Progress *>(integers(rows) + channel * self.row_size)
            number[channel] = threshold_at(self, progress.choice, NAN)
            number[count + channel] = threshold_at(self, progress.low, -INFINITY)
            number[2 * count + channel] = threshold_at(self, progress.high, INFINITY)
            whole[channel] = -1 if progress.choice < 0 else integers(self._indices)[progress.choice]
            whole[count + channel] = progress.answers
            whole[2 * count + channel] = diagnose(progress, size)
        return numbers, counts

    cdef void end_block(self, Py_ssize_t channel) noexcept nogil:
        pass

    cdef int run_task(self, sensor, Task task, int64_t steps) except -1:
        cdef Source source = sensor
        cdef Py_ssize_t first = task.first, end = first + task.lanes, width = task.lanes
        if source._replayable:
            width = min(width, <Py_ssize_t>TILE_LANES) if source.tile_lanes > NARROW_TILE else 1
        cdef Py_ssize_t room = min(steps, 1 + (ASKED if source._in_python else CACHED) // width)
        cdef cnp.ndarray thresholds = new_vector(width), bits = np.empty(room * width, np.int8)
        cdef Tile tile = Tile(first, width, room, doubles(thresholds), <int8_t *>bits.data)
        cdef int64_t taken = 0
        with nogil:
            while tile.first < end:
                tile.lanes = min(width, end - tile.first)
                if not run_tile(self, source, &tile, steps, &taken):
                    break
                tile.first += width
        task.taken = taken
        return source.raise_error() if tile.first < end else 0


# Some adjacent channels, and room for their thresholds and for `room` steps of their bits.
cdef struct Tile:
    Py_ssize_t first, lanes, room
    double *thresholds
    int8_t *bits


cdef bint run_tile(
    Blocks search, Source source, const Tile *tile, int64_t steps, int64_t *most_taken
) noexcept nogil:
    """Takes `steps` steps, or fewer if all its channels finish. False if the sensor fails."""
    cdef Py_ssize_t first = tile.first, lanes = tile.lanes, rows, lane, read
    cdef int64_t taken = 0
    cdef Progress *progress
    while rows := min(steps - taken, <int64_t>tile.room, shortest_block(search, first, lanes)):
        for lane in range(lanes):
            progress = search.progress(first + lane)
            tile.thresholds[lane] = (
                search.levels[progress.level] if progress.lacking or source._in_python else NAN
            )
        read = source.read(source.cursor + taken, rows, first, lanes, tile.thresholds, tile.bits)
        memset(tile.bits + read, NO_ANSWER, rows * lanes - read)
        open_drafts(search, first, lanes)
        add_bits(tile.bits, rows, lanes, lanes, 1, search.drafts + first)
        accept_drafts(search, first, lanes)
        if read < rows * lanes:
            return False
        taken += rows
        most_taken[0] = max(most_taken[0], taken)
    return True


cdef int64_t shortest_block(Blocks search, Py_ssize_t first, Py_ssize_t lanes) noexcept nogil:
    """The steps until one of these channels changes its threshold; 0 if all are done."""
    cdef int64_t shortest = 0, lacking
    cdef Py_ssize_t channel
    for channel in range(first, first + lanes):
        lacking = search.progress(channel).lacking
        if lacking and (lacking < shortest or not shortest):
            shortest = lacking
    return shortest


cdef void open_drafts(Blocks search, Py_ssize_t first, Py_ssize_t lanes) noexcept nogil:
    cdef Py_ssize_t channel
    for channel in range(first, first + lanes):
        search.drafts[channel] = tally(0, 0, 0, search.progress(channel).block.unpaired)


cdef void accept_drafts(Blocks search, Py_ssize_t first, Py_ssize_t lanes) noexcept nogil:
    cdef Py_ssize_t channel
    cdef Progress *progress
    cdef tally draft
    for channel in range(first, first + lanes):
        progress, draft = search.progress(channel), search.drafts[channel]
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
            search.end_block(channel)
            progress.block = tally(0, 0, 0, NO_ANSWER)


cdef int draft(Blocks search, bits) except -1:
    """Counts a block: where it lies, if it is plain bytes of 0 and 1."""
    cdef Py_ssize_t rows = 1 + CONVERTED // search.count, top
    mask = None
    if not (cnp.PyArray_CheckExact(bits) and cnp.PyArray_ISBOOL(bits)):
        bits, mask = split_mask("bits", bits)
    block = as_block(search, bits)
    cdef bint flat = block.ndim <= 2 or cnp.PyArray_IS_C_CONTIGUOUS(block)
    if mask is None and flat and cnp.PyArray_ITEMSIZE(block) == 1 and draft_bytes(search, block):
        return 0
    open_drafts(search, 0, search.count)
    for top in range(0, len(block), rows):
        gaps = None if mask is None else as_block(search, mask)[top : top + rows]
        name = f"bits[{top}:]" if top else "bits"
        draft_bytes(search, encode_bits(name, block[top : top + rows], gaps))
    return 0


cdef cnp.ndarray as_block(Blocks search, bits):
    """An array with time as axis 0, whose shape is checked."""
    cdef tuple shape = search._shape
    cdef cnp.ndarray block = bits[np.newaxis] if cnp.PyArray_NDIM(bits) <= len(shape) else bits
    if block.ndim != 1 + len(shape) or (shape and (<object>block).shape[1:] != shape):
        allowed = f"(count, {', '.join(map(str, shape))}) or {shape}" if shape else "(count,)"
        raise ValueError(f"bits must have shape {allowed}; got shape {bits.shape}")
    cdef int64_t asked = shortest_block(search, 0, search.count)
    if block.shape[0] > asked:
        reason = "the count that ask() gives" if asked else "since the search is done"
        raise ValueError(f"bits must be at most {asked} long, {reason}; got {block.shape[0]}")
    return block


cdef bint draft_bytes(Blocks search, cnp.ndarray block) except -1:
    if block.ndim > 2:
        block = block.reshape(len(block), search.count)
    cdef const int8_t *bits = <const int8_t *>block.data
    cdef Py_ssize_t top = 0, rows, down = block.strides[0], across = block.strides[block.ndim - 1]
    cdef bint plain = True
    while rows := min(block.shape[0] - top, 1 + COUNTED // search.count):
        with nogil:
            plain &= add_bits(bits + top * down, rows, search.count, down, across, search.drafts)
        PyErr_CheckSignals()
        top += rows
    return plain


cdef inline double threshold_at(Blocks search, int64_t level, double otherwise) noexcept:
    return search.levels[level] if 0 <= level < search.level_count else otherwise


cdef int64_t diagnose(const Progress *progress, int64_t levels) noexcept:
    cdef int64_t status = UNFINISHED * (progress.lacking > 0) | UNIDENTIFIED * (progress.choice < 0)
    if progress.unsteadiness >= UNSTEADY_ODDS:
        status |= UNSTEADY
    if progress.reversed:
        return status | REVERSED
    if progress.low >= progress.high:
        return status | UNSTEADY
    if progress.lacking or levels == 1:
        return status
    if progress.high == 0 or progress.low == levels - 1:
        return status | OUT_OF_RANGE | STUCK * (progress.ones in (0, progress.answers))
    if progress.above_bottom and progress.below_top:
        return status
    return status | (AT_BOUND if progress.above_bottom or progress.below_top else UNIDENTIFIED)
