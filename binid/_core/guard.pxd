cdef class Guarded:
    # The thread inside a call, or 0. It is read and written with the GIL.
    cdef unsigned long holder
    # Whether there is any state yet.
    cdef bint ready

    cdef int begin(self) except -1
    cdef int require_readable(self) except -1
    cdef int require_free(self) except -1
    cdef int hold(self) except -1
