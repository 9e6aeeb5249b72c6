"""The trips of a search: asked and told, or read from a sensor.

An answer is only written down, and the posterior takes it in when a threshold is next needed. A
trip of a run may be cut at any step. So nothing depends on chunks, tasks or interrupts.
"""

cimport numpy as cnp
from libc.math cimport NAN, isnan
from libc.stdint cimport int8_t, int64_t

import numpy as np

from binid._core.estimator cimport Estimator, Task
from binid._core.memory import require_room
from binid._core.ranges import blocks
from binid._core.threads cimport in_threads
from binid._core.vectors cimport doubles, new_array, new_vector
from binid.curves.search._channel cimport Channel, Trip, trips_of
from binid.curves.search._planner cimport Planner
from binid.sensors._source cimport NO_ANSWER, Source

cnp.import_array()

cdef enum:
    # In bits: what stays in the cache, and what a sensor in Python is asked for at once.
    CACHED = 1 << 15
    ASKED = 1 << 24
    # The channels whose thresholds one task chooses, between two looks for Ctrl-C.
    TASK_CHANNELS = 256

MOST_ASKED = ASKED
CHANNEL_BYTES, TRIP_BYTES = sizeof(Channel), sizeof(Trip)


cdef inline Channel *channel_at(cnp.ndarray rows, Py_ssize_t index) noexcept nogil:
    return <Channel *>(rows.data + index * rows.strides[0])


cdef class Trips(Estimator):
    """A row of bytes for each channel: its `Channel`, and room for its trips."""

    # Makes a `Planner` for so many trials a trip.
    cdef object planner_for
    # The one that `ask` and `tell` last used.
    cdef Planner planner
    # The trials in each trip of the run.
    cdef public int64_t _trials

    def _bind(self, cnp.ndarray rows, channels, planner_for):
        self.bind(rows, channels, 1)
        self.planner_for, self.planner = planner_for, planner_for(1)

    @property
    def trips(self):
        """How many trips are over: one for each `tell`, and `n` for each `run`."""
        self.require_readable()
        return self.most_trips()

    cdef int64_t most_trips(self) noexcept:
        cdef int64_t most = 0
        cdef Py_ssize_t index
        for index in range(self.count):
            most = max(most, channel_at(self._state, index).trips)
        return most

    cpdef _room_for(self, trips):
        """The room, in trips, for so many more, for one that was cut short and for the next."""
        return trips + self.most_trips() + 2

    cpdef int _grow(self, room) except -1:
        cdef Py_ssize_t width = self._state.shape[1]
        size = CHANNEL_BYTES + TRIP_BYTES * room
        if size > width:
            # A run keeps a second copy, to fall back on.
            require_room(f"{room - 2} trips", 2 * size * self.count, "take more trials a trip")
            rows = np.zeros((self.count, size), np.uint8)
            rows[:, :width] = self._state
            self._state = rows
        return 0

    cdef int make_room(self, int64_t trips) except -1:
        room = self._room_for(trips)
        return self._grow(room + room // 2) if room > self._room else 0

    @property
    def _room(self):
        return (self._state.shape[1] - sizeof(Channel)) // sizeof(Trip)

    def _steps_taken(self):
        """Those of the present trip, if a run with these `_trials` was cut short in it."""
        cdef const Channel *channel = channel_at(self._state, 0)
        return channel.steps if channel.asked == self._trials else 0

    cdef int choose_all(self, int64_t trials, bint again, Py_ssize_t threads) except -1:
        """Gives each channel a threshold; only `again` does that replace one for other trials."""
        if self.count > TASK_CHANNELS:
            tasks = [(trials, again, *ends) for ends in blocks(0, self.count, TASK_CHANNELS)]
            in_threads(self._choose_task, tasks, threads)
            return 0
        if self.planner.trials != trials:
            self.planner = self.planner_for(trials)
        return self.choose_some(self.planner, again, 0, self.count)

    def _choose_task(self, trials, again, start, stop):
        self.choose_some(self.planner_for(trials), again, start, stop)

    cdef int choose_some(
        self, Planner planner, bint again, Py_ssize_t start, Py_ssize_t stop
    ) except -1:
        cdef Py_ssize_t index
        cdef Channel *channel
        with nogil:
            for index in range(start, stop):
                channel = channel_at(self._state, index)
                if again or not channel.asked:
                    choose(planner, channel, <int64_t>planner.trials)
        return 0

    def _ask(self, int64_t trials, Py_ssize_t threads):
        self.require_readable()
        if not self.holder:  # else a sensor looks at the threshold that it was given
            self.hold()
            try:
                self.make_room(0)
                self.choose_all(trials, True, threads)
            finally:
                self.holder = 0
        if self.channels is None:
            return next_trip(channel_at(self._state, 0)).threshold
        cdef cnp.ndarray thresholds = new_array(self._shape)
        cdef Py_ssize_t index
        for index in range(self.count):
            doubles(thresholds)[index] = next_trip(channel_at(self._state, index)).threshold
        return thresholds

    def _tell(self, cnp.ndarray counts not None, int64_t most_trials):
        """`counts` has the rows of a `Trip` for each channel, with NaN for the threshold asked."""
        self.record(<const Trip *>doubles(counts), most_trials)

    def _tell_one(self, double ones, int64_t trials):
        cdef Trip told = Trip(NAN, ones, trials)
        self.record(&told, trials)

    cdef int record(self, const Trip *told, int64_t most_trials) except -1:
        cdef Py_ssize_t index
        cdef Channel *channel
        cdef Trip trip
        self.hold()
        try:
            self.make_room(1)
            if isnan(told.threshold):
                self.choose_all(most_trials, False, 1)
            for index in range(self.count):
                channel, trip = channel_at(self._state, index), told[index]
                if isnan(trip.threshold):
                    trip.threshold = next_trip(channel).threshold
                if channel.steps:
                    end_trip(channel)
                next_trip(channel).threshold = trip.threshold
                add_count(channel, trip.ones, trip.trials)
                end_trip(channel)
        finally:
            self.holder = 0
        return 0

    cdef int run_task(self, sensor, Task task, int64_t steps) except -1:
        cdef Source source = sensor
        cdef Planner planner = self.planner_for(self._trials)
        cdef Py_ssize_t first = task.first, lanes = task.lanes, lane, rows, read
        cdef Py_ssize_t room = min(
            steps, self._trials, 1 + (ASKED if source._in_python else CACHED) // lanes
        )
        cdef cnp.ndarray levels = new_vector(lanes), block = np.empty(room * lanes, np.int8)
        cdef double *thresholds = doubles(levels)
        cdef int8_t *bits = <int8_t *>block.data
        cdef Channel *channel
        with nogil:
            while rows := min(steps - task.taken, <int64_t>room):
                for lane in range(lanes):
                    channel = channel_at(self._state, first + lane)
                    choose(planner, channel, self._trials)
                    thresholds[lane] = next_trip(channel).threshold
                    rows = min(rows, self._trials - channel.steps)
                read = source.read(source.cursor + task.taken, rows, first, lanes, thresholds, bits)
                for lane in range(lanes):
                    add_bits(
                        channel_at(self._state, first + lane), bits + lane,
                        (read + lanes - 1 - lane) // lanes, lanes,
                    )
                task.taken += read // lanes
                if read < rows * lanes:
                    break
        return source.raise_error() if task.taken < steps else 0


cdef inline Trip *next_trip(const Channel *channel) noexcept nogil:
    return trips_of(channel) + channel.trips


cdef inline void end_trip(Channel *channel) noexcept nogil:
    channel.trips += 1
    channel.asked = channel.steps = 0


cdef inline void choose(Planner planner, Channel *channel, int64_t trials) noexcept nogil:
    if channel.asked != trials:
        if channel.steps:
            end_trip(channel)
        next_trip(channel).threshold, channel.asked = planner.choose(channel), trials


cdef inline void add_count(Channel *channel, double ones, double trials) noexcept nogil:
    next_trip(channel).ones += trials - ones if channel.inverted else ones
    next_trip(channel).trials += trials


cdef void add_bits(
    Channel *channel, const int8_t *bits, Py_ssize_t steps, Py_ssize_t stride
) noexcept nogil:
    cdef int ones = 0, answers = 0
    cdef Py_ssize_t step
    for step in range(steps):
        ones += bits[step * stride] == 1
        answers += bits[step * stride] != NO_ANSWER
    add_count(channel, ones, answers)
    channel.steps += steps
    if channel.steps == channel.asked:
        end_trip(channel)
