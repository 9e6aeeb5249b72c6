"""The per-row loops of the interior-point method."""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs

from binid._core.vectors cimport as_vector, doubles

import numpy as np

cnp.import_array()

cdef enum:
    # Mehrotra's aim and separate step lengths save steps, but can go round in circles. After so
    # many, plain steps along the central path take over.
    BOLD_STEPS = 60


cdef inline double larger(double a, double b) noexcept nogil:
    return a if a > b else b


@cython.final
cdef class Barrier:
    """The per-row variables of Mehrotra's primal-dual method.

    A row's loss is the largest a·r − curvature·a²/2 over slopes a between `low` < 0 and `high` > 0.
    The slope lies `below` under its top and `above` over its bottom. Those two ends have the
    multipliers `over` and `under`, whose difference tends to r − curvature·a. The products of
    distance and multiplier start near `level`.
    """

    cdef readonly cnp.ndarray slopes, weights
    cdef cnp.ndarray storage
    cdef Py_ssize_t count
    cdef double curvature
    cdef double *slope
    cdef double *weight
    cdef double *below
    cdef double *above
    cdef double *over
    cdef double *under
    # Where the step aims `over` and `under` before the slope moves, and how the three then move.
    cdef double *over_aim
    cdef double *under_aim
    cdef double *slope_move
    cdef double *over_move
    cdef double *under_move
    # The sum of products of distance and multiplier: now, and its terms in the length of the step.
    cdef readonly double products
    cdef double by_slope, by_multiplier, by_both
    cdef double slope_length, multiplier_length
    cdef int steps

    def __cinit__(self, residuals, low, high, double curvature, double level):
        cdef cnp.ndarray r = as_vector(residuals, -1)
        cdef Py_ssize_t n = r.shape[0], i
        self.count, self.curvature = n, curvature
        self.storage = np.zeros((11, n))
        self.slopes, self.weights = self.storage[0], self.storage[1]
        self.storage[2], self.storage[3] = high, -low
        self.slope = doubles(self.storage)
        self.weight, self.below, self.above = self.slope + n, self.slope + 2 * n, self.slope + 3 * n
        self.over, self.under = self.slope + 4 * n, self.slope + 5 * n
        self.over_aim, self.under_aim = self.slope + 6 * n, self.slope + 7 * n
        self.slope_move = self.slope + 8 * n
        self.over_move, self.under_move = self.slope + 9 * n, self.slope + 10 * n
        # Zero slopes are feasible for the dual, and every step keeps them so.
        cdef double margin
        for i in range(n):
            margin = level / (self.below[i] + self.above[i])
            self.over[i] = larger(doubles(r)[i], 0) + margin
            self.under[i] = larger(-doubles(r)[i], 0) + margin

    def gap(self, residuals):
        """The sum of loss(r) − (a·r − curvature·a²/2), by terms that do not cancel."""
        cdef cnp.ndarray given = as_vector(residuals, self.count)
        cdef const double *r = doubles(given)
        cdef double total = 0, excess, reach
        # A table, because a branch on the sign could not be predicted.
        cdef double *rooms[2]
        rooms[0], rooms[1] = self.above, self.below
        cdef Py_ssize_t i
        for i in range(self.count):
            excess = r[i] - self.curvature * self.slope[i]
            reach = rooms[excess > 0][i]
            if self.curvature:
                reach = min(reach, fabs(excess) / self.curvature)
            total += reach * (fabs(excess) - self.curvature * reach / 2)
        return total

    def predict(self, residuals):
        """Sets the `weights` of the Newton system. Returns the slopes that it must balance."""
        cdef cnp.ndarray given = as_vector(residuals, self.count), aimed = np.empty(self.count)
        cdef const double *r = doubles(given)
        cdef double *aim = doubles(aimed)
        cdef double products = 0, room
        cdef Py_ssize_t i
        for i in range(self.count):
            room = self.below[i] * self.above[i]
            self.weight[i] = room / (
                self.curvature * room + self.over[i] * self.above[i] + self.under[i] * self.below[i]
            )
            self.over_aim[i] = self.under_aim[i] = 0
            self.slope_move[i] = self.weight[i] * (r[i] - self.curvature * self.slope[i])
            aim[i] = self.slope[i] + self.slope_move[i]
            products += self.over[i] * self.below[i] + self.under[i] * self.above[i]
        self.products = products
        return aimed

    def correct(self, residuals):
        """Aims at the central path, allowing for the predicted move. Returns as `predict` does."""
        cdef cnp.ndarray given = as_vector(residuals, self.count), aimed = np.empty(self.count)
        cdef const double *r = doubles(given)
        cdef double *aim = doubles(aimed)
        cdef double shrink = larger(0, 1 + (
            self.slope_length * self.by_slope + self.multiplier_length * self.by_multiplier
            + self.slope_length * self.multiplier_length * self.by_both
        ) / self.products) if self.steps < BOLD_STEPS else 0.5
        cdef double centre = shrink * shrink * shrink * self.products / (2 * self.count), move
        cdef Py_ssize_t i
        for i in range(self.count):
            move = self.slope_move[i] if self.steps < BOLD_STEPS else 0
            self.over_aim[i] = (centre + self.over_move[i] * move) / self.below[i]
            self.under_aim[i] = (centre - self.under_move[i] * move) / self.above[i]
            self.slope_move[i] = self.weight[i] * (
                r[i] - self.curvature * self.slope[i] - self.over_aim[i] + self.under_aim[i]
            )
            aim[i] = self.slope[i] + self.slope_move[i]
        return aimed

    def follow(self, changes):
        """Completes the move, given how the Newton step changes each prediction."""
        cdef cnp.ndarray given = as_vector(changes, self.count)
        cdef const double *change = doubles(given)
        cdef double slope_rate = 1, multiplier_rate = 1, by_slope = 0, by_multiplier = 0
        cdef double by_both = 0, move, up, down, over_move, under_move
        cdef Py_ssize_t i
        for i in range(self.count):
            move = self.slope_move[i] - self.weight[i] * change[i]
            up, down = move / self.below[i], -move / self.above[i]
            over_move = self.over_aim[i] + self.over[i] * (up - 1)
            under_move = self.under_aim[i] + self.under[i] * (down - 1)
            slope_rate = larger(larger(up, down), slope_rate)
            if -over_move > multiplier_rate * self.over[i]:
                multiplier_rate = -over_move / self.over[i]
            if -under_move > multiplier_rate * self.under[i]:
                multiplier_rate = -under_move / self.under[i]
            by_slope += move * (self.under[i] - self.over[i])
            by_multiplier += over_move * self.below[i] + under_move * self.above[i]
            by_both += move * (under_move - over_move)
            self.slope_move[i], self.over_move[i], self.under_move[i] = move, over_move, under_move
        if self.curvature or self.steps >= BOLD_STEPS:
            slope_rate = multiplier_rate = larger(slope_rate, multiplier_rate)
        self.slope_length, self.multiplier_length = 1 / slope_rate, 1 / multiplier_rate
        self.by_slope, self.by_multiplier, self.by_both = by_slope, by_multiplier, by_both

    def advance(self, double share):
        """Goes `share` of the way to the nearest end. Returns the length of the slopes' step."""
        cdef double length = share * self.slope_length, other = share * self.multiplier_length
        cdef Py_ssize_t i
        for i in range(self.count):
            self.slope[i] += length * self.slope_move[i]
            self.below[i] -= length * self.slope_move[i]
            self.above[i] += length * self.slope_move[i]
            self.over[i] += other * self.over_move[i]
            self.under[i] += other * self.under_move[i]
        self.steps += 1
        return length
