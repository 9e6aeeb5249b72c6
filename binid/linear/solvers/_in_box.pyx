"""Least squares inside a box, by an active-set method that binds and frees many weights at once."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs

from binid._core.vectors cimport as_matrix, as_vector, doubles, new_vector, zero_matrix, zero_vector
from binid.linear.solvers._dense cimport dot, subtract_product, sum_rows

import numpy as np
import scipy

cnp.import_array()

# Loose columns count as dependent beyond the inverse of this condition number: rounding's size.
cdef double RANK_TOLERANCE = 1e-14


cdef inline double clip(double value, double low, double high) noexcept:
    return low if value < low else high if value > high else value


@cython.final
@cython.internal
cdef class ActiveSet:
    """Minimises |model @ x − target| between `low` ≤ 0 and `high` ≥ 0. Columns have length 1."""

    cdef cnp.ndarray model, target, storage
    cdef Py_ssize_t rank, dim
    # One number per weight. A loose one is not bound to an end.
    cdef double *low
    cdef double *high
    cdef double *x
    cdef double *loose
    cdef double *move
    cdef double *clipped
    cdef double *slope
    cdef double *noise
    # One number per row.
    cdef double *residual

    def __cinit__(self, cnp.ndarray model, target):
        cdef Py_ssize_t dim = model.shape[1]
        self.model, self.target = model, as_vector(target, model.shape[0])
        self.rank, self.dim, self.storage = model.shape[0], dim, zero_vector(8 * dim + len(model))
        self.low = doubles(self.storage)
        self.high, self.x, self.loose = self.low + dim, self.low + 2 * dim, self.low + 3 * dim
        self.move, self.clipped = self.low + 4 * dim, self.low + 5 * dim
        self.slope, self.noise = self.low + 6 * dim, self.low + 7 * dim
        self.residual = self.low + 8 * dim

    cdef double misfit(self, const double *x, double *residual) noexcept:
        subtract_product(doubles(self.target), self.model, x, residual)
        return dot(residual, residual, self.rank)

    cdef bint find_move(self) except -1:
        """The shortest move of the loose weights to their minimum. False if none is loose."""
        cdef cnp.npy_intp count = 0, i, j
        for j in range(self.dim):
            count += self.loose[j] != 0
        if not count:
            return False
        cdef cnp.ndarray columns = zero_matrix(self.rank, count, True)
        cdef cnp.ndarray pivots = cnp.PyArray_ZEROS(1, &count, cnp.NPY_INT, False)
        cdef cnp.ndarray solution = zero_vector(max(self.rank, count))
        cdef double *entry = doubles(columns)
        for j in range(self.dim):
            for i in range(self.rank if self.loose[j] else 0):
                entry[0] = doubles(self.model)[i * self.dim + j]
                entry += 1
        for i in range(self.rank):
            doubles(solution)[i] = self.residual[i]
        solution = scipy.linalg.lapack.dgelsy(
            columns, solution, pivots, RANK_TOLERANCE, 40 * (count + 1), True, True
        )[1]
        entry = doubles(solution)
        for j in range(self.dim):
            self.move[j] = entry[0] if self.loose[j] else 0
            entry += self.loose[j] != 0
        return True

    cdef inline double end(self, Py_ssize_t j) noexcept:
        return self.high[j] if self.move[j] > 0 else self.low[j]

    cdef bint descend(self) noexcept:
        """Follows the move, binding the weights that meet an end. True if none does."""
        cdef double *room = self.slope
        cdef double share = INFINITY
        cdef bint clips
        cdef Py_ssize_t j
        for j in range(self.dim):
            room[j] = (self.end(j) - self.x[j]) / self.move[j] if self.move[j] else INFINITY
            share = min(share, room[j])
            self.clipped[j] = clip(self.x[j] + self.move[j], self.low[j], self.high[j])
        clips = not share < 1
        if not clips:
            for j in range(self.dim):
                self.x[j] = self.end(j) if room[j] <= share else clip(
                    self.x[j] + share * self.move[j], self.low[j], self.high[j]
                )
            clips = share > 0 and (
                self.misfit(self.clipped, self.residual) < self.misfit(self.x, self.residual)
            )
        for j in range(self.dim):
            if clips:
                self.x[j] = self.clipped[j]
            if share < 1 and not room[j] > (1 if clips else share):
                self.loose[j] = False
        self.misfit(self.x, self.residual)
        return not share < 1

    cdef bint release(self) noexcept:
        """Frees the weights that pull inward by more than rounding. False if there are none."""
        cdef const double *row
        cdef double size
        cdef bint found = False
        cdef Py_ssize_t i, j
        sum_rows(self.residual, self.model, self.slope)
        for j in range(self.dim):
            self.noise[j] = 0
        for i in range(self.rank):
            row, size = doubles(self.model) + i * self.dim, fabs(doubles(self.target)[i])
            for j in range(self.dim):
                size += fabs(row[j] * self.x[j])
            for j in range(self.dim):
                self.noise[j] += size * fabs(row[j])
        for j in range(self.dim):
            if not self.loose[j] and fabs(self.slope[j]) > 4 * DBL_EPSILON * self.noise[j] and (
                self.x[j] < self.high[j] if self.slope[j] > 0 else self.x[j] > self.low[j]
            ):
                self.loose[j] = found = True
        return found

    cdef run(self):
        cdef Py_ssize_t j
        for j in range(self.dim):
            self.loose[j] = self.low[j] < 0 < self.high[j]
        self.misfit(self.x, self.residual)
        for _ in range(10 * self.dim + 10):
            while self.find_move() and not self.descend():
                PyErr_CheckSignals()
            if not self.release():
                break
            PyErr_CheckSignals()


def least_squares_in_box(model, target, coef, low, high):
    """Minimises |model @ change − target| with coef + change between `low` and `high`.

    Returns coef + change, the change, and the outward normal that balances the slope there.
    """
    cdef cnp.ndarray matrix = as_matrix(model), norms = np.sqrt(np.vecdot(model.T, model.T))
    cdef Py_ssize_t dim = matrix.shape[1], j
    cdef cnp.ndarray start = as_vector(coef, dim)
    cdef cnp.ndarray lows = as_vector(low, dim), highs = as_vector(high, dim)
    cdef cnp.ndarray new = new_vector(dim), change = new_vector(dim), normal = new_vector(dim)
    cdef bint at_low, at_high
    for j in range(dim):
        if doubles(norms)[j] == 0:
            doubles(norms)[j] = 1
    cdef ActiveSet solver = ActiveSet.__new__(ActiveSet, as_matrix(matrix / norms), target)
    for j in range(dim):
        solver.low[j] = (doubles(lows)[j] - doubles(start)[j]) * doubles(norms)[j]
        solver.high[j] = (doubles(highs)[j] - doubles(start)[j]) * doubles(norms)[j]
    solver.run()
    for j in range(dim):
        doubles(change)[j] = solver.x[j] / doubles(norms)[j]
    subtract_product(doubles(solver.target), matrix, doubles(change), solver.residual)
    sum_rows(solver.residual, matrix, doubles(normal))
    for j in range(dim):
        at_low, at_high = solver.x[j] <= solver.low[j], solver.x[j] >= solver.high[j]
        doubles(new)[j] = doubles(lows)[j] if at_low else doubles(highs)[j] if at_high else clip(
            doubles(start)[j] + doubles(change)[j], doubles(lows)[j], doubles(highs)[j]
        )
        if not (at_high if doubles(normal)[j] > 0 else at_low):
            doubles(normal)[j] = 0
    return new, change, normal


def box_support(directions, low, high):
    """The largest direction·coef in the box, for each row. Weights without ends count as zero."""
    cdef cnp.ndarray rows = as_matrix(directions), reaches = new_vector(rows.shape[0])
    cdef Py_ssize_t dim = rows.shape[1], i, j
    cdef cnp.ndarray lows = as_vector(low, dim), highs = as_vector(high, dim)
    cdef cnp.ndarray table = new_vector(3 * dim)
    # The end for a negative, zero and positive direction: a branch could not be predicted.
    cdef double *ends = doubles(table)
    cdef double reach, direction
    cdef bint free
    for j in range(dim):
        free = doubles(lows)[j] == -INFINITY and doubles(highs)[j] == INFINITY
        ends[3 * j] = 0 if free else doubles(lows)[j]
        ends[3 * j + 1] = 0
        ends[3 * j + 2] = 0 if free else doubles(highs)[j]
    cdef const double *entries = doubles(rows)
    cdef double *out = doubles(reaches)
    with nogil:
        for i in range(rows.shape[0]):
            reach = 0
            for j in range(dim):
                direction = entries[i * dim + j]
                reach += direction * ends[3 * j + (direction >= 0) + (direction > 0)]
            out[i] = reach
    return reaches
