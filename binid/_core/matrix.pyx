# distutils: sources = csrc/convert/baseline.c
"""A user's array, read block by block without the GIL and never copied whole."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals

import numpy as np

from binid._core.cpu cimport chosen_set

cnp.import_array()

cdef extern from "convert/kernels.h" nogil:
    ctypedef struct convert_kernels:
        void (*read)(
            const strided_matrix *, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, double *,
            Py_ssize_t,
        ) noexcept nogil
        Py_ssize_t (*count_inside)(const double *, Py_ssize_t, double, double) noexcept nogil
    const convert_kernels *convert_for(int)

cdef enum:
    # Entries checked at a time: they stay in the first-level cache.
    SCANNED = 2048


cdef inline const convert_kernels *kernels() noexcept nogil:
    return convert_for(chosen_set())


@cython.final
cdef class Matrix:
    """Wraps a real array. Axis 0 is the rows, and the other axes, in C order, are the columns."""

    def __cinit__(self, cnp.ndarray array not None):
        cdef int axis, last = array.ndim - 1
        cdef Py_ssize_t columns = 1, stride = array.strides[last]
        cdef bint even = True
        for axis in range(last, 0, -1):
            if columns == 1:
                stride = array.strides[axis]
            even &= array.shape[axis] == 1 or array.strides[axis] == columns * stride
            columns *= array.shape[axis]
        self.array = array
        self.layout.data = <const char *>cnp.PyArray_DATA(array)
        self.layout.rows, self.layout.row_stride = array.shape[0], array.strides[0]
        self.layout.columns = columns
        self.layout.column_stride = array.strides[0] if columns == 1 else stride
        if not even:
            self.layout.column_stride, self.line = array.strides[last], array.shape[last]
            starts = [np.arange(array.shape[axis]) * array.strides[axis] for axis in range(1, last)]
            self.line_starts = sum(np.ix_(*starts)).ravel()
        self.layout.kind = array.descr.kind
        self.layout.item_size = cnp.PyArray_ITEMSIZE(array)
        self.layout.byte_swapped = cnp.PyArray_ISBYTESWAPPED(array)
        if (
            even
            and cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE
            and cnp.PyArray_ISBEHAVED_RO(array)
            and (self.layout.columns == 1 or self.layout.column_stride == sizeof(double))
        ):
            self.doubles = <const double *>self.layout.data
            self.doubles_per_row = self.layout.row_stride // <Py_ssize_t>sizeof(double)

    cdef void read(
        self, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column, Py_ssize_t columns,
        double *out, Py_ssize_t out_stride,
    ) noexcept nogil:
        if not self.line:
            kernels().read(&self.layout, row, rows, column, columns, out, out_stride)
            return
        cdef const Py_ssize_t *starts = <const Py_ssize_t *>cnp.PyArray_DATA(self.line_starts)
        cdef strided_matrix line = self.layout
        cdef Py_ssize_t width
        while columns:
            line.data = self.layout.data + starts[column // self.line]
            width = min(columns, self.line - column % self.line)
            kernels().read(&line, row, rows, column % self.line, width, out, out_stride)
            column, columns, out = column + width, columns - width, out + width


def first_outside(cnp.ndarray array not None, double low, double high):
    """The index of the first entry of a real array that is not in [low, high], or None."""
    cdef Py_ssize_t place
    if array.ndim == 0:
        return None if low <= <double>array.item() <= high else ()
    if array.ndim > 2:
        for place in range(array.shape[0]):
            if (index := first_outside(array[place], low, high)) is not None:
                return place, *index
        return None
    # The verdict comes quickest in the order of the memory.
    if array.ndim == 2 and abs(array.strides[0]) < abs(array.strides[1]):
        if scan(Matrix(array.T), low, high) < 0:
            return None
    if (place := scan(Matrix(array), low, high)) < 0:
        return None
    if array.ndim == 1:
        return (place,)
    return divmod(place, array.shape[1])


cdef Py_ssize_t scan(Matrix matrix, double low, double high) except -2:
    """The place, row by row, of the first entry outside, or −1."""
    cdef double buffer[SCANNED]
    cdef const double *entries
    cdef Py_ssize_t columns = matrix.layout.columns, size = matrix.layout.rows * columns
    cdef Py_ssize_t place = 0, tiles = 0, row, rows, width, inside
    while place < size:
        row, width = place // columns, min(columns - place % columns, SCANNED)
        rows = min(SCANNED // columns, matrix.layout.rows - row) if width == columns else 1
        entries = buffer
        if matrix.doubles != NULL and matrix.doubles_per_row == columns:
            entries = matrix.doubles + place
        else:
            matrix.read(row, rows, place % columns, width, buffer, width)
        if (inside := kernels().count_inside(entries, rows * width, low, high)) < rows * width:
            return place + inside
        place, tiles = place + rows * width, tiles + 1
        if tiles % 1024 == 0:
            PyErr_CheckSignals()
    return -1
