"""Spreading tasks over threads or an executor, and showing progress."""

import concurrent.futures
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeAlias, TypeVar

from binid._checks import as_count, as_flag

Workers: TypeAlias = int | concurrent.futures.Executor
# Takes the amount of work just done.
Report: TypeAlias = Callable[[int], object]

T = TypeVar("T")


def as_workers(workers: Any) -> Workers:
    """A thread count or an executor."""
    if type(workers) is not int and isinstance(workers, concurrent.futures.Executor):
        return workers
    return as_count("workers", workers, 1)


def open_pool(workers: Workers) -> AbstractContextManager[concurrent.futures.Executor | None]:
    """The executor for one call, or None for the calling thread.

    Threads are made anew each time, because a cached pool hangs in a forked child. Leaving the
    block waits for those that still run.
    """
    if not isinstance(workers, int):
        return nullcontext(workers)
    return nullcontext() if workers == 1 else concurrent.futures.ThreadPoolExecutor(workers)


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
        for task in tasks:
            yield function(*task)
        return
    futures = []
    try:
        for task in tasks:
            futures.append(pool.submit(function, *task))
        yield from (future.result() for future in futures)
    finally:
        for future in futures:
            future.cancel()


def progress_bar(progress: bool, total: int | None) -> AbstractContextManager[Report]:
    """A bar over `total` units of work, if `progress` asks for one."""
    return _shown_bar(total) if as_flag("progress", progress) else nullcontext(lambda _: None)


@contextmanager
def _shown_bar(total: int | None) -> Iterator[Report]:
    from tqdm.auto import tqdm

    with tqdm(total=total, unit_scale=True) as bar:
        yield bar.update
