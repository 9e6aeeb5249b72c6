"""The loop of `Probes` over the samples: it makes each probe's line, and sums by batch."""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs

from binid._core.vectors cimport copy, doubles, zero_matrix
from binid._stats.censored cimport STRIP, Seen, Terms
from binid.linear._products cimport kernels
from binid.systems.recorded._sums cimport add_strip_gram, mirror

cnp.import_array()

cdef enum:
    # The probes of the noise's size before the given ones, those of the signal, and the series.
    OWN_SIZES = 5
    OWN_SHAPES = 4
    SERIES = 8

# Bits within this many scales of their threshold tell the noise's median. More would tell its mean.
cdef double MIDDLE = 0.5


@cython.final
cdef class ProbeSums:
    """The lines are those of the weights, of the noise's size, of the signal's shape and of lags.

    The size's are z times 1, s, |s|, |z|, the row's size, and so many `covariates` with and
    without their signs, for the signal s. The shape's are 1, the middle of the noise, s² and s³.
    `in_time` holds the scores of the offset, the gain and the precision, their squared terms, and
    z with its bit's sign and with its own.
    """

    cdef readonly cnp.ndarray scores, information, in_time
    cdef readonly Py_ssize_t shapes, lags
    # Sums over the products of successive slopes, and over their squares.
    cdef readonly double neighbours, neighbour_squares
    cdef Seen seen
    cdef list edges
    cdef cnp.ndarray scratch
    cdef Py_ssize_t weights, covariates, size
    cdef double precision

    def __cinit__(
        self, Seen seen not None, double precision, list edges not None, Py_ssize_t weights,
        Py_ssize_t covariates, Py_ssize_t lags,
    ):
        self.seen, self.precision, self.edges, self.weights = seen, precision, edges, weights
        self.covariates, self.shapes = covariates, weights + OWN_SIZES + 2 * covariates
        self.lags = self.shapes + OWN_SHAPES
        self.size = self.lags + lags
        self.scores = zero_matrix(len(edges) - 1, self.size)
        self.in_time = zero_matrix(len(edges) - 1, SERIES)
        self.information = zero_matrix(self.size, self.size)
        self.scratch = zero_matrix(self.size + SERIES, STRIP)

    def add(
        self, Py_ssize_t start, const double[::1] z, const double[:, :] lines,
        const double[::1] signal, const double[:, :] given, double centre, double along,
        bint has_gain,
    ):
        """Adds the samples from `start` on. `given` holds the covariates, and then the lags.

        Rows of both matrices are contiguous. The gain's line is signal − `centre` − `along` · z.
        """
        cdef Py_ssize_t done = 0, batch = 0, rows, line, place, first = self.weights + OWN_SIZES
        cdef double *strip = doubles(self.scratch)
        cdef Terms terms
        self.seen.check_rows(start, z.shape[0])
        clear_intervals(&terms)
        while done < z.shape[0]:
            while self.edges[batch + 1] <= start + done:
                batch += 1
            rows = min(min(z.shape[0], self.edges[batch + 1] - start) - done, STRIP)
            for line in range(self.weights):
                copy(strip + line * STRIP, &lines[line, done], rows)
            for line in range(given.shape[0]):
                place = line + (first if line < self.covariates else self.lags - self.covariates)
                copy(strip + place * STRIP, &given[line, done], rows)
            copy(terms.z, &z[done], rows)
            self.seen.score(start + done, rows, self.precision, &terms)
            self.fill_lines(rows, &terms, &signal[done], centre)
            self.fill_series(start + done, rows, &terms, along, has_gain)
            self.add_strip(batch, rows, &terms)
            done += rows
        mirror(doubles(self.information), self.size)

    cdef void fill_lines(
        self, Py_ssize_t rows, const Terms *terms, const double *signal, double centre
    ) noexcept:
        cdef double *strip = doubles(self.scratch)
        cdef double *size = strip + self.weights * STRIP
        cdef double *shape = strip + self.shapes * STRIP
        cdef double s, reach
        # The level of an interval is part of the answer, and a probe must not depend on that.
        cdef double bits = self.seen.half_widths is None
        cdef Py_ssize_t line, i
        for i in range(rows):
            # Rows that are certain count for nothing, however large they are.
            s = signal[i] - centre if terms.curvature[i] + fabs(terms.slope[i]) > 0 else 0
            reach = bits * fabs(terms.z[i])
            size[i], size[STRIP + i], size[2 * STRIP + i] = 1, s, fabs(s)
            size[3 * STRIP + i], size[4 * STRIP + i] = reach, 0
            shape[i], shape[STRIP + i] = 1, 1.0 if reach < MIDDLE else 0.0
            shape[2 * STRIP + i], shape[3 * STRIP + i] = s * s, s * s * s
        for line in range(self.weights):
            for i in range(rows):
                size[4 * STRIP + i] += fabs(strip[line * STRIP + i])
        for line in range(OWN_SIZES, OWN_SIZES + self.covariates):
            for i in range(rows):
                size[(line + self.covariates) * STRIP + i] = fabs(size[line * STRIP + i])

    cdef void fill_series(
        self, Py_ssize_t row, Py_ssize_t rows, const Terms *terms, double along, double has_gain
    ) noexcept:
        cdef double *series = doubles(self.scratch) + self.size * STRIP
        cdef const double *signal = doubles(self.scratch) + (self.weights + 1) * STRIP
        cdef const cnp.int8_t *side = <const cnp.int8_t *>cnp.PyArray_DATA(self.seen.sides) + row
        cdef double slope, sharpening, gain, lean
        cdef Py_ssize_t i
        for i in range(rows):
            slope = terms.slope[i]
            sharpening = terms.z[i] * slope + terms.widening[i]
            gain = has_gain * (slope * signal[i] - along * sharpening)
            series[i], series[STRIP + i], series[2 * STRIP + i] = slope, gain, sharpening
            series[3 * STRIP + i], series[4 * STRIP + i] = slope * slope, gain * gain
            series[5 * STRIP + i] = sharpening * sharpening
            lean = terms.z[i] * <cnp.int8_t>(side[i] * (side[i] & 1))
            series[6 * STRIP + i], series[7 * STRIP + i] = lean, fabs(lean)

    cdef void add_strip(self, Py_ssize_t batch, Py_ssize_t rows, const Terms *terms):
        cdef double *strip = doubles(self.scratch)
        cdef double *sizes = strip + self.weights * STRIP
        cdef double *series = strip + self.size * STRIP
        cdef double *shapes = strip + self.shapes * STRIP
        cdef double *score = doubles(self.scores) + batch * self.size
        cdef double *gram = doubles(self.information)
        cdef double[STRIP] products
        cdef Py_ssize_t count = self.shapes - self.weights, others = self.size - self.shapes
        cdef Py_ssize_t line, i
        kernels().dot(strip, STRIP, self.weights, rows, terms.slope, score)
        kernels().dot(sizes, STRIP, count, rows, series + 2 * STRIP, score + self.weights)
        kernels().dot(shapes, STRIP, others, rows, terms.slope, score + self.shapes)
        kernels().dot(series, STRIP, SERIES, rows, shapes, doubles(self.in_time) + batch * SERIES)
        for i in range(rows - 1):
            products[i] = terms.slope[i] * terms.slope[i + 1]
        kernels().dot(products, 0, 1, rows - 1, shapes, &self.neighbours)
        kernels().dot(products, 0, 1, rows - 1, products, &self.neighbour_squares)
        if self.seen.half_widths is not None:
            add_strip_gram(
                sizes, STRIP, count, rows, terms.stiffness, gram + self.weights * (self.size + 1),
                self.size,
            )
        for line in range(count):
            for i in range(rows):
                sizes[line * STRIP + i] *= terms.z[i] + terms.shift[i]
        add_strip_gram(strip, STRIP, self.size, rows, terms.curvature, gram, self.size)


cdef void clear_intervals(Terms *terms) noexcept:
    cdef Py_ssize_t i
    for i in range(STRIP):
        terms.widening[i] = terms.shift[i] = 0
