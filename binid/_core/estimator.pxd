cimport numpy as cnp
from libc.stdint cimport int8_t, int64_t

from binid._core.guard cimport Guarded


cdef extern from "history.h" nogil:
    ctypedef struct history_rows:
        double *thresholds
        double *values
        double *low
        double *high
        int8_t *bits
        Py_ssize_t channels
        int64_t every


cdef class Task:
    # Its rows of the state, and the channels in them.
    cdef readonly slice rows
    cdef readonly Py_ssize_t first, lanes
    # Of the last chunk: the steps before all its channels had finished, and how long they took.
    cdef public int64_t taken
    cdef public double seconds
    cdef cnp.ndarray backup
    cdef bint changed


cdef class Estimator(Guarded):
    # As the user gave them, as a shape, and how many.
    cdef readonly object channels
    cdef readonly tuple _shape
    cdef Py_ssize_t count
    # All that a run changes, with `group` channels in each entry of axis 0. If it is None, a
    # failed chunk is not undone.
    cdef readonly cnp.ndarray _state
    cdef Py_ssize_t group
    # Steps taken, whether or not every channel answered.
    cdef public int64_t _ticks
    # Those that a copy for an executor does not count, because it lacks their history.
    cdef public int64_t _earlier_ticks
    cdef readonly dict _history
    cdef history_rows history

    cdef int bind(self, cnp.ndarray state, channels, Py_ssize_t group) except -1
    cpdef int _reserve(self, int64_t steps) except -1
    # Up to `steps` steps of a task's channels from the source's cursor on, beside other tasks. It
    # sets `task.taken`, also if it raises, and moves neither `_ticks` nor the cursor.
    cdef int run_task(self, source, Task task, int64_t steps) except -1
    # Ends a chunk of `steps`, which some tasks may have stopped short of. It must run no Python.
    cdef int commit(self, source, list tasks, int64_t steps) except -1
