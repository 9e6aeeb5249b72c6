from libc.stdint cimport int8_t, int64_t, uint64_t

from binid._core.guard cimport Guarded


cdef extern from "brackets.h" nogil:
    enum: NO_ANSWER, SENSOR_ERROR, LANES, TILE_LANES, TILE_SAMPLES, BRACKET_SCRATCH, CHORD_LANES

    ctypedef struct brackets:
        const double *lower
        const double *upper
        Py_ssize_t stride
        const double *ahead
        bint has_gaps
        int64_t time
        Py_ssize_t channel
        int (*resolve)(void *, int64_t, Py_ssize_t, double) noexcept nogil
        void *sensor

    int observe_one(const brackets *signal, Py_ssize_t step, Py_ssize_t lane, double threshold)

    ctypedef struct chord:
        double *low
        double *high
        double *offset
        double *slope
        uint64_t *streams
        double margin


cdef enum:
    # The widest vector, which may run past the end of a tile.
    SPARE = 2 * LANES
    # The steps of a tile that is too wide to be written. More share the fetch of the estimator's
    # state wider, and leave the processor more rows to follow. Taller tiles are a multiple of it.
    TILE_STEPS = 32


cdef class Source(Guarded):
    # The time of the next sample. Whoever holds the source moves it; `read` and `bracket` do not.
    cdef readonly int64_t cursor
    # The time at which the samples end.
    cdef int64_t end
    # A copy for an executor has its arrays cut to the times and channels from these on.
    cdef int64_t origin
    cdef Py_ssize_t first_channel
    # A function of time and channel, so that it can `bracket`, and read a stretch again.
    cdef readonly bint _replayable
    # Calls Python, on the calling thread only, for all channels at once; so it can skip none.
    cdef readonly bint _in_python
    # How many channels the tiles of `bracket` should hold.
    cdef Py_ssize_t tile_lanes
    # Whether some samples are known to be missing.
    cdef bint _has_gaps
    # Whether it has a `fit_chord`, and so tiles of at most CHORD_LANES channels.
    cdef bint has_chords
    cdef object error

    # bits[step * lanes + lane] for `steps` steps from `time`, at thresholds[lane] throughout. A NaN
    # threshold skips its channel, unless `_in_python`. Returns how many entries are done, in that
    # order; if not all, the sensor failed and `raise_error` tells why.
    cdef Py_ssize_t read(
        self, int64_t time, Py_ssize_t steps, Py_ssize_t channel, Py_ssize_t lanes,
        const double *thresholds, int8_t *bits,
    ) noexcept nogil
    # Fills `signal` for at most TILE_SAMPLES samples on at most TILE_LANES channels, counting
    # several channels as whole groups, or for TILE_STEPS steps of `tile_lanes` channels if those
    # are more. `scratch` holds BRACKET_SCRATCH doubles.
    cdef void bracket(
        self, int64_t time, Py_ssize_t steps, Py_ssize_t channel, Py_ssize_t lanes,
        brackets *signal, double *scratch,
    ) noexcept nogil
    cdef void fill_brackets(
        self, Py_ssize_t steps, Py_ssize_t lanes, brackets *signal, double *scratch
    ) noexcept nogil
    # Fills only the part of `signal` that says whom to ask about a sample.
    cdef void locate(self, int64_t time, Py_ssize_t channel, brackets *signal) noexcept nogil
    # Fills a `line` for at least the range that it holds. False if it would decide too few bits.
    cdef bint fit_chord(self, Py_ssize_t channel, Py_ssize_t lanes, chord *line) noexcept nogil
    # One exact bit, NO_ANSWER or SENSOR_ERROR.
    cdef int resolve(self, int64_t time, Py_ssize_t channel, double threshold) noexcept nogil
    cdef int fail(self, error) noexcept
    cdef int raise_error(self) except -1


cdef class BuiltIn(Source):
    # None for a single channel. One that `_spreads` serves any number, each with its own noise.
    cdef readonly object channels
    cdef readonly bint _spreads
    cdef tuple shape

    cdef object take(self, threshold, Py_ssize_t steps, bint stacked)


# Turns samples, and their mask in `upper`, into brackets. All three need room for SPARE more.
cdef void open_gaps(
    const double *samples, Py_ssize_t count, double *lower, double *upper
) noexcept nogil


cdef inline Py_ssize_t whole_groups(Py_ssize_t lanes) noexcept nogil:
    return (lanes + LANES - 1) // LANES * LANES
