# distutils: sources = csrc/likelihood/baseline.c
"""The likelihood of a bit, for every fit that needs it."""

from binid._core.cpu cimport chosen_set


cdef extern from "likelihood/kernels.h" nogil:
    const likelihood_kernels *likelihood_for(int)


cdef const likelihood_kernels *likelihood() noexcept nogil:
    return likelihood_for(chosen_set())
