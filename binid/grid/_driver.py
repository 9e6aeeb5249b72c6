"""Running a search to its end: on the calling thread, on threads or on an executor."""

import concurrent.futures
import time
from typing import TYPE_CHECKING

import numpy as np

from binid._pieces import split
from binid._slabs import EXECUTOR_PARTS, paced, run_slab
from binid._typing import IntArray
from binid._workers import Report, Workers, map_tasks, open_pool
from binid.grid._blocks import MOST_ASKED, PROGRESS_FIELDS
from binid.sensors._source import Source

if TYPE_CHECKING:
    from binid.grid._grid_search import GridSearch

# A slab is cut by channel into pieces. A built-in sensor gives this many bits in a slab's time at
# its slowest.
_PIECE_BITS = 1 << 18
_MOST_LANES = 512
# A run gives up after this many steps without an answer.
_PATIENCE = 10_000


def drive(search: "GridSearch", source: Source, workers: Workers, report: Report) -> None:
    """Advance `search` and the cursor of `source`, both of which the caller holds."""
    if source._in_python:
        workers = 1
    if isinstance(workers, int):
        _drive_here(search, source, workers, report)
    elif not search.done and source.remaining != 0:
        _drive_elsewhere(search, source, workers, report)


def _drive_here(search: "GridSearch", source: Source, threads: int, report: Report) -> None:
    channels = len(search._rows)
    turns = -(-channels // (_MOST_LANES * threads)) if source._replayable else 1
    pieces = split(channels, threads * turns)
    backup = np.empty_like(search._rows) if source._replayable else None
    steps = _PIECE_BITS // pieces[0].stop if source._replayable else 1
    answers, lacking = (search._rows[:, PROGRESS_FIELDS.index(n)] for n in ("answers", "lacking"))
    silent = 0
    with open_pool(min(threads, len(pieces))) as pool:
        while source.remaining != 0 and silent < _PATIENCE:
            if not (pieces := [piece for piece in pieces if np.count_nonzero(lacking[piece])]):
                break
            if source._in_python:  # it feels Ctrl-C by itself, so its blocks can stay whole
                steps = min(search.ask()[1], 1 + MOST_ASKED // channels)
            steps = min(steps, source.remaining or steps)
            # A recording may have longer gaps, but it has an end.
            before = None if source._replayable else answers.sum()
            taken, seconds = _run_slab(search, source, pool, pieces, steps, backup)
            report(taken)
            silent = 0 if before is None or answers.sum() > before else silent + taken
            steps = paced(steps, seconds)


def _run_slab(
    search: "GridSearch",
    source: Source,
    pool: concurrent.futures.Executor | None,
    pieces: list[slice],
    steps: int,
    backup: IntArray | None,
) -> tuple[int, float]:
    """The steps taken, and the seconds of the slowest piece."""

    def run_piece(index: int) -> tuple[int, float]:
        piece, started = pieces[index], time.perf_counter()
        taken = search._run_piece(source, piece.start, piece.stop - piece.start, steps)
        return taken, time.perf_counter() - started

    def commit(outcomes: list[tuple[int, float]]) -> None:
        search._move_on(source, max(outcomes)[0])

    outcomes = run_slab(
        pool, search._rows, backup, pieces, run_piece, commit, lambda: source.cursor
    )
    taken, seconds = zip(*outcomes, strict=True)
    return max(taken), max(seconds)


def _drive_elsewhere(
    search: "GridSearch", source: Source, executor: concurrent.futures.Executor, report: Report
) -> None:
    """Each part runs to the end on its own copy; nothing changes here until all are back."""
    tasks = [
        (search._part(piece), source._part(piece, source.remaining or 0))
        for piece in split(len(search._rows), EXECUTOR_PARTS)
    ]
    rows, taken = zip(*map_tasks(executor, _run_part, tasks), strict=True)
    search._move_on(source, max(taken), np.concatenate(rows))
    report(max(taken))


def _run_part(part: "GridSearch", source: Source) -> tuple[IntArray, int]:
    slabs: list[int] = []
    _drive_here(part, source, 1, slabs.append)
    return part._rows, sum(slabs)
