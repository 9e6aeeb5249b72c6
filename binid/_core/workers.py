"""Spreading tasks over threads or an executor, and showing progress."""

import concurrent.futures
import itertools
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, TypeAlias, TypeVar

from binid._core.checks import as_count, as_flag
from binid._core.threads import in_threads

Workers: TypeAlias = int | concurrent.futures.Executor
# Takes the amount of work done so far.
Report: TypeAlias = Callable[[int], object]

T = TypeVar("T")


def as_workers(workers: Any) -> Workers:
    """A thread count or an executor."""
    if type(workers) is not int:
        if isinstance(workers, concurrent.futures.Executor):
            return workers
        if callable(workers) or hasattr(workers, "map"):  # what SciPy's `workers` takes
            raise TypeError(
                "workers must be a number of threads or a concurrent.futures.Executor (for Dask, "
                f"client.get_executor()); got {workers!r}"
            )
    return as_count("workers", workers, 1)


def as_threads(workers: Any) -> int:
    """A thread count, for work that reads its data too often to be sent away."""
    if not isinstance(threads := as_workers(workers), int):
        raise TypeError(f"workers must be a number of threads for this call; got {workers!r}")
    return threads


def map_in_waves(
    function: Callable[..., T], tasks: Iterable[tuple[Any, ...]], threads: int, each: int
) -> Iterator[T]:
    """`function(*task)` for each task, in order, holding at most `each` results a thread."""
    if threads == 1:
        yield from itertools.starmap(function, tasks)
        return
    waiting = iter(tasks)
    while wave := list(itertools.islice(waiting, threads * max(each, 1))):
        yield from in_threads(function, wave, threads)


def map_tasks(
    function: Callable[..., T],
    tasks: Iterable[tuple[Any, ...]],
    workers: Workers,
    progress: bool = False,
) -> list[T]:
    """`function(*task)` for each task, in order. An error cancels the tasks not yet started.

    Ctrl-C is felt between tasks, so keep each to a few hundredths of a second. Other processes
    need a module-level `function` and picklable tasks.
    """
    tasks = list(tasks)
    with progress_bar(progress, len(tasks)) as report:
        if isinstance(workers, int):
            results = in_threads(function, tasks, workers, report)
        else:
            results = _on_executor(function, tasks, workers, report)
        report(len(tasks))
    return results


def _on_executor(
    function: Callable[..., T],
    tasks: list[tuple[Any, ...]],
    executor: concurrent.futures.Executor,
    report: Report,
) -> list[T]:
    futures: list[concurrent.futures.Future[T]] = []
    # Unlike a future, this queue can be waited on by a thread that may be interrupted.
    finished: queue.SimpleQueue[concurrent.futures.Future[T]] = queue.SimpleQueue()
    try:
        for task in tasks:
            with _interrupt_deferred():
                futures.append(executor.submit(_call, function, task, os.urandom(16)))
                futures[-1].add_done_callback(finished.put)
        for count in range(len(tasks)):
            if _next_of(finished).exception():
                break
            report(count + 1)
        return [future.result() for future in futures]
    finally:
        with _interrupt_deferred():
            for future in futures:
                future.cancel()


def _next_of(finished: queue.SimpleQueue[T]) -> T:
    """Windows feels Ctrl-C only between two waits, so each is short."""
    while True:
        with suppress(queue.Empty):
            return finished.get(timeout=0.1)


def _call(function: Callable[..., T], task: tuple[Any, ...], _token: bytes) -> T:
    """Dask merges calls with equal arguments, and cancels them together; a token parts them."""
    return function(*task)


@contextmanager
def _interrupt_deferred() -> Iterator[None]:
    """Holds Ctrl-C back from an executor's own code, where it could leave a lock held."""
    handler, noted = signal.getsignal(signal.SIGINT), []
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    try:
        signal.signal(signal.SIGINT, lambda *arguments: noted.append(arguments))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if noted:
            handler(*noted[0])


def progress_bar(progress: bool, total: int | None) -> AbstractContextManager[Report]:
    """A bar over `total` units of work, if `progress` asks for one."""
    return _shown_bar(total) if as_flag("progress", progress) else nullcontext(int)


@contextmanager
def _shown_bar(total: int | None) -> Iterator[Report]:
    from tqdm.auto import tqdm

    # A program without a console, as under pythonw, has no stderr.
    with tqdm(total=total, unit_scale=True, disable=sys.stderr is None) as bar:
        yield lambda done: bar.update(done - bar.n)
