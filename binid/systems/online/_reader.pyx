"""The rows of an online regression: one from `ask`, or a tile of a run at a time."""

cimport cython
cimport numpy as cnp
from libc.string cimport memcpy

from binid._core.vectors cimport aligned, doubles
from binid.linear._regressors cimport Regressors
from binid.systems.online._posterior cimport MOST_ROWS

import numpy as np

from binid._core.checks import as_floats

cnp.import_array()

cdef enum:
    # The numbers in the rows read at a time, which stay in the first-level cache.
    TILE = 2048
    # Fewer rows than this do not repay the calls that a tile takes.
    FEWEST_ROWS = 32


@cython.final
cdef class RowReader:
    def __cinit__(self, Py_ssize_t dim, Py_ssize_t width, bint intercept):
        self.dim, self.width, self.intercept = dim, width, intercept
        self.tile_rows = min(max(TILE // width, <Py_ssize_t>FEWEST_ROWS), <Py_ssize_t>MOST_ROWS)
        self.tile_array = np.zeros(self.tile_rows * width + 7)
        self.tile = aligned(doubles(self.tile_array))
        self.asked, self.origin = np.zeros(width), np.zeros(dim - intercept)
        self.asked[dim - intercept : dim] = 1
        self.line = np.empty((2, 0))

    cdef int keep_asked(self, x) except -1:
        cdef Py_ssize_t columns = self.dim - self.intercept
        cdef cnp.ndarray values = cnp.PyArray_FROMANY(
            x if holds_plain_numbers(x) else as_floats("x", x), cnp.NPY_DOUBLE, 0, 0,
            cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST,
        )
        if not all_finite(doubles(values), cnp.PyArray_SIZE(values)):
            as_floats("x", values)
        if values.ndim > 1 or cnp.PyArray_SIZE(values) != columns:
            raise ValueError(f"x must have shape ({columns},); got shape {np.shape(values)}")
        memcpy(doubles(self.asked), doubles(values), columns * sizeof(double))
        return 0

    def feed(self, Regressors X):
        """Makes `X`, which goes on from the delay line, the rows of a run. None ends the run."""
        if X is not None and X.dim != self.dim:
            raise ValueError(f"X must have {self.dim} columns; got {X.dim}")
        self.X, self.seam, self.row = X, None, 0
        if X is not None and X.first:
            joined = self.line_and(0, X.first)
            inputs = len(joined) - 1
            self.seam = X.over(joined[:inputs].T if inputs > 1 else joined[0], joined[inputs])

    cdef object line_and(self, Py_ssize_t start, Py_ssize_t stop):
        """The delay line, followed by these samples."""
        cdef Py_ssize_t held = self.line.shape[1]
        joined = np.zeros((len(self.line), held + stop - start))
        joined[:, :held] = self.line
        joined[:-1, held:] = self.X.inputs.array[start:stop].T
        if self.X.poles:
            joined[-1, held:] = self.X.outputs.array[start:stop]
        return joined

    cdef Py_ssize_t fill_tile(self, Py_ssize_t done, Py_ssize_t steps) noexcept nogil:
        """Reads on after `done` of the next `steps` samples. Returns the rows read, which are none
        if that sample has no complete row."""
        cdef Py_ssize_t row = self.row + done, rows = min(self.tile_rows, steps - done), in_seam
        self.coming, self.coming_stride = self.tile, 0
        if row >= self.X.first:
            self.X.read(row, rows, self.tile, self.width)
            if not self.X.taps and self.X.inputs.doubles and row + 2 * rows <= self.X.samples:
                self.coming_stride = self.X.inputs.doubles_per_row
                self.coming = self.X.inputs.doubles + (row + rows) * self.coming_stride
            return rows
        in_seam, rows = row + self.seam.samples - self.X.first, min(rows, self.X.first - row)
        if in_seam < self.seam.first:
            return 0
        self.seam.read(in_seam, rows, self.tile, self.width)
        return rows

    cdef void centre(self, double *rows, Py_ssize_t count, bint first) noexcept nogil:
        """Takes the origin off rows of the tile. The `first` row of all becomes the origin."""
        cdef double *origin = <double *>cnp.PyArray_DATA(self.origin)
        cdef Py_ssize_t columns = self.dim - 1, i, j
        if not self.intercept:
            return
        if first:
            memcpy(origin, rows, columns * sizeof(double))
        for i in range(count):
            for j in range(columns):
                rows[i * self.width + j] -= origin[j]

    cdef int advance(self, Py_ssize_t steps) except -1:
        """Moves past samples that are done, and keeps the last of them in the delay line."""
        cdef Py_ssize_t depth = self.X.depth
        if self.X.taps:
            joined = self.line_and(self.row + max(steps - depth, 0), self.row + steps)
            self.line = joined[:, max(joined.shape[1] - depth, 0) :]
        self.row += steps
        return 0


cdef bint holds_plain_numbers(x):
    """Whether NumPy's own conversion to doubles hides nothing, such as a mask or a string."""
    if cnp.PyArray_CheckExact(x):
        return (<cnp.ndarray>x).descr.kind in b"fiub"
    if not isinstance(x, (list, tuple)):
        return False
    for item in x:
        if not (isinstance(item, float) or (type(item) is int and -1e300 < item < 1e300)):
            return False
    return True
