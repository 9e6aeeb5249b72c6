"""The sums behind the score tests of `_misfit`: each bit's score times regressors that the model
leaves out, by blocks of time."""

cimport cython
cimport numpy as cnp
from libc.math cimport log, sqrt

from binid._core.vectors cimport doubles
from binid._stats.kalman cimport lesson, outlook
from binid.systems.online._batch_means cimport BatchMeans
from binid.systems.online._posterior cimport MOST_ROWS, correlate, forecast, row_terms

import numpy as np

cnp.import_array()

# A block holds the LINES of `correlate`, and then these. Only the bank, which takes the noise
# as normal, adds to those from THRESHOLD on.
cdef enum Line:
    OWN, OWN_SQUARES, EARLIER, LATER, LINES

cdef enum:
    OFFSET, LINEAR, SQUARE, CUBE, THRESHOLD, SCALE, LOUDNESS, SKEW, SURPRISES
    # The log-likelihood ratio of WILD_SHARE against the bank's forecasts.
    WILDNESS
    # The model's variance of SCALE, its covariance with LOUDNESS, and the variance of that.
    SCALE_DUE, SHARED_DUE, LOUDNESS_DUE
    EXTRAS = 16  # whole vectors
    # The fewest blocks of a long run beyond one for each weight, which a test's variance rests on.
    SPARE_BLOCKS = 32

# A bit with less than this chance is a surprise. Normal noise makes about one in 1,000 of those
# near enough to a threshold to be in doubt.
cdef double SURPRISING = 1e-3
# The share of coin flips in the rival to the bank. More needs several surprises, close together;
# less makes do with one, which has to be greater.
cdef double WILD_SHARE = 0.02
# The least share of a forecast's spread that is noise, for its powers to test the model. Those of a
# prediction that is mostly error would test the prior.
cdef double MOSTLY_NOISE = 0.7
# Added to a variance, so that a sum that few bits inform is not taken for a normal one.
cdef double ONE_BIT = 1
_EXTRAS = "offset linear square cube threshold scale loudness skew surprises"


@cython.final
cdef class Checks:
    """For rows that are padded to `width`, and predictions around `centre`."""

    def __cinit__(self, Py_ssize_t width, double centre):
        self.width, self.centre, self.previous = width, centre, np.zeros(width + 1)
        self.blocks = BatchMeans(LINES * width + EXTRAS, 2 * (width + SPARE_BLOCKS))
        self.places = dict(
            earlier=EARLIER * width, later=LATER * width,
            **{name: LINES * width + place for place, name in enumerate(_EXTRAS.split())},
        )

    def largest_change(self, Py_ssize_t dim):
        """The largest standard score, of either sign, of a column's own latest sum."""
        cdef double largest = 0, sign
        cdef Py_ssize_t j
        for j in range(dim):
            for sign in (-1, 1):
                largest = max(latest_score(self.blocks, j, self.width + j, sign, 0), largest)
        return largest

    def largest_surprise(self):
        """The same for the bank's latest bits being less sure than it had forecast."""
        cdef Py_ssize_t extras = LINES * self.width
        return latest_score(self.blocks, extras + SCALE, extras + SCALE_DUE, 1, ONE_BIT)

    def latest_wildness(self):
        """The largest log-odds of wild bits in the bank's latest rows, up to a quarter of all."""
        cdef Py_ssize_t closed = self.blocks.closed
        latest = self.blocks.sums[closed - closed // 4 : closed + 1, LINES * self.width + WILDNESS]
        return latest[::-1].cumsum().max()

    def loudness_score(self):
        """The standard score of the noise's growth with the input's loudness, in the bank's rows.

        Loud stretches fill few blocks, so this takes its variance from the model and not from them.
        """
        cdef cnp.ndarray extras = self.blocks.sums[:, LINES * self.width :].sum(axis=0)
        cdef const double *total = doubles(extras)
        cdef double usual = total[SHARED_DUE] / (total[SCALE_DUE] or 1)
        cdef double due = total[LOUDNESS_DUE] - usual * total[SHARED_DUE]
        return (total[LOUDNESS] - usual * total[SCALE]) / sqrt(max(due, 0.0) + ONE_BIT)

    def persistence(self, Py_ssize_t dim):
        """The largest share of a block over which a column's own scores are correlated."""
        cdef Py_ssize_t count = self.blocks.closed, i, j
        cdef const double *sums
        cdef double largest = 0, excess
        for j in range(dim if count >= SPARE_BLOCKS else 0):
            excess = 0
            for i in range(count):
                sums = self.blocks.first + i * self.blocks.width + j
                excess += sums[0] * sums[0] / sums[self.width] - 1 if sums[self.width] else 0
            largest = max(excess, largest)
        return largest / max(count * self.blocks.length, 1)

    def standard_scores(self):
        """Each column's total over the closed blocks, in standard deviations of their spread."""
        cdef Py_ssize_t width = self.blocks.width, count = self.blocks.closed, i, j
        cdef cnp.ndarray totals = np.zeros((2, width))
        cdef double *total = doubles(totals)
        cdef double *squares = total + width
        cdef const double *sums = self.blocks.first
        for i in range(count):
            for j in range(width):
                total[j] += sums[i * width + j]
                squares[j] += sums[i * width + j] * sums[i * width + j]
        for j in range(width):
            squares[j] -= total[j] * total[j] / count
            total[j] = abs(total[j]) / sqrt(squares[j]) if squares[j] > 0 else 0
        return totals[0], self.blocks.sums[:count]

    cdef void add(
        self, const double *rows, Py_ssize_t count, const row_terms *terms, const forecast *guesses,
        Py_ssize_t first,
    ) noexcept nogil:
        """Rows whose terms and forecasts start at `first`."""
        cdef double scores[1 + MOST_ROWS]
        cdef double *previous = <double *>cnp.PyArray_DATA(self.previous)
        cdef double *extras
        cdef double score, mean, offset, linear, square, cube
        cdef Py_ssize_t length, i
        while count:
            length, extras = min(count, self.blocks.room()), self.blocks.open + LINES * self.width
            offset, linear = extras[OFFSET], extras[LINEAR]
            square, cube = extras[SQUARE], extras[CUBE]
            for i in range(length):
                score = scores[1 + i] = terms.roots[first + i] * terms.scores[first + i]
                mean = guesses[first + i].mean - self.centre if score else 0
                offset += score
                linear += score * mean
                square += score * mean * mean
                cube += score * mean * mean * mean
            extras[OFFSET], extras[LINEAR] = offset, linear
            extras[SQUARE], extras[CUBE] = square, cube
            scores[0], previous[self.width] = previous[self.width], scores[length]
            correlate(rows, self.width, length, scores + 1, previous, self.blocks.open)
            self.blocks.advance(length)
            rows, first, count = rows + length * self.width, first + length, count - length

    cdef void add_modelled(
        self, const double *row, lesson learnt, double threshold, const outlook *seen,
        double loudness, bint chosen,
    ) noexcept nogil:
        """A row of the bank. The noise's shape matters only if the threshold was not `chosen`."""
        cdef double *extras = self.blocks.open + LINES * self.width
        cdef double z = min(max((threshold - seen.median) / seen.spread, -3.0), 3.0)
        # Unlike the score, this is neither swamped by a wild bit nor blind to it.
        cdef double scale_residual = (1 - learnt.chance) * (z if learnt.score > 0 else -z)
        cdef double due = learnt.chance * (1 - learnt.chance) * z * z, level = log(loudness + 1e-6)
        cdef bint known = seen.noise_share > MOSTLY_NOISE
        cdef forecast guess = forecast(seen.median if known else self.centre, 0, 0)
        cdef row_terms terms
        extras[THRESHOLD] += learnt.score * threshold
        extras[SCALE] += scale_residual
        extras[LOUDNESS] += scale_residual * level
        extras[SCALE_DUE] += due
        extras[SHARED_DUE] += due * level
        extras[LOUDNESS_DUE] += due * level * level
        if not chosen:
            extras[WILDNESS] += log(1 + WILD_SHARE * (0.5 / learnt.chance - 1))
            extras[SKEW] += scale_residual * z
            extras[SURPRISES] += learnt.chance < SURPRISING
        terms.roots[0], terms.scores[0] = 1, learnt.score
        self.add(row, 1, &terms, &guess, 0)


cdef double latest_score(
    BatchMeans blocks, Py_ssize_t column, Py_ssize_t due_column, double sign, double variance
) noexcept:
    """The largest standard score of `sign` times a sum over the latest blocks, up to a quarter.

    `variance` gains that of independent rows, times what the blocks before show of correlation.
    """
    cdef Py_ssize_t earlier = blocks.closed - blocks.closed // 4, i
    cdef double due = 0, total = 0, largest = 0
    for i in range(earlier):
        due += blocks.first[i * blocks.width + due_column]
    cdef double ratio = max(blocks.roughness(column, earlier) / due, 1.0) if due > 0 else 1
    for i in range(blocks.closed, earlier, -1):
        total += sign * blocks.first[i * blocks.width + column]
        variance += ratio * blocks.first[i * blocks.width + due_column]
        if total > largest * sqrt(variance):
            largest = total / sqrt(variance)
    return largest
