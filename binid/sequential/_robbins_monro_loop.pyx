# distutils: sources = csrc/robbins_monro/baseline.c
"""The loop of the stochastic approximation over its samples, and the sizes of its steps."""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN, log, sqrt
from libc.stdint cimport int8_t, int64_t, uint64_t

from binid._core.cpu cimport chosen_set
from binid._core.matrix cimport Matrix
from binid._core.status import Status
from binid.sensors._answers cimport as_answer
from binid.sensors._source cimport LANES, NO_ANSWER, SENSOR_ERROR, Source, chord, whole_groups
from binid.sequential._schedules import as_schedules
from binid.sequential._stepper cimport (
    COUNT, INVERTED, THRESHOLD, Stepper, estimate, first_kept, history_cursor, next_row,
    prepared_steps, tile,
)


cdef extern from "robbins_monro/rule.h" nogil:
    enum: LOW, HIGH, QUANTILE, LAST_PINNED, GAIN, POWER, RECENT, STREAK
    enum: LAST_QUANTILE, EVEN_MARK, EVEN_MARK_COUNT, ODD_MARK, ODD_MARK_COUNT
    enum: ROBBINS_MONRO_FIELDS, WINDOW, BLOCK_STEPS, AVX2

    ctypedef struct known_power:
        double count, power, result

    ctypedef struct schedule:
        const double *steps
        bint divide
        const double *quantiles
        known_power known

    ctypedef struct robbins_monro_kernels:
        void (*told_step)(const tile *, schedule *) noexcept nogil
        int (*projected)(
            const tile *, schedule *, Py_ssize_t, Py_ssize_t, Py_ssize_t, history_cursor
        ) noexcept nogil
        int (*unprojected)(
            const tile *, const double *, Py_ssize_t, Py_ssize_t, Py_ssize_t, const chord *
        ) noexcept nogil
        bint (*guessed)(const tile *, const double *, Py_ssize_t) noexcept nogil
        void (*reach)(const tile *, double, chord *) noexcept nogil
        bint (*confined)(const tile *, const double *, Py_ssize_t, const chord *) noexcept nogil
        void (*shared_steps)(double, double, double, Py_ssize_t, double *) noexcept nogil

    const robbins_monro_kernels *robbins_monro_for(int)
    double next_iterate_one(double iterate, double step, double surprise, double low, double high)
    double decay_one(double count, double power)
    void note_bits_one(double *state, uint64_t bits, int count, double quantile)
    int count_ones "__builtin_popcountll"(uint64_t)
    int leading_zeros "__builtin_clzll"(uint64_t)


cdef enum:
    # Large steps spoil most guesses, so this many lost bets end them for a tile.
    MOST_MISSES = 4
    # A chord has room for this many steps one way. With more it lasts longer and decides less.
    CHORD_STEPS = 48
    # A bound counts if it was touched in the last tenth of the steps, and in this many at most.
    PINNED_STEPS = 100
    # The iterate is marked at each power of two from this step on. Earlier marks would add little
    # to the recent bits, and hold its first approach against it.
    FIRST_MARK = 128

# Recent bits this unlikely at the quantile, in nats, show that the iterate is not there. It is 20
# equal bits at the median. Less would flag more of the runs whose noise is correlated.
cdef double UNLIKELY = 19.5 * log(2)
# An iterate whose rarer answer is within this part of its due share has all but arrived: a quarter
# of a normal deviation at the median. Less would flag healthy runs whose gain is merely low.
cdef double NEAR = 0.2

cdef int64_t AT_BOUND = Status.AT_BOUND, UNFINISHED = Status.UNFINISHED
cdef dict NONE_GIVEN = {}

FIELD_COUNT, RECENT_BITS = ROBBINS_MONRO_FIELDS, WINDOW
FIELDS = {
    "low": LOW, "high": HIGH, "quantile": QUANTILE, "last_pinned": LAST_PINNED, "gain": GAIN,
    "power": POWER, "recent_bits": RECENT, "streak": STREAK, "last_quantile": LAST_QUANTILE,
    "even_mark": EVEN_MARK, "even_mark_count": EVEN_MARK_COUNT, "odd_mark": ODD_MARK,
    "odd_mark_count": ODD_MARK_COUNT,
}


cdef const robbins_monro_kernels *kernels_for(const tile *work) noexcept nogil:
    # Vectors of eight need whole pairs of groups, and one alone is slower than two of four.
    cdef bint wide = work.lanes % 8 == 0 and work.lanes > 8
    return robbins_monro_for(chosen_set() if wide else min(chosen_set(), <int>AVX2))


cdef bint update(const tile *work, schedule *plan) noexcept nogil:
    """Eq. (29) and the projection (30) on every sample of a tile. True if the sensor failed.

    Blocks go across the tile, so that the processor overlaps neighbouring vectors.
    """
    cdef const robbins_monro_kernels *kernels = kernels_for(work)
    cdef bint shortcuts = not (plan.quantiles or plan.divide or work.signal.has_gaps)
    cdef bint alone = shortcuts and work.lanes == 1 and work.signal.stride == 1, plain
    cdef int guesses = MOST_MISSES * alone, taken
    cdef history_cursor kept = first_kept(work)
    cdef Py_ssize_t start = 0, stop, lane
    while start < work.steps:
        stop = min(start + BLOCK_STEPS, work.steps)
        plain = shortcuts and not 0 <= kept.step < stop
        if plain and guesses and stop - start == BLOCK_STEPS:
            if kernels.guessed(work, plan.steps, start):
                start = stop
                continue
            guesses -= 1
        lane = 0
        while lane < work.lanes:
            taken = kernels.unprojected(work, plan.steps, start, stop, lane, NULL) if plain else 0
            taken = taken or kernels.projected(work, plan, start, stop, lane, kept)
            if taken == SENSOR_ERROR:
                return True
            lane += taken
        while 0 <= kept.step < stop:
            next_row(work, &kept)
        start = stop
    return False


cdef Py_ssize_t update_along_chords(
    const tile *work, const double *steps, Source source
) noexcept nogil:
    """The same while the sensor finds chords. Returns the steps taken, or SENSOR_ERROR."""
    cdef const robbins_monro_kernels *kernels = kernels_for(work)
    cdef chord line
    cdef Py_ssize_t start = 0, stop, lane
    cdef int taken
    while start < work.steps:
        stop = min(start + BLOCK_STEPS, work.steps)
        if not (start and kernels.confined(work, steps + start, stop - start, &line)):
            kernels.reach(work, CHORD_STEPS * steps[start], &line)
            if not (
                source.fit_chord(work.channel, work.lanes, &line)
                and kernels.confined(work, steps + start, stop - start, &line)
            ):
                break
        lane = 0
        while lane < work.lanes:
            taken = kernels.unprojected(work, steps, start, stop, lane, &line)
            if taken == SENSOR_ERROR:
                return SENSOR_ERROR
            lane += taken
        start = stop
    return start


cdef bint unlikely(double ones, double bits, double quantile) noexcept nogil:
    """By the likelihood ratio, which Pearson's cheaper statistic bounds."""
    cdef double expected = bits * quantile, zeros = bits - ones
    if (ones - expected) ** 2 <= UNLIKELY * expected * (1 - quantile):
        return False
    return UNLIKELY < (
        (ones * log(ones / expected) if ones else 0)
        + (zeros * log(zeros / (bits - expected)) if zeros else 0)
    )


cdef int64_t status_of(const double *cell) noexcept nogil:
    cdef double count = cell[COUNT * LANES], pinned = cell[LAST_PINNED * LANES]
    if pinned > 0 and count - pinned < min(count / 10, <double>PINNED_STEPS):
        return AT_BOUND
    cdef double streak = cell[STREAK * LANES], recent = cell[RECENT * LANES]
    cdef double quantile = cell[LAST_QUANTILE * LANES]
    if streak >= count or not 0 <= recent < <double>(<uint64_t>1 << WINDOW):
        return UNFINISHED
    cdef double last_bit = <uint64_t>recent >> (WINDOW - 1), window = min(count, <double>WINDOW)
    return UNFINISHED * (
        unlikely(last_bit * streak, streak, quantile)
        or unlikely(count_ones(<uint64_t>recent), window, quantile)
    )


cdef bint on_its_way(const double *cell, int mark) noexcept nogil:
    """Whether the bits since a mark are one-sided, which shows in how far the iterate has come."""
    cdef double count = cell[COUNT * LANES], quantile = cell[QUANTILE * LANES]
    cdef double marked = cell[mark * LANES], count_then = cell[(mark + 1) * LANES]
    cdef double bits = count - count_then, power = cell[POWER * LANES]
    if not (count_then > 0 and bits > 0 and power > 0.5):  # a lower power is meant to keep moving
        return False
    cdef double typical_step = cell[GAIN * LANES] / sqrt(decay_one(count_then * count, power))
    cdef double ones = bits * quantile - (cell[THRESHOLD * LANES] - marked) / typical_step
    if abs(ones / bits - quantile) <= NEAR * min(quantile, 1 - quantile):
        return False
    return unlikely(min(max(ones, 0), bits), bits, quantile)


cdef inline int doublings(int64_t tick) noexcept nogil:
    """The logarithm of the last mark's step, or of half the first's."""
    return 63 - leading_zeros(max(tick, FIRST_MARK - 1))


cdef inline double own_step(const double *cell) noexcept nogil:
    return cell[GAIN * LANES] / decay_one(cell[COUNT * LANES], cell[POWER * LANES])


cdef inline void move(double *cell, int answer, double step, double quantile) noexcept nogil:
    """One step of a lone channel, which spares it the tile."""
    if answer == NO_ANSWER:
        return
    cdef bint bit = answer != cell[INVERTED * LANES]
    cell[THRESHOLD * LANES] = next_iterate_one(
        cell[THRESHOLD * LANES], step, quantile - bit, cell[LOW * LANES], cell[HIGH * LANES]
    )
    note_bits_one(cell, bit, 1, quantile)
    cell[COUNT * LANES] += 1
    if not cell[LOW * LANES] < cell[THRESHOLD * LANES] < cell[HIGH * LANES]:
        cell[LAST_PINNED * LANES] = cell[COUNT * LANES]


cdef void read_in_time(Matrix given, int64_t row, Py_ssize_t steps, double *out) noexcept nogil:
    cdef Py_ssize_t i
    if given.layout.rows > 1:
        given.read(row, steps, 0, 1, out, 1)
    else:
        out[0] = given.at(0, 0)
        for i in range(steps):
            out[i] = out[0]


cdef void read_in_lanes(Matrix given, int64_t row, const tile *work, double *out) noexcept nogil:
    cdef Py_ssize_t lane, known = work.lanes if given.layout.columns > 1 else 1
    given.read(
        row if given.layout.rows > 1 else 0, 1, work.channel if given.layout.columns > 1 else 0,
        known, out, known,
    )
    for lane in range(known, whole_groups(work.lanes)):
        out[lane] = out[0]


cdef class RobbinsMonroLoop(Stepper):
    # The user's own steps and quantiles, (time, channels), from the step `first_tick` on.
    cdef Matrix given_steps, given_quantiles
    cdef int64_t first_tick
    cdef bint given
    # Whether the sensor of this run may miss samples.
    cdef bint gaps

    @cython.final
    cdef inline void mark(
        self, int64_t tick, Py_ssize_t first, Py_ssize_t lanes, bint given
    ) noexcept nogil:
        """Call before the step `tick`. Steps or quantiles that are `given` move the iterate by
        another law, and so void the marks."""
        cdef Py_ssize_t channel
        cdef double *cell
        cdef int field
        tick += self._earlier_ticks
        if given:
            for channel in range(first, first + lanes):
                cell = self.cell(channel, 0)
                cell[EVEN_MARK_COUNT * LANES] = cell[ODD_MARK_COUNT * LANES] = 0
        elif not tick & tick - 1 and tick >= FIRST_MARK:
            field = ODD_MARK if doublings(tick) % 2 else EVEN_MARK
            for channel in range(first, first + lanes):
                cell = self.cell(channel, 0)
                cell[field * LANES] = cell[THRESHOLD * LANES]
                cell[(field + 1) * LANES] = cell[COUNT * LANES]

    cdef int plan(self, dict schedules) except -1:
        """Takes these steps and quantiles from now on."""
        self.given_steps = Matrix(schedules["step"]) if "step" in schedules else None
        self.given_quantiles = Matrix(schedules["quantile"]) if "quantile" in schedules else None
        self.first_tick, self.given = self._ticks, len(schedules) > 0
        return 0

    def _end(self):
        self.plan(NONE_GIVEN)

    def _begin(self, Source source not None, dict schedules not None):
        self.plan(schedules)
        self.tiled = all([given.size <= len(given) for given in schedules.values()])
        self.gaps = source._has_gaps

    cdef Py_ssize_t prepare(
        self, Py_ssize_t channel, Py_ssize_t lanes, Py_ssize_t steps, prepared_steps *notes
    ) noexcept nogil:
        cdef int64_t row = notes.tick - self.first_tick
        cdef const double *cell = self.cell(channel, 0)
        cdef int64_t tick = notes.tick + self._earlier_ticks
        self.mark(notes.tick, channel, lanes, self.given)
        steps = min(steps, <int64_t>((<uint64_t>2 << doublings(tick)) - tick))
        if self.given_quantiles is not None:
            read_in_time(self.given_quantiles, row, steps, notes.quantiles)
        if self.given_steps is not None:
            read_in_time(self.given_steps, row, steps, notes.steps)
            notes.in_step = notes.one_gain = True
            return steps
        notes.in_step = (
            not self.gaps and self.shared(COUNT, channel, lanes)
            and self.shared(POWER, channel, lanes)
        )
        notes.one_gain = notes.in_step and self.shared(GAIN, channel, lanes)
        if notes.in_step:
            robbins_monro_for(chosen_set()).shared_steps(
                cell[GAIN * LANES] if notes.one_gain else 0, cell[POWER * LANES],
                cell[COUNT * LANES], steps, notes.steps,
            )
        return steps

    cdef int advance(self, const tile *work, prepared_steps *notes) noexcept nogil:
        cdef schedule plan = schedule(NULL, True, NULL, known_power(0, 0, 0))
        if work.bits == NULL:
            if notes.in_step:
                plan.steps, plan.divide = &notes.steps[work.tick - notes.tick], not notes.one_gain
            if self.given_quantiles is not None:
                plan.quantiles = &notes.quantiles[work.tick - notes.tick]
            return update(work, &plan)
        self.mark(work.tick, work.channel, work.lanes, self.given)
        if self.given_steps is not None:
            plan.steps, plan.divide = notes.steps, False
            read_in_lanes(self.given_steps, work.tick - self.first_tick, work, notes.steps)
        if self.given_quantiles is not None:
            plan.quantiles = notes.quantiles
            read_in_lanes(self.given_quantiles, work.tick - self.first_tick, work, notes.quantiles)
        kernels_for(work).told_step(work, &plan)
        return 0

    cdef Py_ssize_t follow_chords(
        self, Source source, tile *work, prepared_steps *notes
    ) noexcept nogil:
        if self.history.every or self.given_quantiles is not None or not notes.one_gain:
            return 0
        # A few channels wait on each step's latency, which a chord adds to.
        if work.lanes <= 2 * LANES or work.steps < BLOCK_STEPS:
            return 0
        source.locate(source.cursor + work.tick - self._ticks, work.channel, &work.signal)
        return update_along_chords(work, notes.steps, source)

    cdef void absorb_one(self, int64_t tick, int8_t bit, double applied) noexcept nogil:
        if self.given:
            self.absorb(0, 1, tick, &bit, NULL)
        else:
            self.mark(tick, 0, 1, False)
            move(self.memory, bit, own_step(self.memory), self.memory[QUANTILE * LANES])

    cdef estimate estimate_of(self, Py_ssize_t channel) noexcept nogil:
        cdef const double *cell = self.cell(channel, 0)
        cdef int64_t status = status_of(cell)
        if not status and (on_its_way(cell, EVEN_MARK) or on_its_way(cell, ODD_MARK)):
            status = UNFINISHED
        return estimate(cell[THRESHOLD * LANES], -INFINITY, INFINITY, NAN, 1, status)

    def tell(self, bit, *, threshold=None, step=None, quantile=None):
        """Take the sensor's answer at the threshold from `ask`.

        Parameters
        ----------
        bit
            1 if the signal was at or below the threshold, one per channel. A masked bit is no
            answer.
        threshold
            The level really applied, such as the nearest code of a converter. It goes into the
            history. The iterate moves from its own value, or steps below one code would be lost.
        step, quantile
            For this step only, in place of the constructor's: a scalar or one per channel.
        """
        cdef int answer
        cdef double *cell = self.memory
        if not (
            self.single and not self.history.every and threshold is None
            and (step is None or (isinstance(step, float) and 0 <= <double>step <= DBL_MAX))
            and (quantile is None or (isinstance(quantile, float) and 0 < <double>quantile < 1))
        ):
            return self.tell_in_full(bit, threshold, step, quantile)
        answer = as_answer("bit", bit)
        if self.holder:
            self.require_free()
        self.mark(self._ticks, 0, 1, step is not None or quantile is not None)
        self._ticks += 1
        move(
            cell, answer, own_step(cell) if step is None else <double>step,
            cell[QUANTILE * LANES] if quantile is None else <double>quantile,
        )

    cdef object tell_in_full(self, bit, threshold, step, quantile):
        self.hold()
        try:
            given = step is not None or quantile is not None
            self.plan(as_schedules(step, quantile, None, self.channels) if given else NONE_GIVEN)
            self.take_answers(bit, threshold)
        finally:
            self.holder = 0
