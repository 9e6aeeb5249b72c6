"""The offsets that a constant column can absorb, judged from a few evenly spaced rows."""

cimport numpy as cnp
from libc.math cimport fabs, isfinite

from binid._core.matrix cimport Matrix
from binid._core.vectors cimport doubles, new_vector
from binid.linear._regressors cimport Regressors

cnp.import_array()

cdef enum:
    PICKS = 33
    # An offset is large from this many times the spread.
    LARGE_OFFSET = 30


def large_offsets(Regressors X not None, cnp.ndarray y not None, index, free):
    """The last `free` column that looks constant, and the medians of X's columns and of y.

    `index` has the rows that count, or is None for all complete ones. The answer is None if there
    is no such column, or if no other has an offset that would cost digits.
    """
    cdef Py_ssize_t width = X.dim + 1, count = X.samples - X.first, anchor = -1, row, i, j
    if y.ndim != 1 or y.shape[0] != X.samples or count == 0:
        raise ValueError(f"y must have {X.samples} entries, and X a complete row")
    cdef cnp.ndarray sample = new_vector(PICKS * width), medians
    cdef double *picked = doubles(sample)
    cdef Matrix targets = Matrix(y)
    cdef double spread
    cdef bint large = False
    for i in range(PICKS):
        row = i * ((count if index is None else len(index)) - 1) // (PICKS - 1)
        row = X.first + row if index is None else index[row]
        X.check_rows(row, row + 1)
        X.read(row, 1, picked + i * width, width)
        picked[i * width + X.dim] = targets.at(row, 0)
    for j in range(X.dim):
        i = 1
        while i < PICKS and picked[i * width + j] == picked[j] != 0:
            i += 1
        if i == PICKS and free[j]:
            anchor = j
    if anchor < 0:
        return None
    for i in range(PICKS * width):
        if not isfinite(picked[i]):
            return None
    cnp.PyArray_Sort(sample.reshape(PICKS, width), 0, cnp.NPY_QUICKSORT)
    medians = new_vector(width)
    for j in range(width):
        doubles(medians)[j] = picked[PICKS // 2 * width + j]
        spread = picked[3 * PICKS // 4 * width + j] - picked[PICKS // 4 * width + j]
        large |= j != anchor and fabs(doubles(medians)[j]) > LARGE_OFFSET * spread
    return (anchor, medians) if large else None
