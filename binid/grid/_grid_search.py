"""What both searches of a grid share: their arguments, their result and their saved state."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from binid._core.channels import as_polarity, by_field, per_channel
from binid._core.checks import NO_ANSWER, as_count, as_floats
from binid._core.driver import Driven
from binid._core.estimator import Task
from binid._core.memory import require_room
from binid._core.state import SavedState, State, pack_state
from binid._core.types import FloatArray, IntArray
from binid._core.workers import Workers
from binid.grid._blocks import MOST_ASKED, PROGRESS_FIELDS, Blocks
from binid.grid._choice import select
from binid.grid._selection import Round, Selection
from binid.sensors._sensor import AnySensor, as_source
from binid.sensors._source import Source

# Counts stay below this, so that sums of a few of them fit in 64 bits.
COUNT_LIMIT = 2**60
# A run gives up after this many steps without an answer.
_PATIENCE = 10_000


def progress_of(rows: IntArray) -> dict[str, IntArray]:
    """The columns that every row begins with, by name, as views."""
    return dict(zip(PROGRESS_FIELDS, rows.T, strict=False))


class GridSearch(Blocks, Driven):
    """A search for the threshold whose chance of a 1 is nearest to ½."""

    _kind: ClassVar[str]
    _task_channels = 512
    _step_seconds = 100e-9

    def __init__(
        self,
        thresholds: ArrayLike,
        *,
        epsilon: ArrayLike,
        delta: ArrayLike,
        channels: int | None = None,
        inverted: ArrayLike = False,
    ) -> None:
        channels, grid = (
            None if channels is None else as_count("channels", channels, 1),
            as_floats("thresholds", thresholds),
        )
        if grid.ndim != 1 or not grid.size:
            raise ValueError(f"thresholds must be 1-D and not empty; got shape {grid.shape}")
        flipped = as_polarity(inverted, channels)
        if np.count_nonzero(grid[1:] <= grid[:-1]):
            levels, indices = np.unique(grid, return_index=True)
        else:
            levels, indices = grid.copy(), np.arange(len(grid))
        shape = channels or 1, self._row_size(len(levels))
        # A run keeps a second copy, to fall back on.
        require_room(f"channels={channels}", 16 * math.prod(shape), "run the channels in batches")
        self._adopt(np.zeros(shape, np.int64), levels, indices, epsilon, delta, channels)
        progress = progress_of(self._state)
        progress["inverted"][:] = flipped
        progress["unpaired"][:] = NO_ANSWER
        progress["low"][:], progress["high"][:] = -1, len(levels)
        if len(levels) > 1:
            progress["choice"][:] = -1
            self._start()

    def _adopt(
        self,
        rows: IntArray,
        levels: FloatArray,
        indices: IntArray,
        epsilon: ArrayLike,
        delta: ArrayLike,
        channels: int | None,
    ) -> None:
        epsilon = per_channel("epsilon", as_floats("epsilon", epsilon, 1e-12, 1, "[]"), channels)
        delta = per_channel("delta", as_floats("delta", delta, 0, 1), channels)
        self._bind(rows, levels, channels)
        self._indices = indices
        each = np.empty((2, len(rows)))
        each[0], each[1] = epsilon, delta
        self._promise: FloatArray = each if epsilon.ndim or delta.ndim else each[:, 0]
        self._prepare(each[0], each[1])

    @staticmethod
    def _row_size(levels: int) -> int:
        """Hook: how many numbers the state of one channel takes."""
        raise NotImplementedError

    def _prepare(self, epsilons: FloatArray, deltas: FloatArray) -> None:
        """Hook: hand the compiled loop its settings, which are one per channel."""
        raise NotImplementedError

    def _start(self) -> None:
        """Hook: begin the first block, on a grid of several levels."""
        raise NotImplementedError

    def _check_rows(self, saved: SavedState) -> None:
        """Hook: refuse restored rows that the compiled loop could not follow."""
        raise NotImplementedError

    def _end_balances(self, rows: IntArray) -> IntArray:
        """Hook: the ones less the zeros at the lowest and the highest level, (channels, 2)."""
        raise NotImplementedError

    def _steps_needed(self) -> int | None:
        """Hook: the fewest steps that can finish the search, if that is known."""
        return None

    def _rounds(self, rows: IntArray) -> tuple[Round, ...]:
        """Hook: the finished rounds."""
        return ()

    def run(self, sensor: AnySensor, *, workers: Workers = 1, progress: bool = False) -> Selection:
        """Observe `sensor` until the search is done, and return the result.

        It returns early, with the status `UNFINISHED`, if a recording ends or if no unfinished
        channel answers for 10,000 steps. Another `run` goes on from there.

        Parameters
        ----------
        sensor
            A callable from thresholds to bits, a `scipy.LowLevelCallable` or a built-in sensor.
        workers
            A number of threads, or an executor, to share the channels. The result is the same.
        progress
            Whether to show a progress bar, which needs tqdm.
        """
        source = as_source(sensor, self.channels)
        with self, source:
            needed = self._steps_needed()
            source._require_steps(needed or 0)
            self._drive(
                source, source.remaining, workers, progress, self._chunk_plan(source), needed
            )
            return self.result()

    def result(self) -> Selection:
        """The choice so far. It keeps the promise unless its status is `UNFINISHED`."""
        rows = self._snapshot()[0]
        numbers, counts = select(rows, self._end_balances(rows), self._levels, self._indices)
        threshold, low, high = by_field(numbers, self.channels)
        index, n, status = by_field(counts, self.channels)
        return Selection(
            index=index,
            threshold=threshold,
            low=low,
            high=high,
            n=n,
            status=status,
            rounds=self._rounds(rows),
        )

    def _chunk_plan(self, source: Source) -> Callable[[int], int]:
        answers = progress_of(self._state)["answers"]
        heard, last_heard = answers.sum(), source.cursor

        def plan(steps: int) -> int:
            nonlocal heard, last_heard
            # A recording may have longer gaps, but it has an end.
            if source._replayable or answers.sum() > heard:
                heard, last_heard = 0 if source._replayable else answers.sum(), source.cursor
            if self.done or source.cursor - last_heard >= _PATIENCE:
                return 0
            if source._in_python:  # it feels Ctrl-C by itself, so its blocks can stay whole
                return min(self.ask()[1], 1 + MOST_ASKED // len(answers))
            return steps

        return plan

    def _copy(self, task: Task) -> Self:
        channels = task.rows
        rows, part = self._state[channels].copy(), type(self).__new__(type(self))
        epsilon, delta = self._promise[:, channels] if self._promise.ndim > 1 else self._promise
        part._adopt(rows, self._levels, self._indices, epsilon, delta, len(rows))
        return part

    def state(self) -> State:
        """Everything needed to go on, as a flat dict fit for `numpy.savez`."""
        return pack_state(
            self._kind,
            rows=self._snapshot()[0],
            channels=self.channels or 0,
            levels=self._levels,
            indices=self._indices,
            promise=self._promise.reshape(2, -1),
        )

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild from `state()`, or from the file that `numpy.savez` made of it."""
        saved = SavedState(cls._kind, state)
        channels, levels = saved.integer("channels"), saved.array("levels", np.float64, (-1,))
        size = len(levels)
        rising = size and np.isfinite(levels).all() and (levels[1:] > levels[:-1]).all()
        saved.require(rising and channels >= 0, "the grid or the channels are out of range")
        rows = saved.array("rows", np.int64, (channels or 1, cls._row_size(size)))
        saved.require((rows > -COUNT_LIMIT) & (rows < COUNT_LIMIT), "a count is out of range")
        progress = progress_of(rows)
        saved.require(rows[:, : len(progress)] >= -1, "a count is negative")
        level = progress["level"]
        saved.require(
            (level >= 0) & (np.maximum(level, progress["choice"]) < size), "a level is off the grid"
        )
        saved.require(
            (progress["lacking"] >= 0)
            & (progress["block_ones"] >= 0)
            & (progress["block_ones"] <= progress["block_answers"]),
            "a block's counts disagree",
        )
        promise = saved.array("promise", np.float64, (2, -1))
        epsilon, delta = promise[:, 0] if promise.shape[1] == 1 else promise
        search = cls.__new__(cls)
        indices = saved.array("indices", np.int64, (size,))
        search._adopt(rows, levels, indices, epsilon, delta, channels or None)
        search._check_rows(saved)
        return search

    def __repr__(self) -> str:
        return f"{type(self).__name__}(thresholds={len(self._levels)}, channels={self.channels})"
