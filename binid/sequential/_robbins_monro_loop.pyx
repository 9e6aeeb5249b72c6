# distutils: sources = csrc/robbins_monro/baseline.c
"""The step sizes and the per-sample loop of the stochastic approximation."""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN
from libc.stdint cimport int8_t, int64_t

from binid._core.cpu cimport chosen_set
from binid._core.matrix cimport Matrix
from binid._core.status import Status
from binid.sequential._stepper cimport (
    COUNT, INVERTED, THRESHOLD, Stepper, estimate, prepared_steps, tile
)
from binid.sensors._answers cimport as_answer
from binid.sensors._source cimport LANES, NO_ANSWER, Source, whole_groups
from binid.sequential._schedules import as_schedules


cdef extern from "robbins_monro/kernels.h" nogil:
    enum: LOW, HIGH, QUANTILE, LAST_PINNED, GAIN, POWER, ROBBINS_MONRO_FIELDS

    ctypedef struct schedule:
        const double *steps
        int divide
        const double *quantiles

    ctypedef struct robbins_monro_kernels:
        int (*advance)(const tile *, const schedule *) noexcept nogil
        void (*shared_steps)(double, double, double, Py_ssize_t, double *) noexcept nogil

    const robbins_monro_kernels *robbins_monro_for(int)


cdef extern from "robbins_monro/rule.h" nogil:
    double next_iterate_one(double iterate, double step, double surprise, double low, double high)
    double decay_one(double count, double power)


cdef int64_t AT_BOUND = Status.AT_BOUND

cdef dict NONE_GIVEN = {}

FIELD_COUNT = ROBBINS_MONRO_FIELDS
FIELDS = {
    "low": LOW, "high": HIGH, "quantile": QUANTILE, "last_pinned": LAST_PINNED, "gain": GAIN,
    "power": POWER,
}


cdef const robbins_monro_kernels *kernels() noexcept nogil:
    return robbins_monro_for(chosen_set())


cdef inline double own_step(const double *cell) noexcept nogil:
    return cell[GAIN * LANES] / decay_one(cell[COUNT * LANES], cell[POWER * LANES])


cdef inline void move(double *cell, int answer, double step, double quantile) noexcept nogil:
    """One step of a lone channel, which spares it the tile."""
    if answer == NO_ANSWER:
        return
    cell[THRESHOLD * LANES] = next_iterate_one(
        cell[THRESHOLD * LANES], step, quantile - (answer != cell[INVERTED * LANES]),
        cell[LOW * LANES], cell[HIGH * LANES],
    )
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
    # While tiles are taken: whether the channels keep one count and power, that count at
    # `first_tick`, and whether they share a gain too.
    cdef bint in_step, one_gain
    cdef double first_count

    cdef int plan(self, dict schedules) except -1:
        """Takes these steps and quantiles from now on."""
        self.given_steps = Matrix(schedules["step"]) if "step" in schedules else None
        self.given_quantiles = Matrix(schedules["quantile"]) if "quantile" in schedules else None
        self.first_tick = self._ticks
        return 0

    def _end(self):
        self.plan(NONE_GIVEN)

    def _begin(self, Source source not None, dict schedules not None):
        self.plan(schedules)
        self.tiled = all([given.size <= len(given) for given in schedules.values()])
        self.in_step = not source._has_gaps and self.shared(COUNT) and self.shared(POWER)
        self.one_gain, self.first_count = self.shared(GAIN), self.cell(0, COUNT)[0]

    cdef bint shared(self, int field) noexcept nogil:
        cdef Py_ssize_t channel
        for channel in range(1, self.count):
            if self.cell(channel, field)[0] != self.cell(0, field)[0]:
                return False
        return True

    cdef void prepare(self, int64_t tick, Py_ssize_t steps, prepared_steps *notes) noexcept nogil:
        cdef int64_t row = tick - self.first_tick
        if self.given_quantiles is not None:
            read_in_time(self.given_quantiles, row, steps, notes.quantiles)
        if self.given_steps is not None:
            read_in_time(self.given_steps, row, steps, notes.steps)
        elif self.in_step:
            kernels().shared_steps(
                self.cell(0, GAIN)[0] if self.one_gain else 0, self.cell(0, POWER)[0],
                self.first_count + row, steps, notes.steps,
            )

    cdef int advance(self, const tile *work, prepared_steps *notes) noexcept nogil:
        cdef bint told = work.bits != NULL, given = self.given_steps is not None
        cdef Py_ssize_t start = 0 if told else work.tick - notes.tick
        cdef schedule plan = schedule(NULL, True, NULL)
        if given or self.in_step and not told:
            plan.steps, plan.divide = &notes.steps[start], not (given or self.one_gain)
        if given and told:
            read_in_lanes(self.given_steps, work.tick - self.first_tick, work, notes.steps)
        if self.given_quantiles is not None:
            plan.quantiles = &notes.quantiles[start]
            if told:
                read_in_lanes(
                    self.given_quantiles, work.tick - self.first_tick, work, notes.quantiles
                )
        return kernels().advance(work, &plan)

    cdef void absorb_alone(self, int64_t tick, int8_t bit) noexcept nogil:
        if self.given_steps is None and self.given_quantiles is None:
            move(self.memory, bit, own_step(self.memory), self.memory[QUANTILE * LANES])
        else:
            self.absorb(0, 1, tick, &bit, NULL)

    cdef estimate find(self, Py_ssize_t channel) noexcept:
        cdef const double *cell = self.cell(channel, 0)
        cdef double count = cell[COUNT * LANES], pinned = cell[LAST_PINNED * LANES]
        cdef bint at_bound = pinned > 0 and count - pinned < min(count / 10, 100)
        return estimate(cell[THRESHOLD * LANES], -INFINITY, INFINITY, NAN, 1, AT_BOUND * at_bound)

    @cython.always_allow_keywords(False)
    def ask(self):
        """The threshold to apply next: a float, or one per channel."""
        if self.single and not self.holder:
            return self.memory[THRESHOLD * LANES]
        return self.thresholds()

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
