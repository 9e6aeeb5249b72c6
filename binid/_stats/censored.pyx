# distutils: sources = csrc/censored/baseline.c
"""One likelihood for all that a sample may show: a bit, k of n bits, an interval or a value."""

cimport cython
cimport numpy as cnp

from binid._core.cpu cimport chosen_set
from binid._core.vectors cimport as_vector, copy, doubles, new_matrix, zero_matrix

cnp.import_array()

cdef extern from "censored/kernels.h" nogil:
    enum:
        PADDING

    ctypedef struct sample_terms:
        double *slope
        double *curvature
        double *widening
        double *shift
        double *stiffness

    ctypedef struct censored_kernels:
        double (*score_bits)(
            int, const double *, const double *, Py_ssize_t, double *, double *
        ) noexcept nogil
        double (*score_counts)(
            int, const double *, const double *, const double *, Py_ssize_t, const sample_terms *
        ) noexcept nogil
        double (*score_intervals)(
            int, const double *, const double *, double, Py_ssize_t, const sample_terms *
        ) noexcept nogil

    const censored_kernels *censored_for(int)

# The side of a sample that has two ends, or both answers.
cdef enum:
    BOTH = 2
TWO_SIDED = BOTH


cdef inline void pad(double *values, Py_ssize_t rows, double filler) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(rows, rows + PADDING):
        values[i] = filler


@cython.final
cdef class Seen:
    """What each sample says of z = precision · (level − signal), under the link of that code.

    `sides` is 1 where the signal is at most the level, −1 where it is above, 0 without an answer,
    and otherwise `TWO_SIDED`: within its entry of `half_widths` of the level, or with both
    `ones` and `zeros` among its trials. Where those counts are given, they hold for every sample.
    """

    def __cinit__(self, int link, sides, half_widths=None, ones=None, zeros=None):
        self.link = link
        self.sides = cnp.PyArray_FROMANY(sides, cnp.NPY_INT8, 1, 1, cnp.NPY_ARRAY_IN_ARRAY)
        if half_widths is not None:
            self.half_widths = as_vector(half_widths, len(sides))
        if ones is not None:
            self.ones, self.zeros = as_vector(ones, len(sides)), as_vector(zeros, len(sides))

    def __reduce__(self):
        return Seen, (self.link, self.sides, self.half_widths, self.ones, self.zeros)

    cdef double score(
        self, Py_ssize_t row, Py_ssize_t rows, double precision, Terms *terms
    ) noexcept nogil:
        cdef const censored_kernels *kernels = censored_for(chosen_set())
        cdef const cnp.int8_t *side = <const cnp.int8_t *>cnp.PyArray_DATA(self.sides) + row
        cdef const double *given
        cdef double[PADDED] first, second
        cdef sample_terms out
        cdef double total = 0
        cdef Py_ssize_t i
        cdef cnp.int8_t one_sided = 0
        out.slope, out.curvature = terms.slope, terms.curvature
        out.widening, out.shift, out.stiffness = terms.widening, terms.shift, terms.stiffness
        pad(terms.z, rows, 0)
        pad(first, rows, 0)
        if self.ones is not None:
            copy(first, <const double *>cnp.PyArray_DATA(self.ones) + row, rows)
            copy(second, <const double *>cnp.PyArray_DATA(self.zeros) + row, rows)
            pad(second, rows, 0)
            for i in range(rows):
                if not side[i]:
                    first[i] = second[i] = 0
            return kernels.score_counts(self.link, terms.z, first, second, rows, &out)
        for i in range(rows):
            first[i] = <cnp.int8_t>(side[i] * (side[i] & 1))
            one_sided |= side[i] ^ BOTH
        if one_sided:
            total = kernels.score_bits(self.link, terms.z, first, rows, out.slope, out.curvature)
        if self.half_widths is not None:
            given = <const double *>cnp.PyArray_DATA(self.half_widths) + row
            for i in range(rows):
                first[i] = given[i] - (side[i] != BOTH)
            pad(first, rows, -1)
            total += kernels.score_intervals(self.link, terms.z, first, precision, rows, &out)
        return total

    cdef check_rows(self, Py_ssize_t start, Py_ssize_t count):
        if not 0 <= start <= start + count <= self.sides.shape[0]:
            raise IndexError(f"rows {start} to {start + count} are not among those seen")

    def terms(self, Py_ssize_t start, z, double precision):
        """Each sample's slope, curvature, widening, shift and stiffness, from `start` on."""
        cdef cnp.ndarray arguments = as_vector(z, -1)
        cdef Py_ssize_t count = arguments.shape[0], done = 0, rows, kind
        cdef Py_ssize_t kinds = 2 if self.half_widths is None else 5
        cdef cnp.ndarray found = zero_matrix(5, count) if kinds < 5 else new_matrix(5, count)
        cdef const double *given = doubles(arguments)
        cdef double *out = doubles(found)
        cdef Terms terms
        self.check_rows(start, count)
        with nogil:
            while done < count:
                rows = min(count - done, STRIP)
                copy(terms.z, given + done, rows)
                self.score(start + done, rows, precision, &terms)
                for kind in range(kinds):
                    copy(out + kind * count + done, terms.slope + kind * PADDED, rows)
                done += rows
        return found
