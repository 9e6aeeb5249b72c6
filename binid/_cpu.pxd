cdef bint use_avx2() noexcept nogil
