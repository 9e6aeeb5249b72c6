# distutils: sources = csrc/convert/baseline.c csrc/convert/avx2.c
"""A user's array, read block by block without the GIL and never copied whole."""

cimport cython
cimport numpy as cnp

from binid._cpu cimport use_avx2

cnp.import_array()

cdef extern from "convert/kernels.h" nogil:
    ctypedef struct convert_kernels:
        void (*read)(
            const strided_matrix *, Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t, double *,
            Py_ssize_t,
        ) noexcept nogil
    const convert_kernels convert_baseline, convert_avx2


@cython.final
cdef class Matrix:
    """Wraps a real array of one or two dimensions; one dimension is one column."""

    def __cinit__(self, cnp.ndarray array not None):
        cdef bint flat = array.ndim == 1
        self.array = array
        self.layout.data = <const char *>cnp.PyArray_DATA(array)
        self.layout.rows = array.shape[0]
        self.layout.columns = 1 if flat else array.shape[1]
        self.layout.row_stride = array.strides[0]
        self.layout.column_stride = (
            array.strides[0] if self.layout.columns == 1 else array.strides[1]
        )
        self.layout.kind = array.descr.kind
        self.layout.item_size = cnp.PyArray_ITEMSIZE(array)
        self.layout.byte_swapped = cnp.PyArray_ISBYTESWAPPED(array)
        if (
            cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE
            and cnp.PyArray_ISBEHAVED_RO(array)
            and (self.layout.columns == 1 or self.layout.column_stride == sizeof(double))
        ):
            self.doubles = <const double *>self.layout.data
            self.doubles_per_row = self.layout.row_stride // <Py_ssize_t>sizeof(double)

    cdef void read(
        self, Py_ssize_t row, Py_ssize_t rows, Py_ssize_t column, Py_ssize_t columns,
        double *out, Py_ssize_t out_stride,
    ) noexcept nogil:
        cdef const convert_kernels *kernels = &convert_avx2 if use_avx2() else &convert_baseline
        kernels.read(&self.layout, row, rows, column, columns, out, out_stride)

    cdef double at(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        cdef double value
        self.read(row, 1, column, 1, &value, 1)
        return value
