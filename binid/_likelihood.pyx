# distutils: sources = csrc/likelihood/baseline.c csrc/likelihood/avx2.c
"""The likelihood of a bit, for every fit that needs it."""

from binid._cpu cimport use_avx2


cdef extern from "likelihood/kernels.h" nogil:
    const likelihood_kernels likelihood_baseline, likelihood_avx2


cdef const likelihood_kernels *likelihood() noexcept nogil:
    return &likelihood_avx2 if use_avx2() else &likelihood_baseline
