"""The excess risk of Gaussian least squares is σ² χ²(dim) / χ²(n − dim + 1)."""

cimport cython
from libc.math cimport ceil, fmax, log1p
from scipy.special.cython_special cimport betainc, betaincc, chdtri

from binid.guarantees._search cimport first_passing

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
cdef double sample_size(
    double epsilon, double beta, double variance, double dim
) noexcept nogil:
    cdef Problem p = Problem(epsilon / variance, beta, dim)
    # Bartlett's approximation, whose relative error is of order (dim / n)²: past 1e8, rounding.
    cdef double freedom = fmax(ceil(chdtri(dim, beta) / log1p(p.ratio) - dim / 2 + 1), 1)
    if freedom < 1e8 * (1e8 + dim):
        freedom = first_passing(enough_freedom, &p, freedom, 0, True)
    return freedom + (dim - 1)
