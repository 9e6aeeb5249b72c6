# distutils: sources = csrc/risk/baseline.c
"""Sums of losses: eq. (4) of Fozunbal, Hans and Schafer, before its division by n."""

cimport cython
cimport numpy as cnp
from libc.math cimport isfinite
from libc.string cimport memset

from binid._core.cpu cimport chosen_set
from binid._core.matrix cimport Matrix
from binid._core.vectors cimport aligned, as_matrix, as_vector, doubles, new_vector, zero_vector
from binid.linear cimport _products
from binid.linear._regressors cimport Regressors

cnp.import_array()

cdef extern from "risk/kernels.h" nogil:
    ctypedef struct risk_kernels:
        void (*values)(const loss_function *, const double *, Py_ssize_t, double *) noexcept nogil
        double (*sum)(
            const loss_function *, const double *, const double *, Py_ssize_t
        ) noexcept nogil
        void (*panel_sums)(
            const loss_function *, const double *, const double *, Py_ssize_t, Py_ssize_t,
            const double *, double *,
        ) noexcept nogil
        Py_ssize_t panel
    const risk_kernels *risk_for(int)

cdef extern from * nogil:
    void __builtin_prefetch(const void *)

cdef enum:
    # Rows summed plainly. Their sums are then added with compensation.
    ROWS = 1024
    # From so many candidates it pays to build the rows, and to score panels of them side by side.
    # A convolution is quick by itself, so lagged rows repay their building later.
    PANELS_FROM = 3
    LAGGED_PANELS_FROM = 48

cdef dict KINDS = {
    "squared": LOSS_SQUARED, "absolute": LOSS_ABSOLUTE, "huber": LOSS_HUBER,
    "pinball": LOSS_PINBALL, "given": LOSS_GIVEN,
}


cdef inline const risk_kernels *kernels() noexcept nogil:
    return risk_for(chosen_set())


cdef inline void add_compensated(double *total, double *excess, double term) noexcept nogil:
    cdef double corrected = term - excess[0], rounded = total[0] + corrected
    excess[0] = (rounded - total[0]) - corrected if isfinite(rounded) else 0
    total[0] = rounded


cdef double loss_sum(
    loss_function loss, const double *X, const double *y, const double *coef, Py_ssize_t rows,
    Py_ssize_t dim,
) noexcept nogil:
    cdef double predictions[ROWS]
    cdef double total = 0, excess = 0
    cdef Py_ssize_t row = 0, count
    while row < rows:
        count = min(ROWS, rows - row)
        memset(predictions, 0, count * sizeof(double))
        _products.kernels().dot(X + row * dim, dim, count, dim, coef, predictions)
        add_compensated(&total, &excess, kernels().sum(&loss, y + row, predictions, count))
        row += count
    return total


cdef inline const double *read_targets(
    Matrix y, Py_ssize_t row, Py_ssize_t count, double *buffer
) noexcept nogil:
    cdef Py_ssize_t i
    if y.doubles and y.doubles_per_row == 1:
        # They are used after the products, whose time can hide the wait for memory.
        for i in range(0, count, 8):
            __builtin_prefetch(y.doubles + row + i)
        return y.doubles + row
    y.read(row, count, 0, 1, buffer, 1)
    return buffer


cdef inline Py_ssize_t panel_height(Py_ssize_t dim) noexcept:
    """Rows that stay in the cache while all panels pass, in fours."""
    return min(max(2**14 // dim // 4 * 4, 32), 256)


cdef void interleave_negated(
    const double *coefs, Py_ssize_t count, Py_ssize_t dim, Py_ssize_t panel, double *panels
) noexcept nogil:
    cdef Py_ssize_t c, j
    for c in range(count):
        for j in range(dim):
            panels[(c // panel * dim + j) * panel + c % panel] = -coefs[c * dim + j]


@cython.final
cdef class LossSums:
    """One loss, summed over residuals or over the complete rows of X."""

    cdef loss_function loss

    def __cinit__(self, str kind, double parameter, double lam):
        self.loss = loss_function(KINDS[kind], parameter, lam)

    def values(self, residuals):
        """The loss of each residual."""
        cdef cnp.ndarray given = as_vector(residuals, -1), values = new_vector(given.shape[0])
        cdef const double *r = doubles(given)
        cdef double *out = doubles(values)
        with nogil:
            kernels().values(&self.loss, r, given.shape[0], out)
        return values

    def of_predictions(self, y, predictions):
        """The sum of loss(y - predictions)."""
        cdef cnp.ndarray wanted = as_vector(y, -1), given = as_vector(predictions, wanted.shape[0])
        cdef double total = 0, excess = 0
        cdef Py_ssize_t row = 0, rows = given.shape[0]
        cdef const double *target = doubles(wanted)
        cdef const double *prediction = doubles(given)
        with nogil:
            while row < rows:
                add_compensated(&total, &excess, kernels().sum(
                    &self.loss, target + row, prediction + row, min(ROWS, rows - row)
                ))
                row += ROWS
        return total

    def of_candidates(self, Regressors X not None, cnp.ndarray y not None, candidates):
        """The sum of loss(y - X @ coef) for each row `coef` of `candidates`."""
        cdef const risk_kernels *risk = kernels()
        cdef cnp.ndarray coefs = as_matrix(candidates)
        cdef Py_ssize_t count = coefs.shape[0], dim = X.dim, row = X.first, rows, c
        if y.ndim != 1 or y.shape[0] != X.samples or coefs.shape[1] != dim:
            raise ValueError(f"y must have {X.samples} entries, and each candidate {dim}")
        cdef bint in_panels = count >= (LAGGED_PANELS_FROM if X.taps else PANELS_FROM)
        cdef Py_ssize_t padded = (count + risk.panel - 1) // risk.panel * risk.panel
        cdef Py_ssize_t height = panel_height(dim) if in_panels else X.tile_height()
        cdef cnp.ndarray totals = zero_vector(3 * padded)
        cdef cnp.ndarray scratch = zero_vector(in_panels * (padded + height) * dim + 8)
        cdef double *total = doubles(totals)
        cdef double *sums = total + 2 * padded
        cdef double *panels = aligned(doubles(scratch))
        cdef const double *coef = doubles(coefs)
        cdef Matrix outputs = Matrix(y)
        cdef double targets[ROWS]
        cdef double predictions[ROWS]
        with nogil:
            if in_panels:
                interleave_negated(coef, count, dim, risk.panel, panels)
            while row < X.samples:
                rows = min(height, X.samples - row)
                wanted = read_targets(outputs, row, rows, targets)
                if in_panels:
                    tile = panels + padded * dim
                    X.read(row, rows, tile, dim)
                    for c in range(padded // risk.panel):
                        risk.panel_sums(
                            &self.loss, tile, wanted, rows, dim, panels + c * risk.panel * dim,
                            sums + c * risk.panel,
                        )
                else:
                    for c in range(count):
                        X.multiply(row, rows, coef + c * dim, predictions)
                        sums[c] = risk.sum(&self.loss, wanted, predictions, rows)
                for c in range(count):
                    add_compensated(total + c, total + padded + c, sums[c])
                row += rows
        return totals[:count]
