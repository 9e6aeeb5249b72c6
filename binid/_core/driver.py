"""The one driver of every `run`.

A run is a series of chunks of steps. In each, the channels are shared out as tasks, and then the
estimator and its sensor move on together. Each chunk is sized by how long the last one took.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, ClassVar, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from binid._core.channels import count_of, share
from binid._core.estimator import Estimator, Task
from binid._core.ranges import split
from binid._core.recorder import Kept
from binid._core.state import Resumable
from binid._core.types import RealArray
from binid._core.workers import Workers, as_workers, map_tasks, progress_bar

# Ctrl-C is felt between tasks. Shorter ones answer it sooner and spend more on their hand-over,
# which takes microseconds for a thread and milliseconds for an executor.
_THREAD_SECONDS, _EXECUTOR_SECONDS = 0.03, 0.1
# The most by which a chunk exceeds the last, whose time may have been flattered by the cache.
_MOST_GROWTH = 8
# An executor does not say how many workers it has.
_EXECUTOR_TASKS = 16

# Settings by step, each as (time, *channels) with a length of 1 where it is shared.
Schedules: TypeAlias = dict[str, RealArray]


class Answers(Protocol):
    """What the driver needs of a sensor."""

    @property
    def _replayable(self) -> bool: ...
    @property
    def _in_python(self) -> bool: ...
    def _copy(self, first: int, lanes: int, steps: int) -> Self: ...


class Driven(Estimator, Resumable):
    """An estimator with a `run`. Its compiled base gives `run_task`."""

    # The most channels in a task, so that the shortest chunk is still brief.
    _task_channels: ClassVar[int] = 4096
    # Roughly the most that a step of one channel takes on a built-in sensor, for the first chunk.
    _step_seconds: float

    def _begin(self, source: Any, schedules: Schedules) -> None:
        """Hook: get ready for a run."""

    def _copy(self, task: Task) -> Self:
        """Hook: the channels of `task`, as an estimator to send elsewhere."""
        raise NotImplementedError

    def _drive(
        self,
        source: Answers,
        steps: int | None,
        workers: Workers,
        progress: bool,
        plan: Callable[[int], int] = int,
        expected: int | None = None,
        **schedules: RealArray,
    ) -> None:
        """Take `steps` steps, or fewer if all channels finish. The caller holds both objects.

        Before each chunk, `plan` turns the steps that would take the right time into those to take,
        and ends the run with 0. `expected` is the length of the progress bar, if not `steps`.
        """
        workers = as_workers(workers)
        if source._in_python:
            workers = 1
        self._begin(source, schedules)
        tasks = self._share_out(source, workers)
        seconds = _THREAD_SECONDS if isinstance(workers, int) else _EXECUTOR_SECONDS
        paced = seconds / self._step_seconds / tasks[0].lanes if source._replayable else 1
        done, end = 0, 2**63 - 1 if steps is None else steps
        with progress_bar(progress, expected or steps) as report:
            while done < end and (chunk := min(plan(max(1, int(paced))), end - done)):
                self._reserve(chunk)
                if isinstance(workers, int):
                    self._run_chunk(source, tasks, chunk, workers)
                else:
                    ahead = {name: s[done:] if len(s) > 1 else s for name, s in schedules.items()}
                    self._run_chunk_elsewhere(source, tasks, chunk, ahead, workers)
                taken = max(task.taken for task in tasks)
                report(done := done + taken)
                if taken < chunk:
                    break
                paced = chunk * seconds / max(seconds / _MOST_GROWTH, *(t.seconds for t in tasks))

    def _share_out(self, source: Answers, workers: Workers) -> list[Task]:
        channels = count_of(self.channels)
        count = workers if isinstance(workers, int) else _EXECUTOR_TASKS
        backup = None
        if source._replayable:  # no other sensor's chunk can be dropped between two tasks
            count *= -(-channels // (self._task_channels * count))
            # One large block gets huge pages, which the tasks touch first and are quick to free.
            backup = None if self._state is None else np.empty_like(self._state)
        shares = split(len(self._state) if channels > 1 else 1, count)
        return [Task(self, rows, backup) for rows in shares]

    def _run_chunk_elsewhere(
        self,
        source: Answers,
        tasks: list[Task],
        steps: int,
        schedules: Schedules,
        executor: Executor,
    ) -> None:
        copies = [
            (
                self._copy(task),
                source._copy(task.first, task.lanes, steps),
                self._ticks,
                steps,
                {name: share(s[:steps], task.first, task.lanes) for name, s in schedules.items()},
            )
            for task in tasks
        ]
        states, start = [], self._ticks // (self._every or 1)
        for task, outcome in zip(tasks, map_tasks(_run_copy, copies, executor), strict=True):
            state, history, task.taken, task.seconds = outcome
            states.append(state)
            columns = slice(task.first, task.first + task.lanes)
            for name, rows in history.items():
                self._history[name][start : start + len(rows), columns] = rows
        self._adopt_chunk(source, tasks, states)


def _run_copy(
    copy: Driven, source: Answers, ticks: int, steps: int, schedules: Schedules
) -> tuple[NDArray[Any], Kept, int, float]:
    task = Task(copy, slice(0, len(copy._state)))
    copy._earlier_ticks = ticks - copy._ticks
    copy._begin(source, schedules)
    copy._reserve(steps)
    copy._run_chunk(source, [task], steps, 1)
    return copy._state, copy._kept(copy._ticks), task.taken, task.seconds
