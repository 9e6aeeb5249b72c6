"""The bank of Kalman filters on the rows of a regression, whose columns may have any units."""

cimport cython
from libc.math cimport fabs, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memset

from binid._core.vectors cimport aligned, doubles
from binid._stats.kalman cimport (
    BANK_LINES, DRIFT_RUNGS, FIRST_MEAN, SCALE, STEADY_RUNGS, WORK_LINES, bank_kernels, bank_line,
    bank_vitals, kalman_bank, lesson,
)
from binid.systems.online._posterior cimport TINY, Posterior

import numpy as np

from binid._stats.kalman import bank_layout


@cython.final
cdef class Bank:
    """`scale` is the noise's deviation, or 0 if that is to be found."""

    def __cinit__(
        self, Posterior posterior not None, double centre, double scale, bint drift, bint intercept
    ):
        cdef Py_ssize_t dim = posterior.dim, rungs = DRIFT_RUNGS if drift else STEADY_RUNGS
        cdef Py_ssize_t size = sizeof(bank_vitals) // sizeof(double) + BANK_LINES(dim) * rungs
        self.memory = np.zeros(size + WORK_LINES(dim) * rungs + 3 * dim + 7)
        cdef double *start = aligned(doubles(self.memory))
        self.filters = kalman_bank(
            dim, rungs, <bank_vitals *>start, start + size, centre - 1, centre + 1, posterior.vague
        )
        self.sums = start + size + WORK_LINES(dim) * rungs
        self.squares, self.row = self.sums + dim, self.sums + 2 * dim
        self.posterior, self.intercept = posterior, intercept
        bank_kernels().open(&self.filters, 0, posterior.vague, scale)

    def arrays(self):
        """Views of the state, by name."""
        cdef Py_ssize_t dim = self.filters.dim, sums = self.sums - doubles(self.memory)
        start = <double *>self.filters.vitals - doubles(self.memory)
        places = bank_layout(dim, self.filters.rungs, start)
        places["column_sums"] = slice(sums, sums + dim)
        places["column_squares"] = slice(sums + dim, sums + 2 * dim)
        return {name: self.memory[place, ...] for name, place in places.items()}

    cdef void pose(self, const double *row) noexcept nogil:
        """Forecasts a row. Changes no state."""
        cdef const double *units = self.posterior.units
        cdef Py_ssize_t j
        self.silent, self.novel = True, False
        for j in range(self.filters.dim):
            self.row[j] = row[j] * units[j]
            self.silent &= fabs(row[j]) <= TINY
            self.novel |= fabs(self.row[j]) > self.filters.vague
            self.novel |= units[j] == 0 and fabs(row[j]) > TINY
        self.seen = bank_kernels().look(&self.filters, self.row)

    cdef double choose(self, uint64_t word) noexcept nogil:
        """The threshold for the row that was posed, before clipping."""
        if self.novel:
            return (self.filters.low + self.filters.high) / 2
        return bank_kernels().choose(&self.filters, &self.seen, word)

    cdef lesson learn(
        self, const double *row, double threshold, int bit, double lapse
    ) noexcept nogil:
        """Takes in the bit of the row that was posed."""
        cdef Py_ssize_t j
        if self.novel:
            fit_units(self, row)
            self.seen = bank_kernels().look(&self.filters, self.row)
        if bank_kernels().confine(&self.filters):
            self.seen = bank_kernels().look(&self.filters, self.row)
        cdef lesson learnt = bank_kernels().learn(&self.filters, threshold, bit, lapse)
        for j in range(self.filters.dim):
            self.sums[j] += self.row[j]
            self.squares[j] += self.row[j] * self.row[j]
        if self.filters.rungs == DRIFT_RUNGS:
            let_drift(self, <long long>self.filters.vitals.rows % self.filters.dim)
        return learnt

    cdef double power(self) noexcept nogil:
        """The mean sum of a row's squares."""
        cdef double total = 0
        cdef Py_ssize_t j
        for j in range(self.filters.dim):
            total += self.squares[j]
        return total / self.filters.vitals.rows

    cdef double loudness(self) noexcept nogil:
        """The mean square of the last row's columns, each over its usual one."""
        cdef double total = 0
        cdef Py_ssize_t j
        for j in range(self.filters.dim):
            total += self.row[j] * self.row[j] / self.squares[j] if self.squares[j] else 0
        return total * self.filters.vitals.rows / self.filters.dim

    cdef double doubt(self) noexcept nogil:
        """The best rung's variance of ln(scale)."""
        cdef Py_ssize_t best = bank_kernels().best(&self.filters)
        return bank_line(&self.filters, FIRST_MEAN + 3 * self.filters.dim)[best]

    cdef double describe(self, Posterior posterior, double *last_line) noexcept nogil:
        """Makes a posterior the best rung's, and returns its scale. The factor takes the scale as
        known: `last_line` is what its doubt adds."""
        cdef Py_ssize_t dim = self.filters.dim, rungs = self.filters.rungs, i, j
        cdef const double *own = bank_line(&self.filters, 0) + bank_kernels().best(&self.filters)
        cdef const double *diagonal = own + (FIRST_MEAN + 2 * dim) * rungs
        cdef const double *entry = diagonal + (dim + 1) * rungs
        cdef double *line
        cdef double scale = own[SCALE * rungs], root
        for j in range(dim + 1):
            line = posterior.factor + j * posterior.width if j < dim else last_line
            memset(line, 0, dim * sizeof(double))
            root = sqrt(diagonal[j * rungs])
            for i in range(j):
                line[i] = root * entry[0]
                entry += rungs
            if j < dim:
                line[j] = root
                posterior.mean[j] = posterior.anchor[j] = own[(FIRST_MEAN + j) * rungs]
                posterior.energy[j] = self.squares[j] / (2 * scale * scale)
        return scale

    cdef void take_over(
        self, Posterior posterior, double scale, double doubt, double rows
    ) noexcept nogil:
        """Makes every rung equal to a posterior of so many rows. A scale that was given stays."""
        cdef Py_ssize_t dim = self.filters.dim, rung, j
        cdef bint known = self.doubt() == 0
        if known:
            scale = bank_line(&self.filters, SCALE)[0]
        bank_kernels().open(&self.filters, 0, 1e-100, scale)
        self.filters.vitals.rows, self.filters.vitals.ones = rows, rows / 2
        for rung in range(self.filters.rungs):
            bank_line(&self.filters, FIRST_MEAN + 3 * dim)[rung] = 0 if known else doubt
            for j in range(dim):
                bank_line(&self.filters, FIRST_MEAN + j)[rung] = posterior.mean[j]
        for j in range(dim):
            self.squares[j] = posterior.energy[j] * 2 * scale * scale
            bank_kernels().diffuse(
                &self.filters, posterior.factor + j * posterior.width, dim - 1, 1, 0
            )


cdef double *unit_vector(Bank bank, Py_ssize_t column) noexcept nogil:
    memset(bank.posterior.gain, 0, bank.filters.dim * sizeof(double))
    bank.posterior.gain[column] = 1
    return bank.posterior.gain


cdef void fit_units(Bank bank, const double *row) noexcept nogil:
    """A column's first value sets its unit. One far larger does too, and its weight starts anew."""
    cdef double *units = bank.posterior.units
    cdef double vague = bank.filters.vague
    cdef Py_ssize_t j
    for j in range(bank.filters.dim):
        if fabs(bank.row[j]) > vague:
            bank_kernels().diffuse(&bank.filters, unit_vector(bank, j), j, vague * vague, 0)
            units[j] = bank.sums[j] = bank.squares[j] = 0
        if units[j] == 0 and fabs(row[j]) > TINY:
            units[j] = 1 / fabs(row[j])
        bank.row[j] = row[j] * units[j]


cdef void let_drift(Bank bank, Py_ssize_t column) noexcept nogil:
    """Each weight in turn takes a round's drift, so that all move the output alike."""
    cdef Py_ssize_t dim = bank.filters.dim, last = column
    cdef double rows = bank.filters.vitals.rows, power = bank.squares[column] / rows
    cdef double *direction = unit_vector(bank, column)
    if bank.intercept and column < dim - 1:  # a slope turns about its column's mean
        last, direction[dim - 1] = dim - 1, -bank.sums[column] / rows
        power -= direction[last] * direction[last]
    if power > 0:
        bank_kernels().diffuse(&bank.filters, direction, last, 0, 1 / (dim * power))
