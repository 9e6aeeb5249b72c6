"""Spreading tasks over threads or an executor, and showing progress."""

import concurrent.futures
import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar

from binid._checks import as_count, as_flag

Workers: TypeAlias = int | concurrent.futures.Executor
# Takes the amount of work just done.
Report: TypeAlias = Callable[[int], object]

T = TypeVar("T")


def as_workers(workers: Any) -> Workers:
    """A thread count or an executor."""
    if isinstance(workers, concurrent.futures.Executor):
        return workers
    return as_count("workers", workers, 1)


@contextlib.contextmanager
def open_pool(workers: Workers) -> Iterator[concurrent.futures.Executor | None]:
    """The executor for one call, or None for the calling thread.

    Threads are made anew each time, because a cached pool hangs in a forked child. Leaving the
    block waits for those that still run.
    """
    if not isinstance(workers, int):
        yield workers
    elif workers == 1:
        yield None
    else:
        with concurrent.futures.ThreadPoolExecutor(workers) as pool:
            yield pool


def map_tasks(
    pool: concurrent.futures.Executor | None,
    function: Callable[..., T],
    tasks: Iterable[tuple[Any, ...]],
) -> Iterator[T]:
    """`function(*task)` for each task, in order. An error cancels the tasks not yet started.

    Ctrl-C is felt between tasks, so keep each to a few hundredths of a second. Other processes
    need a module-level `function` and picklable tasks.
    """
    if pool is None:
        yield from (function(*task) for task in tasks)
        return
    futures = []
    try:
        for task in tasks:
            futures.append(pool.submit(function, *task))
        yield from (future.result() for future in futures)
    finally:
        for future in futures:
            future.cancel()


@contextlib.contextmanager
def progress_bar(progress: bool, total: int | None) -> Iterator[Report]:
    """A bar over `total` units of work, if `progress` asks for one."""
    if not as_flag("progress", progress):
        yield lambda _: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit_scale=True) as bar:
        yield bar.update
