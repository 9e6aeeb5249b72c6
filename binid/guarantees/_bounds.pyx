"""The worst-case bounds and their inverses. Numbers in brackets are the paper's equations."""

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.math cimport INFINITY, M_E, M_LN2, ceil, exp, fabs, fmax, fmin, log, sqrt

from binid.guarantees._search cimport first_passing

cnp.import_array()

METHODS = ("erm", "truncated", "published")

cdef enum Method:
    ERM
    TRUNCATED
    PUBLISHED

cdef enum:
    MOST_OPERANDS = 5
    # Caps on searches that converge in a few steps; `first_passing` finishes a rough one.
    NEWTON_STEPS = 60
    SECANT_STEPS = 12

# Fritsch's iteration has order four, so a step this small leaves only rounding.
cdef double LAST_STEP = 2e-4
# The error allowed in a real n: less takes more steps, and more takes more exact tests.
cdef double ROOT_TOLERANCE = 1e-3

cdef struct Problem:
    Method method
    # A level set of the loss is a union of `sides` half-spaces, from a class of VC dimension
    # `size`. With no sides, `size` is the value of the growth function itself.
    int sides
    double size
    double n, beta, rho, deficiency
    # a = (ε − δ) / 2ρ, then 4ξ² and the rate α = a² / 4ξ².
    double a, four_xi_squared, rate

ctypedef double (*Function)(Problem *problem, const double *operands) noexcept nogil


cdef inline double larger_root(double c) noexcept nogil:
    """The larger y with y − ln y = c, which is −W₋₁(−exp(−c)), for c ≥ 2.6."""
    cdef double log_c = log(c)
    cdef double midpoint = c * c + 0.5 * log_c * (c + 1)
    cdef double y = c + log_c * midpoint / (midpoint - c)
    cdef double residual, q, step = 1
    while fabs(step) > LAST_STEP:
        residual = (c - y) + log(y)
        q = 2 * (y - 1) * (y - 1 + residual * (2.0 / 3))
        step = residual * (q + residual) / ((y - 1) * (q + 2 * residual))
        y += y * step
    return y


cdef inline void set_ratio(Problem *p, double a, double log_a) noexcept nogil:
    p.a = a
    p.four_xi_squared = larger_root(4 - 2 * M_LN2 - 2 * log_a) if a < 1 else 4  # (15)
    p.rate = a * a / p.four_xi_squared  # (18)


cdef inline void set_epsilon(Problem *p, double epsilon) noexcept nogil:
    cdef double margin = epsilon - p.deficiency
    cdef double a = min(margin / p.rho / 2, 1)
    set_ratio(p, a, log(a) if a >= DBL_MIN else log(margin) - log(p.rho) - M_LN2)


cdef inline double growth(const Problem *p, double n, double copies) noexcept nogil:
    """H(copies × n): Lemma 4.1 where it holds and is below the count of all subsets."""
    if not p.sides:
        return p.size
    cdef double all_subsets = copies * M_LN2 * n
    if copies * n <= p.size:
        return all_subsets
    cdef double ratio = n / p.size, factor = copies * p.sides
    cdef double log_ratio = log(factor * ratio) if ratio < 1e300 else log(factor) + log(ratio)
    cdef double lemma = p.size * (log_ratio + 1)
    return lemma if lemma < all_subsets else all_subsets


cdef inline double log_factor(const Problem *p) noexcept nogil:
    return (3 if p.method == PUBLISHED else 2) * M_LN2


cdef inline double log_uniform_term(const Problem *p, double n) noexcept nogil:
    """(14), or its one-sided half: some candidate looks better than it is."""
    return (growth(p, n, 2) - n * p.rate) + log_factor(p)


cdef inline double optimum_term(const Problem *p, double n) noexcept nogil:
    """The best candidate looks worse than it is."""
    if p.method == ERM:
        return 1 / (1 + n * p.a * p.a)
    return exp(-0.5 * n * p.a * p.a) if p.method == TRUNCATED else 0


cdef inline double probability(const Problem *p, double n) noexcept nogil:
    cdef double exponent = log_uniform_term(p, n)
    return fmin(exp(exponent) + optimum_term(p, n), 1) if exponent < 0 else 1


cdef inline double crossing(const Problem *p, double tolerance) noexcept nogil:
    """The real n at which the bound falls to β, to within `tolerance` plus rounding."""
    cdef double log_beta = log(p.beta)
    cdef double budget = log_factor(p) - log_beta
    cdef double n, uniform, optimum, total, fall, step
    if p.rate < DBL_MIN:
        return INFINITY
    if p.sides:
        n = log(2 * M_E * p.sides) - log(p.rate) + budget / p.size
        n = p.size / p.rate * larger_root(n)  # (19)
    else:
        n = (p.size + budget) / p.rate
    if p.method == PUBLISHED:
        return n
    if p.method == ERM:
        n = fmax(n, (1 - p.beta) / (p.beta * p.a * p.a))

    # Each term alone is now at most β. Newton's method on the logarithm of their sum, with ln t
    # as 2(t − 1)/(t + 1); `fall` is −d(total)/d(ln n).
    for _ in range(NEWTON_STEPS):
        if n == INFINITY:
            break
        uniform = exp(fmin(log_uniform_term(p, n) - log_beta, 1))
        optimum = optimum_term(p, n)
        fall = n * p.a * p.a * (optimum if p.method == ERM else 0.5)
        optimum /= p.beta
        fall = fall * optimum + uniform * (n * p.rate - (p.size if p.sides else 0))
        total = uniform + optimum
        step = 2 * (total - 1) * total / ((total + 1) * fall)
        # A total far below 1 is rounding in a huge exponent: n can get no closer.
        if total < 0.5 or not fabs(step) > 4 * DBL_EPSILON:
            break
        n += n * step
        if (step * n) * (step * n) * p.rate < tolerance:
            break
    return n


cdef bint enough_samples(const void *problem, double n) noexcept nogil:
    cdef const Problem *p = <const Problem *>problem
    return probability(p, n) <= p.beta


cdef bint loose_enough(const void *problem, double epsilon) noexcept nogil:
    cdef Problem p = (<const Problem *>problem)[0]
    set_epsilon(&p, epsilon)
    return enough_samples(&p, p.n)


cdef double rate(Problem *p, const double *operands) noexcept nogil:
    p.rho, p.deficiency = operands[1], operands[2]
    set_epsilon(p, operands[0])
    return p.rate


cdef double xi(Problem *p, const double *operands) noexcept nogil:
    rate(p, operands)
    return sqrt(p.four_xi_squared) / 2


cdef double growth_bound(Problem *p, const double *operands) noexcept nogil:
    p.size = operands[1]
    return growth(p, operands[0], 1)


cdef double failure_probability(Problem *p, const double *operands) noexcept nogil:
    rate(p, operands)
    p.size = operands[4]
    return probability(p, operands[3])


cdef double sample_complexity(Problem *p, const double *operands) noexcept nogil:
    rate(p, operands)
    p.beta, p.size = operands[3], operands[4]
    cdef double root = crossing(p, ROOT_TOLERANCE)
    cdef double n = ceil(root), doubt = 4 * ROOT_TOLERANCE + 64 * DBL_EPSILON * root
    # Near a whole number, or where β has few digits, the bound itself has the last word.
    if n == INFINITY or (doubt < n - root < 1 - doubt and p.beta >= DBL_MIN):
        return n
    return first_passing(enough_samples, p, n, 0, True)


cdef double accuracy(Problem *p, const double *operands) noexcept nogil:
    p.n, p.rho, p.deficiency = operands[0], operands[1], operands[2]
    p.beta, p.size = operands[3], operands[4]
    p.size, p.sides = growth(p, p.n, 2), 0
    set_ratio(p, 1, 0)
    if not enough_samples(p, p.n):
        return INFINITY

    # The secant method on ln(crossing / n) against ln a, whose slope stays near −2.
    cdef double a = 1, step = 0, excess, previous = 0, slope = -2
    for _ in range(SECANT_STEPS):
        excess = log(crossing(p, 0) / p.n)
        if step:
            slope = fmin(fmax((excess - previous) / step, -3), -2)
        step, previous = -excess / slope, excess
        if not 2 * DBL_EPSILON < fabs(step) < INFINITY:
            break
        a = fmin(a * exp(step), 1)
        set_ratio(p, a, log(a))
    cdef double guess = p.deficiency + 2 * a * p.rho
    if guess == INFINITY:
        return INFINITY
    cdef double epsilon = first_passing(loose_enough, p, guess, p.deficiency, False)
    return epsilon if (epsilon - p.deficiency) / 2 <= p.rho else INFINITY


cdef tuple NAMES = ("rate", "xi", "growth", "failure_probability", "sample_complexity", "accuracy")
cdef Function[6] FUNCTIONS = [
    rate, xi, growth_bound, failure_probability, sample_complexity, accuracy
]


@cython.final
cdef class Formula:
    """One function of a bound. Its operands are all floats, or all contiguous float64 vectors."""

    cdef Function function
    cdef Problem problem

    def __init__(self, str name, str method="erm", int sides=0):
        self.function = FUNCTIONS[<int>NAMES.index(name)]
        self.problem.method = METHODS.index(method)
        self.problem.sides = sides

    def __call__(self, *operands):
        cdef Problem problem = self.problem
        cdef double row[MOST_OPERANDS]
        cdef const double *columns[MOST_OPERANDS]
        cdef Py_ssize_t i, k, count = len(operands)
        if isinstance(operands[0], float):
            for k in range(count):
                row[k] = operands[k]
            return self.function(&problem, row)

        cdef cnp.npy_intp length = len(operands[0])
        cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, &length, cnp.NPY_DOUBLE, 0)
        cdef double *out = <double *>cnp.PyArray_DATA(result)
        for k in range(count):
            columns[k] = <const double *>cnp.PyArray_DATA(operands[k])
        with nogil:
            for i in range(length):
                for k in range(count):
                    row[k] = columns[k][i]
                problem = self.problem
                out[i] = self.function(&problem, row)
        return result
