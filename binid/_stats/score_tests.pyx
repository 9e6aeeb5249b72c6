"""Tests and errors from the scores of consecutive batches of samples.

Batch means need no model of the noise: it may be uneven, and correlated within a batch. In every
array of `sums`, a row is a batch and a column is a score.
"""

import numpy as np
import scipy

cimport numpy as cnp
from libc.math cimport INFINITY, M_SQRT1_2, cbrt, erfc, fabs, fmax, fmin, rint, sqrt

from binid._core.vectors cimport doubles, zero_matrix

cnp.import_array()

# Fewer would leave Student's test little power.
cdef Py_ssize_t FEWEST_BATCHES = 12
# Added to divisors that may be zero.
cdef double TINY = 1e-300


def batch_count(Py_ssize_t samples):
    """Twice the cube root, which balances the correlation between batches against their number."""
    return min(max(<Py_ssize_t>rint(2 * cbrt(samples)), FEWEST_BATCHES), samples)


cdef double student(const double[:, :] sums, Py_ssize_t score, double limit) noexcept:
    cdef Py_ssize_t batches = sums.shape[0], batch
    cdef double total = 0, squares = 0, clipped
    for batch in range(batches):
        clipped = max(min(sums[batch, score], limit), -limit)
        total, squares = total + clipped, squares + clipped * clipped
    cdef double scatter = fmax(squares - total * total / batches, 1e-12 * squares) + TINY
    return total / sqrt(scatter * batches / (batches - 1))


def t_values(const double[:, :] sums):
    """Student's statistic for each score's mean being zero; 0 for one that is always zero."""
    return [student(sums, score, INFINITY) for score in range(sums.shape[1])]


def evidence(const double[:, :] sums, const double[:] variances, slice clipped, double clip):
    """For each score: its χ² if its total has that variance, and |t|. Both are 0 without any.

    The `clipped` scores count for no more in a batch than `clip` of the deviations it should have.
    """
    cdef Py_ssize_t batches = sums.shape[0], first = clipped.start, stop = clipped.stop, batch, k
    cdef list gains = [0.0] * sums.shape[1], t = gains[:]
    cdef double total, gain, limit
    for k in range(sums.shape[1]):
        if variances[k] > 0:
            total = 0
            for batch in range(batches):
                total += sums[batch, k]
            gain = total * total / variances[k]
            limit = clip * sqrt(variances[k] / batches) if first <= k < stop else INFINITY
            # Batches that happen to scatter less than the variance says are not believed.
            gains[k], t[k] = gain, fmin(fabs(student(sums, k, limit)), sqrt(gain))
    return gains, t


def chance_of(double t, double batches, double tests=1):
    """Bonferroni's bound on the chance that the largest of so many |t| is that large."""
    if tests * erfc(fabs(t) * M_SQRT1_2) >= 1:  # Student's tail is heavier still, and slower
        return 1.0
    return min(2 * tests * <double>scipy.special.stdtr(batches - 1, -fabs(t)), 1.0)


def worst_window(const double[:] sums, const double[:] variances):
    """The scan of one score for a change in time. `variances` are its sums of squared terms.

    They keep a loud batch from standing out; correlation shows in the scatter that is left.
    Returns the start and the stop of the batches that differ most from the others, their χ² if the
    samples were independent, and Student's statistic.
    """
    cdef Py_ssize_t batches = sums.shape[0], start = 0, stop = 0, i, k
    cdef cnp.ndarray cumulative = zero_matrix(2, batches + 1)
    cdef double *totals = doubles(cumulative)
    cdef double *shares = totals + batches + 1
    cdef double total = 0, whole = TINY, scatter = 0, largest = 0, centred, inside, square
    for i in range(batches):
        total, whole = total + sums[i], whole + variances[i]
    for i in range(batches):
        centred = sums[i] - variances[i] * (total / whole)
        scatter += centred * centred / (variances[i] + TINY)
        totals[i + 1] = totals[i] + centred / sqrt(whole)
        shares[i + 1] = shares[i] + variances[i] / whole
    for i in range(batches):
        for k in range(i + 1, batches + 1):
            inside = shares[k] - shares[i]
            square = (totals[k] - totals[i]) ** 2 / (inside * (1 - inside) + 1e-9)
            if square > largest:
                start, stop, largest = i, k, square
    return start, stop, largest, sqrt(largest / fmax((scatter - largest) / max(batches - 2, 1), 1))


def following(const double[:, :] sums):
    """The largest correlation between neighbouring batches of centred `sums`, and at least 0."""
    cdef Py_ssize_t batches = sums.shape[0], batch, score
    cdef double largest = 0, products, squares
    for score in range(sums.shape[1]):
        products, squares = 0, sums[0, score] ** 2
        for batch in range(1, batches):
            products += sums[batch, score] * sums[batch - 1, score]
            squares += sums[batch, score] ** 2
        # Centring has lowered it by 1 / batches.
        largest = fmax(largest, products / squares + 1.0 / batches)
    return largest


def sandwich_root(influences):
    """R, where RᵀR is the covariance of a sum of centred `influences`, and its degrees of freedom.

    Each batch is joined with its neighbour, which keeps the correlation across their border.
    """
    cdef double batches = len(influences)
    padding = np.zeros_like(influences[:1])
    pairs = np.concatenate([influences, padding]) + np.concatenate([padding, influences])
    # Centring takes 2/B − 1/B² of the variance.
    return pairs * (batches / (batches - 1) / sqrt(2)), (batches - 1) / 1.5
