"""The loop of `Probes` over the samples: it makes each probe's line, and sums by batch."""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs

from binid._core.vectors cimport aligned, copy, doubles, new_matrix, zero_matrix, zero_vector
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
# If z explains this share of the signal's variance, a change of gain is one of the precision.
cdef double ALL_BUT = 0.999

# The gain's line is signal − centre − along · z, if it has one.
cdef struct Trend:
    double centre, along, has_gain


@cython.final
cdef class ProbeSums:
    """The lines are those of the weights, of the noise's size, of the signal's shape and of lags.

    The size's are z times 1, s, |s|, |z|, the row's size, and so many `covariates` with and
    without their signs, for the signal s. The shape's are 1, the middle of the noise, s² and s³.

    `totals` holds the scores by batch, the information, the series by batch, and two sums over the
    products of successive slopes and their squares. The series are the scores of the offset, the
    gain and the precision, their squared terms, and z with its bit's sign and with its own.
    """

    cdef readonly tuple totals
    cdef readonly Py_ssize_t shapes, lags
    # Whether any sample so far has had curvature. The first block with some sets the `trend`.
    cdef readonly bint has_trend
    cdef Trend trend
    cdef Seen seen
    cdef cnp.ndarray edges, scratch
    cdef double *strip
    cdef double *scores
    cdef double *information
    cdef double *in_time
    cdef double *neighbours
    cdef Py_ssize_t weights, covariates, size
    cdef double precision

    def __cinit__(
        self, Seen seen not None, double precision, edges, Py_ssize_t weights,
        Py_ssize_t covariates, Py_ssize_t lags,
    ):
        self.seen, self.precision, self.weights = seen, precision, weights
        self.edges = cnp.PyArray_FROMANY(edges, cnp.NPY_INTP, 1, 1, cnp.NPY_ARRAY_IN_ARRAY)
        self.covariates, self.shapes = covariates, weights + OWN_SIZES + 2 * covariates
        self.lags = self.shapes + OWN_SHAPES
        self.size = self.lags + lags
        self.totals = scores, information, in_time, neighbours = (
            zero_matrix(len(edges) - 1, self.size), zero_matrix(self.size, self.size),
            zero_matrix(len(edges) - 1, SERIES), zero_vector(2),
        )
        self.scores, self.information = doubles(scores), doubles(information)
        self.in_time, self.neighbours = doubles(in_time), doubles(neighbours)
        self.scratch = new_matrix(self.size + SERIES + 1, STRIP)
        self.strip = aligned(doubles(self.scratch))

    def fresh(self):
        """Empty sums of the same lines."""
        cdef ProbeSums other = ProbeSums(
            self.seen, self.precision, self.edges, self.weights, self.covariates,
            self.size - self.lags,
        )
        other.has_trend, other.trend = self.has_trend, self.trend
        return other

    def add(
        self, Py_ssize_t start, const double[::1] z, const double[:, :] lines,
        const double[::1] signal, const double[:, :] given,
    ):
        """Adds the samples from `start` on. `given` holds the covariates, and then the lags.

        Rows of both matrices are contiguous.
        """
        cdef Py_ssize_t done = 0, rows, line, place, first = self.weights + OWN_SIZES
        cdef Terms terms
        self.seen.check_rows(start, z.shape[0])
        if not self.has_trend:
            self.find_trend(self.seen.terms(start, z.base, self.precision)[1], z, signal)
        clear_intervals(&terms)
        with nogil:
            while done < z.shape[0]:
                rows = min(z.shape[0] - done, STRIP)
                for line in range(self.weights):
                    copy(self.strip + line * STRIP, &lines[line, done], rows)
                for line in range(given.shape[0]):
                    place = first if line < self.covariates else self.lags - self.covariates
                    copy(self.strip + (place + line) * STRIP, &given[line, done], rows)
                copy(terms.z, &z[done], rows)
                self.seen.score(start + done, rows, self.precision, &terms)
                self.fill_lines(rows, &terms, &signal[done])
                self.fill_series(start + done, rows, &terms)
                self.add_scores(start + done, rows, &terms)
                self.add_information(rows, &terms)
                done += rows
            mirror(self.information, self.size)

    cdef void find_trend(
        self, cnp.ndarray curvatures, const double[::1] z, const double[::1] signal
    ):
        cdef const double *curvature = doubles(curvatures)
        cdef double near = signal[<Py_ssize_t>curvatures.argmax()], s
        cdef double weight = 0, level = 0, middle = 0, signals = 0, both = 0, squares = 0
        cdef Py_ssize_t i
        for i in range(z.shape[0]):
            s = signal[i] - near
            weight += curvature[i]
            level, middle = level + curvature[i] * s, middle + curvature[i] * z[i]
            signals, both = signals + curvature[i] * s * s, both + curvature[i] * s * z[i]
            squares += curvature[i] * z[i] * z[i]
        if weight > 0:
            signals, both = signals - level * level / weight, both - level * middle / weight
            self.has_trend, self.trend.centre = True, near + level / weight
            self.trend.along = both / (squares - middle * middle / weight or 1)
            self.trend.has_gain = self.trend.along * both < ALL_BUT * signals

    cdef void fill_lines(
        self, Py_ssize_t rows, const Terms *terms, const double *signal
    ) noexcept nogil:
        cdef double *strip = self.strip
        cdef double *size = strip + self.weights * STRIP
        cdef double *shape = strip + self.shapes * STRIP
        cdef double s, reach, centre = self.trend.centre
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

    cdef void fill_series(self, Py_ssize_t row, Py_ssize_t rows, const Terms *terms) noexcept nogil:
        cdef double *series = self.strip + self.size * STRIP
        cdef const double *signal = self.strip + (self.weights + 1) * STRIP
        cdef const cnp.int8_t *side = <const cnp.int8_t *>cnp.PyArray_DATA(self.seen.sides) + row
        cdef double along = self.trend.along, has_gain = self.trend.has_gain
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

    cdef void add_scores(self, Py_ssize_t row, Py_ssize_t rows, const Terms *terms) noexcept nogil:
        cdef const Py_ssize_t *edges = <const Py_ssize_t *>cnp.PyArray_DATA(self.edges)
        cdef Py_ssize_t weights = self.weights, shapes = self.shapes, size = self.size
        cdef Py_ssize_t done = 0, batch = 0, count, i
        cdef const double *ones = self.strip + shapes * STRIP
        cdef const double *lines
        cdef const double *series
        cdef double *score
        cdef double[STRIP] products
        while done < rows:
            while edges[batch + 1] <= row + done:
                batch += 1
            count, score = min(edges[batch + 1] - row, rows) - done, self.scores + batch * size
            lines, series = self.strip + done, self.strip + size * STRIP + done
            kernels().dot(lines, STRIP, weights, count, series, score)
            kernels().dot(
                lines + weights * STRIP, STRIP, shapes - weights, count, series + 2 * STRIP,
                score + weights,
            )
            kernels().dot(ones + done, STRIP, size - shapes, count, series, score + shapes)
            kernels().dot(series, STRIP, SERIES, count, ones, self.in_time + batch * SERIES)
            done += count
        for i in range(rows - 1):
            products[i] = terms.slope[i] * terms.slope[i + 1]
        kernels().dot(products, 0, 1, rows - 1, ones, self.neighbours)
        kernels().dot(products, 0, 1, rows - 1, products, self.neighbours + 1)

    cdef int add_information(self, Py_ssize_t rows, const Terms *terms) except -1 nogil:
        cdef double *sizes = self.strip + self.weights * STRIP
        cdef double *gram = self.information
        cdef Py_ssize_t count = self.shapes - self.weights, line, i
        if self.seen.half_widths is not None:
            add_strip_gram(
                sizes, STRIP, count, rows, terms.stiffness, gram + self.weights * (self.size + 1),
                self.size,
            )
        for line in range(count):
            for i in range(rows):
                sizes[line * STRIP + i] *= terms.z[i] + terms.shift[i]
        return add_strip_gram(self.strip, STRIP, self.size, rows, terms.curvature, gram, self.size)


cdef void clear_intervals(Terms *terms) noexcept:
    cdef Py_ssize_t i
    for i in range(STRIP):
        terms.widening[i] = terms.shift[i] = 0
