"""A chunk of a run, after which an estimator and its sensor are always at the same step.

This is compiled so that no interrupt can fall between the work and its commit.
"""

from libc.string cimport memcpy

from time import perf_counter

import numpy as np

from binid._core.channels import count_of, shape_of
from binid._core.recorder import grown
from binid._core.threads cimport in_threads
from binid._core.vectors cimport data

cnp.import_array()


cdef class Task:
    """One worker's share of the channels. With a `backup` like the state, it can be undone."""

    def __cinit__(self, Estimator estimator not None, slice rows not None, backup=None):
        self.backup = None if backup is None else backup[rows]
        self.rows, self.first = rows, rows.start * estimator.group
        self.lanes = min(rows.stop * estimator.group, estimator.count) - self.first

    def run(self, Estimator estimator not None, source, int64_t steps):
        cdef double started = perf_counter()
        if self.backup is not None:
            self.backup[:] = estimator._state[self.rows]
            self.changed = True
        estimator.run_task(source, self, steps)
        self.seconds = perf_counter() - started


cdef class Estimator(Guarded):
    """State by channel, which a sensor's answers advance."""

    cdef int bind(self, cnp.ndarray state, channels, Py_ssize_t group) except -1:
        self.begin()
        self._state, self.group, self._history = state, group, {}
        self.channels, self._shape, self.count = channels, shape_of(channels), count_of(channels)
        return 0

    def _snapshot(self):
        """A copy of the state, and the steps taken."""
        state = np.empty_like(self._state)
        self.require_readable()
        # Not NumPy's copy, which lets other threads in.
        memcpy(data(state), data(self._state), cnp.PyArray_NBYTES(self._state))
        return state, self._ticks

    @property
    def _every(self):
        return self.history.every

    def _keep_in(self, dict rows not None, int64_t every):
        """Writes every `every`-th step to `rows` from now on."""
        self._history = rows
        self.history = history_rows(
            thresholds=<double *>data(rows["thresholds"]), bits=<int8_t *>data(rows["bits"]),
            values=<double *>data(rows["values"]), low=<double *>data(rows.get("low")),
            high=<double *>data(rows.get("high")), channels=self.count, every=every,
        )

    def _kept(self, int64_t ticks):
        """The rows of the history that so many steps have filled."""
        kept = ticks // self.history.every if self.history.every else 0
        return {name: array[:kept] for name, array in self._history.items()}

    cpdef int _reserve(self, int64_t steps) except -1:
        """Makes room in the history for so many more steps."""
        cdef int64_t every = self.history.every
        if every:
            needed = (<object>self._ticks + steps) // every
            if needed > len(self._history["bits"]):
                self._keep_in(grown(self._history, self._ticks // every, needed, every), every)
        return 0

    cdef int run_task(self, source, Task task, int64_t steps) except -1:
        raise NotImplementedError

    cdef int commit(self, source, list tasks, int64_t steps) except -1:
        self._ticks += steps
        source._move(steps)
        return 0

    def _run_chunk(self, source, list tasks not None, int64_t steps, Py_ssize_t threads):
        """If a task fails or Ctrl-C comes, tasks with a backup are undone. Of any others, what was
        observed is kept."""
        cdef Task task
        for task in tasks:
            task.taken, task.changed = 0, False
        try:
            in_threads(Task.run, [(task, self, source, steps) for task in tasks], threads)
        except BaseException:
            for task in tasks:
                if task.changed:
                    self._state[task.rows], task.taken = task.backup, 0
            raise
        finally:
            self.commit(source, tasks, max([task.taken for task in tasks]))

    def _adopt_chunk(self, source, list tasks not None, states):
        """Commits a chunk that was run on copies, which ended in `states`."""
        cdef Task task
        for task, state in zip(tasks, states):
            self._state[task.rows] = state
        self.commit(source, tasks, max([task.taken for task in tasks]))
