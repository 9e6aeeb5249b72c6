# distutils: sources = csrc/kalman/baseline.c
"""The bank of probit Kalman filters: its kernels, its saved names and what it says of a channel."""

from libc.math cimport sqrt

from binid._core.cpu cimport chosen_set

from binid._core.status import Status

cdef extern from "kalman/kernels.h" nogil:
    const kalman_kernels *kalman_for(int)

cdef int STUCK = Status.STUCK, OUT_OF_RANGE = Status.OUT_OF_RANGE, REVERSED = Status.REVERSED
cdef int UNIDENTIFIED = Status.UNIDENTIFIED, UNFINISHED = Status.UNFINISHED

cdef enum:
    # The odds of a response that a deaf channel reaches once in as many runs.
    ENOUGH_ODDS = 20

# The chance of a streak that is not believed, and the deviations of a response the wrong way.
cdef double STUCK_CHANCE = 1e-4, SURELY_REVERSED = 4


cdef const kalman_kernels *bank_kernels() noexcept nogil:
    return kalman_for(chosen_set())


def bank_layout(Py_ssize_t dim, Py_ssize_t rungs, Py_ssize_t start=0):
    """The place of each quantity among a bank's numbers, if they begin at `start`."""
    names = "rows ones last_bit streak streak_chance odds followed followed_norm".split()
    lines = dict.fromkeys(("weight", "drift", "burst", "trend", "scale"), 1)
    lines |= {"mean": dim, "velocity": dim, "diagonal": dim + 1, "triangle": dim * (dim + 1) // 2}
    layout = {f"bank_{name}": start + place for place, name in enumerate(names)}
    start += len(names)
    for name, count in lines.items():
        layout[f"bank_{name}"] = slice(start, start + count * rungs)
        start += count * rungs
    return layout


cdef int bank_status(const kalman_bank *bank) noexcept nogil:
    cdef const bank_vitals *seen = bank.vitals
    if seen.streak >= LONGEST_STREAK and (
        seen.streak == seen.rows or seen.streak_chance < STUCK_CHANCE
    ):
        return STUCK
    if seen.followed < -SURELY_REVERSED * sqrt(seen.followed_norm):
        return REVERSED
    if seen.rows < FEWEST_ROUNDS * bank.dim:
        return UNIDENTIFIED
    if not bank_line(bank, SCALE)[bank_kernels().best(bank)] <= bank.high - bank.low:
        return OUT_OF_RANGE
    return 0 if seen.odds >= ENOUGH_ODDS else UNFINISHED
