"""Least squares inside a ball, by Moré and Sorensen's iteration on the secular equation."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, sqrt

from binid._core.vectors cimport as_matrix, as_vector, doubles, new_vector, zero_matrix, zero_vector
from binid.linear.solvers._dense cimport solve, subtract_product, sum_rows

import numpy as np
import scipy

from binid._stats import factors, whitening

cnp.import_array()

cdef enum:
    # Up to here a QR takes less time than the calls that would avoid it.
    FEW_WEIGHTS = 24
    # Newton's iterates converge quadratically, so this only ends a stall at rounding.
    MOST_STEPS = 100

# Beside the shortest column, a penalty of this share squared is too small to matter.
cdef double NEGLIGIBLE = 1e-13


@cython.final
@cython.internal
cdef class Ridge:
    """Minimises |model @ change − target|² + penalty × |(coef + change)[:held]|²."""

    cdef cnp.ndarray model, target, coef, gram, heights, order, residual
    cdef Py_ssize_t rank, dim, held
    # The answer, and the triangular root of its Hessian in Fortran order.
    cdef cnp.ndarray change, root

    def __cinit__(self, model, target, coef, Py_ssize_t held):
        self.model = as_matrix(model)
        self.rank, self.dim = self.model.shape[0], self.model.shape[1]
        self.target, self.coef = as_vector(target, self.rank), as_vector(coef, self.dim)
        self.held, self.residual = min(max(held, 0), self.dim), new_vector(self.rank)
        self.gram = self.model.T @ self.model if self.dim > FEW_WEIGHTS else None
        self.heights = abs(self.model).max(axis=1)
        self.order = self.heights.argsort()

    cdef cnp.ndarray slope(self):
        """(target − model @ change) @ model."""
        cdef cnp.ndarray slope = new_vector(self.dim)
        cdef double *residual = doubles(self.residual)
        subtract_product(doubles(self.target), self.model, doubles(self.change), residual)
        sum_rows(residual, self.model, doubles(slope))
        return slope

    cdef bint by_cholesky(self, double penalty) except -1:
        cdef cnp.ndarray hessian = self.gram.copy(), score
        cdef double *change
        cdef Py_ssize_t j
        for j in range(self.held):
            doubles(hessian)[j * (self.dim + 1)] += penalty
        scales = hessian.diagonal() ** 0.5
        found = factors.cholesky(hessian / scales / scales[:, None], whitening.GRAM_CONDITION)
        if not found:
            return False
        self.root = cnp.PyArray_FROM_OF(found[0] * scales, cnp.NPY_ARRAY_IN_FARRAY)
        self.change = zero_vector(self.dim)
        change = doubles(self.change)
        # Each round gains four digits or more, up to those of a QR.
        for _ in range(4):
            score = self.slope()
            for j in range(self.held):
                doubles(score)[j] -= penalty * (doubles(self.coef)[j] + change[j])
            solve(doubles(self.root), self.dim, self.dim, True, doubles(score))
            solve(doubles(self.root), self.dim, self.dim, False, doubles(score))
            for j in range(self.dim):
                change[j] += doubles(score)[j]
        return True

    cdef by_qr(self, double penalty):
        """Householder's QR is accurate row by row only if the heavy rows come first."""
        cdef Py_ssize_t dim = self.dim, heavy = 0, place, row, i, j
        cdef Py_ssize_t rows = max(self.rank + self.held, dim)
        cdef cnp.ndarray stacked = zero_matrix(rows, dim + 1, True)
        cdef double *entries = doubles(stacked)
        cdef double weight = sqrt(penalty)
        for i in range(self.rank):
            row = (<cnp.npy_intp *>cnp.PyArray_DATA(self.order))[self.rank - 1 - i]
            heavy += heavy == i and doubles(self.heights)[row] >= weight
            place = i if heavy > i else i + self.held
            for j in range(dim):
                entries[j * rows + place] = doubles(self.model)[row * dim + j]
            entries[dim * rows + place] = doubles(self.target)[row]
        for j in range(self.held):
            entries[j * rows + heavy + j] = weight
            entries[dim * rows + heavy + j] = -weight * doubles(self.coef)[j]
        self.root = scipy.linalg.lapack.dgeqrf(stacked, 32 * (dim + 1), True)[0]
        self.change = new_vector(dim)
        for j in range(dim):
            doubles(self.change)[j] = doubles(self.root)[dim * rows + j]
        solve(doubles(self.root), rows, dim, False, doubles(self.change))


def least_squares_in_ball(model, target, coef, Py_ssize_t held, double radius):
    """Minimises |model @ change − target| with the first `held` of coef + change in the ball.

    Returns the change and the outward normal that balances the slope there.
    """
    cdef Ridge ridge = Ridge.__new__(Ridge, model, target, coef, held)
    cdef Py_ssize_t dim = ridge.dim, j
    cdef cnp.ndarray norms = np.sqrt(np.vecdot(model.T, model.T)), normal = zero_vector(dim)
    cdef cnp.ndarray outward = zero_vector(dim), slope
    cdef double least = INFINITY, penalty, length, give
    for j in range(dim):
        if doubles(norms)[j] > 0:
            least = min(least, doubles(norms)[j])
    # From below, Newton's iterates rise steadily to the root.
    penalty = least = (NEGLIGIBLE * least) * (NEGLIGIBLE * least)
    for _ in range(MOST_STEPS):
        if ridge.gram is None or not ridge.by_cholesky(penalty):
            ridge.by_qr(penalty)
        for j in range(ridge.held):
            doubles(outward)[j] = doubles(ridge.coef)[j] + doubles(ridge.change)[j]
        length = factors.length(outward)
        if length <= radius * (1 + 2 * DBL_EPSILON):
            break
        for j in range(dim):
            doubles(normal)[j] = doubles(outward)[j] / length
        solve(doubles(ridge.root), ridge.root.shape[0], dim, True, doubles(normal))
        give = factors.length(normal)
        penalty += (length / radius - 1) / (give * give)
        PyErr_CheckSignals()
    slope, normal = ridge.slope(), zero_vector(dim)
    # Two forms of the normal: each is the more accurate one for its own columns.
    for j in range(ridge.held if penalty > least else 0):
        doubles(normal)[j] = (
            doubles(slope)[j] if doubles(norms)[j] * doubles(norms)[j] < penalty
            else penalty * doubles(outward)[j]
        )
    return ridge.change, normal
