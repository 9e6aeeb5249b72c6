"""A stretch of a run on many channels that either happens whole or not at all."""

import concurrent.futures
from collections.abc import Callable
from typing import Any, TypeVar

from numpy.typing import NDArray

from binid._workers import map_tasks

T = TypeVar("T")

# An executor does not say how many workers it has.
EXECUTOR_PARTS = 16
# Ctrl-C is felt between slabs, so each should take about this long.
SLAB_SECONDS = 0.03


def paced(steps: int, seconds: float) -> int:
    """The length of the next slab, after one of `steps` took `seconds`."""
    return max(1, int(steps * min(SLAB_SECONDS / (seconds + 1e-9), 8)))


def run_slab(
    pool: concurrent.futures.Executor | None,
    state: NDArray[Any],
    backup: NDArray[Any] | None,
    pieces: list[slice],
    run_piece: Callable[[int], T],
    commit: Callable[[list[T]], object],
    cursor: Callable[[], int],
) -> list[T]:
    """Calls `run_piece(i)`, which changes `state[pieces[i]]`, for each piece, and then `commit`.

    If anything is raised before `commit` has moved the `cursor`, the state is put back from the
    `backup`. Without one, as for a sensor that cannot be read again, what was observed is kept.
    """
    start, touched = cursor(), []

    def back_up_and_run(index: int) -> T:
        if backup is not None:
            backup[pieces[index]] = state[pieces[index]]
            touched.append((pieces[index], backup[pieces[index]]))
        return run_piece(index)

    try:
        outcomes = list(map_tasks(pool, back_up_and_run, zip(range(len(pieces)))))
        commit(outcomes)
    except BaseException:
        if pool is not None:
            pool.shutdown(cancel_futures=True)
        for piece, saved in touched if cursor() == start else ():
            state[piece] = saved
        raise
    return outcomes
