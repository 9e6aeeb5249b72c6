"""The rows that least squares needs: exactly for Gaussian data, and at most for any."""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, ceil, fabs, fmax, fmin, log, log1p, sqrt
from scipy.special.cython_special cimport betainc, betaincc, chdtri

from binid.guarantees._search cimport first_passing

# n is stationary at the best split of β, so this relative change in the split leaves only rounding.
cdef double SETTLED = 1e-9
cdef int MOST_STEPS = 50

cdef struct Problem:
    # `ratio` is ε / σ².
    double ratio, beta, dim


cdef bint enough_freedom(const void *problem, double freedom) noexcept nogil:
    cdef const Problem *p = <const Problem *>problem
    # Of the two equal forms, the one whose argument does not round towards 1.
    if p.ratio < 1:
        return betaincc(p.dim / 2, freedom / 2, p.ratio / (1 + p.ratio)) <= p.beta
    return betainc(freedom / 2, p.dim / 2, 1 / (1 + p.ratio)) <= p.beta


@cython.ufunc
cdef double gaussian_size(
    double epsilon, double beta, double variance, double dim
) noexcept nogil:
    """The excess risk is σ² χ²(dim) / χ²(n − dim + 1)."""
    cdef Problem p = Problem(epsilon / variance, beta, dim)
    # Bartlett's approximation, whose relative error is of order (dim / n)²: past 1e8, rounding.
    cdef double freedom = fmax(ceil(chdtri(dim, beta) / log1p(p.ratio) - dim / 2 + 1), 1)
    if freedom < 1e8 * (1e8 + dim):
        freedom = first_passing(enough_freedom, &p, freedom, 0, True)
    return freedom + (dim - 1)


@cython.ufunc
cdef double proven_size(
    double epsilon, double beta, double variance, double dim, double kurtosis
) noexcept nogil:
    """The least n with dim exp(−nη² / 2κ dim) + σ² dim / nε(1 − η) ≤ β for some η.

    Split β between the terms at given odds. They then ask for nη² ≥ spectrum and n(1 − η) ≥ noise,
    which makes √n the root of a quadratic. Every split gives a true n, and at the best one
    odds (1 + odds) = κ dim √(n / spectrum) / (σ² dim / εβ).
    """
    cdef double least_noise = variance / epsilon * dim / beta, log_ratio = log(dim) - log(beta)
    cdef double odds = 1, previous = 0, spectrum, noise, root = 0, product
    if least_noise == 0:
        return ceil(2 * kurtosis * dim * log_ratio)
    for _ in range(MOST_STEPS):
        spectrum = 2 * kurtosis * dim * (log_ratio + log1p(1 / odds))
        noise = least_noise * (1 + odds)
        root = sqrt(spectrum / 4) + sqrt(spectrum / 4 + noise)
        if not (root < INFINITY and fabs(odds - previous) > SETTLED * odds):
            break
        product = fmin(kurtosis * dim / least_noise * root / sqrt(spectrum), DBL_MAX)
        previous, odds = odds, product / (0.5 + sqrt(0.25 + product))
    return ceil(root * root)
