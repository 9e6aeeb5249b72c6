"""How far each draw of signs lets the weights stray from least squares.

In whitened coordinates a draw has a signed Gram matrix Q and a signed score g. It admits the
steps t with |g − Qt|² + floor ≥ kept · |t|², where `floor` and 1 − `kept` allow for rounding.
That is the ellipsoid tᵀAt + 2bᵀt ≤ c, with A = kept · I − Q², b = Qg and c = |g|² + floor.
For every μ > 0 with A − μI positive definite, its points have

    |t|² ≤ (c + bᵀ(A − μI)⁻¹b) / μ,

and by the S-lemma the best μ attains this.
"""

import heapq

import numpy as np

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, sqrt
from scipy.linalg.cython_blas cimport dgemm, dtrsm
from scipy.linalg.cython_lapack cimport dpotrf, dsytrd

from binid._core.vectors cimport copy

from binid._core.ranges import blocks
from binid._core.workers import map_in_waves, map_tasks

cdef enum:
    # Any μ gives a true bound; these bring it within 1e-12 of the best.
    BISECTIONS = 40
    # Columns of workspace, with which LAPACK's reduction runs in blocks.
    WORK_COLUMNS = 32
    # The draws in a task, times the cube of the rank: a few milliseconds.
    TASK = 1 << 24

cdef double ZERO = 0, ONE = 1, MINUS_ONE = -1


cdef inline double dot(const double *a, const double *b, int count) noexcept nogil:
    cdef double total = 0
    for k in range(count):
        total += a[k] * b[k]
    return total


@cython.final
cdef class Ellipsoids:
    """One for each draw, from (draws, rank, rank) `grams` and (draws, rank) `scores`."""

    cdef const double[:, :, ::1] grams
    cdef const double[:, ::1] scores
    cdef const double[::1] floors
    cdef double kept
    cdef int rank, size, threads
    # The upper triangle of [[A, b], [bᵀ, c]] for one draw, by columns, and a copy to factorise.
    cdef double[:, ::1] form, factor, work

    def __init__(self, grams, scores, floors, double kept, int threads):
        self.grams, self.scores, self.floors, self.kept = grams, scores, floors, kept
        self.rank, self.threads = self.scores.shape[1], threads
        self.size = self.rank + 1
        self.form, self.factor = np.zeros((2, self.size, self.size))
        self.work = np.empty((3 + WORK_COLUMNS, self.size))

    cdef Ellipsoids for_task(self):
        """The same ellipsoids, with a workspace that no other thread has."""
        if self.threads == 1:
            return self
        return Ellipsoids(self.grams, self.scores, self.floors, self.kept, 1)

    cdef void load(self, Py_ssize_t draw) noexcept nogil:
        cdef double *gram = <double *>&self.grams[draw, 0, 0]
        cdef const double *score = &self.scores[draw, 0]
        cdef int rank = self.rank, k
        # Twice the arithmetic of dsyrk, and much less overhead for a few weights.
        dgemm(
            "N", "N", &rank, &rank, &rank, &MINUS_ONE, gram, &rank, gram, &rank, &ZERO,
            &self.form[0, 0], &self.size,
        )
        for k in range(rank):
            self.form[k, k] += self.kept
            self.form[rank, k] = dot(gram + k * rank, score, rank)
        self.form[rank, rank] = dot(score, score, rank) + self.floors[draw]

    cdef double factorise(self, double mu) noexcept nogil:
        """c + bᵀ(A − μI)⁻¹b, or inf. Leaves U and U⁻ᵀb in `factor`, where UᵀU = A − μI."""
        cdef int rank = self.rank, failed, k
        copy(&self.factor[0, 0], &self.form[0, 0], self.size * self.size)
        for k in range(rank):
            self.factor[k, k] -= mu
        self.factor[rank, rank] = DBL_MAX  # so that only A can make it fail
        dpotrf("U", &self.size, &self.factor[0, 0], &self.size, &failed)
        if failed:
            return INFINITY
        return self.form[rank, rank] + dot(&self.factor[rank, 0], &self.factor[rank, 0], rank)

    cdef double rough_reach(self) noexcept nogil:
        """A bound on |t|², from the μ that is best where Q is a multiple of I."""
        cdef double *b = &self.form[self.rank, 0]
        cdef double mu = 1 - sqrt(dot(b, b, self.rank) / b[self.rank])
        return self.factorise(mu) / mu if mu > 0 else INFINITY

    cdef double exact_reach(self) noexcept nogil:
        """The largest |t|². Made tridiagonal, the form gives each bound as a continued fraction."""
        cdef double *diagonal = &self.work[0, 0]
        cdef double *beside = &self.work[1, 0]
        cdef int failed, k, room = WORK_COLUMNS * self.size
        dsytrd(
            "U", &self.size, &self.form[0, 0], &self.size, diagonal, beside, &self.work[2, 0],
            &self.work[3, 0], &room, &failed,
        )
        cdef double low = 0, high = 1, best = INFINITY, mu, pivot = 0, tail, slope
        for _ in range(BISECTIONS):
            mu, tail, slope = (low + high) / 2, 0, 0
            for k in range(self.rank):
                pivot = diagonal[k] - mu - tail
                if pivot <= 0:
                    break
                tail = beside[k] * beside[k] / pivot
                slope = (1 + slope) * tail / pivot
            if pivot > 0 and mu * slope <= diagonal[self.rank] + tail:
                low, best = mu, (diagonal[self.rank] + tail) / mu
            else:
                high = mu
        return best

    def extents(self, directions, Py_ssize_t place):
        """How far the `place`-th farthest reach: against and along each direction, and in |t|²."""
        cdef Py_ssize_t draws = self.scores.shape[0]
        ends, reaches = np.full((2, len(directions), draws), INFINITY), np.empty(draws)

        def task(start, stop):
            self.for_task().fill(directions, ends, reaches, start, stop)

        map_tasks(task, blocks(0, draws, TASK // self.rank // self.rank // self.rank), self.threads)
        ends.partition(draws - place)
        return ends[:, :, draws - place], self.ranked_reach(reaches, place)

    cdef fill(
        self, const double[:, ::1] directions, double[:, :, ::1] end, double[::1] reach,
        Py_ssize_t start, Py_ssize_t stop,
    ):
        cdef int count = directions.shape[0]
        cdef double[:, ::1] solved = np.empty((count, self.rank))
        cdef double radius, centre, half
        cdef Py_ssize_t draw, j
        with nogil:
            for draw in range(start, stop):
                self.load(draw)
                reach[draw] = self.rough_reach()
                radius = self.factorise(0)
                if radius == INFINITY:
                    continue
                copy(&solved[0, 0], &directions[0, 0], count * self.rank)
                dtrsm(
                    "L", "U", "T", "N", &self.rank, &count, &ONE, &self.factor[0, 0], &self.size,
                    &solved[0, 0], &self.rank,
                )
                for j in range(count):
                    centre = -dot(&solved[j, 0], &self.factor[self.rank, 0], self.rank)
                    half = sqrt(radius * dot(&solved[j, 0], &solved[j, 0], self.rank))
                    end[0, j, draw], end[1, j, draw] = half - centre, half + centre

    cdef double ranked_reach(self, rough, Py_ssize_t place) except? -1:
        """Only draws whose `rough` bound could take that place need the exact one."""
        cdef list farthest = [0.0] * place
        order = rough.argsort()[::-1].tolist()
        exact = map_in_waves(self.reach_of, zip(order), self.threads, 1)
        for draw in order:
            if rough[draw] <= farthest[0]:
                break
            PyErr_CheckSignals()
            heapq.heappushpop(farthest, next(exact))
        return farthest[0]

    def reach_of(self, Py_ssize_t draw):
        """The largest |t|² that one draw admits."""
        cdef Ellipsoids own = self.for_task()
        cdef double reach
        with nogil:
            own.load(draw)
            reach = own.exact_reach()
        return reach
