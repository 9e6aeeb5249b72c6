"""Tasks on threads that no interrupt can strand.

Python raises Ctrl-C between any two bytecodes of the main thread, which can leave `threading` with
a lock held or a thread half started. Compiled code has no bytecodes, so it feels signals only where
it asks for them.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock,
    PyThread_release_lock, PyThread_type_lock,
)

from _thread import start_new_thread
from contextvars import copy_context


@cython.internal
cdef class Queue:
    """Tasks that threads take in turn. The GIL guards every field."""

    cdef object function, error
    cdef list tasks, results
    cdef Py_ssize_t started, finished, failed, helpers
    cdef PyThread_type_lock busy

    def __cinit__(self, function, list tasks):
        self.function, self.tasks, self.results = function, tasks, [None] * len(tasks)
        self.failed, self.busy = len(tasks), PyThread_allocate_lock()
        PyThread_acquire_lock(self.busy, WAIT_LOCK)

    def __dealloc__(self):
        PyThread_free_lock(self.busy)

    cdef void fail(self, Py_ssize_t index, error) noexcept:
        """Keeps an interrupt, or else the error that one thread would have met first."""
        if not isinstance(error, Exception):
            index = -1
        if index < self.failed:
            self.failed, self.error = index, error

    cdef void work(self, Py_ssize_t index, report) noexcept:
        """Task `index` come what may, and then others until there are none or one has failed."""
        try:
            while index < len(self.tasks):
                self.results[index] = self.function(*self.tasks[index])
                self.finished += 1
                PyErr_CheckSignals()
                if report is not None:
                    report(self.finished)
                if self.error is not None:
                    return
                index = self.started
                self.started += 1
        except BaseException as error:
            self.fail(index, error)

    def help(self, Py_ssize_t index):
        self.work(index, None)
        self.helpers -= 1
        if not self.helpers:
            PyThread_release_lock(self.busy)


cpdef list in_threads(function, list tasks, Py_ssize_t threads, report=None):
    """`function(*task)` for each task, on the calling thread and `threads - 1` new ones.

    An error or a signal drops the tasks that wait, but the first `threads` always run. Now and then
    the calling thread gives `report` the number finished. Every thread has the caller's
    `numpy.errstate`. None outlives the call: a cached one would be missing in a forked child.
    """
    cdef Queue queue = Queue(function, tasks)
    cdef Py_ssize_t index
    queue.started = min(threads, len(tasks))
    queue.helpers = 1  # the calling thread
    try:
        for index in range(1, queue.started):
            start_new_thread(copy_context().run, (queue.help, index))
            queue.helpers += 1
    except BaseException as error:
        queue.fail(0, error)
    queue.work(0, report)
    queue.helpers -= 1
    if queue.helpers:
        with nogil:
            PyThread_acquire_lock(queue.busy, WAIT_LOCK)
    if queue.error is not None:
        failure, queue.error = queue.error, None
        raise failure
    return queue.results
