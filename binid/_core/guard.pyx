"""Keeps two calls from changing one object at once."""

from cpython.pythread cimport PyThread_get_thread_ident


cdef class Guarded:
    """As a context manager, it is held by one call at a time."""

    cdef int begin(self) except -1:
        """Call before binding memory, which a running loop may be using."""
        if self.ready:
            raise RuntimeError(f"a {type(self).__name__} can be initialised only once")
        self.ready = True
        return 0

    cdef int require_readable(self) except -1:
        """A sensor may look at its estimator from inside a run; another thread may not."""
        if self.holder == <unsigned long>PyThread_get_thread_ident():
            return 0
        return self.require_free()

    cdef int require_free(self) except -1:
        if self.holder:
            raise RuntimeError(f"this {type(self).__name__} is in use by another call")
        if not self.ready:
            raise RuntimeError(f"this {type(self).__name__} was never initialised")
        return 0

    cdef int hold(self) except -1:
        self.require_free()
        self.holder = PyThread_get_thread_ident()
        return 0

    def __enter__(self):
        self.hold()
        return self

    def __exit__(self, *_):
        self.holder = 0
