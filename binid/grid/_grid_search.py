"""What both searches of a grid share: their arguments, their result and their saved state."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from binid._core.channels import Channels, as_channels, as_polarity, by_field, count_of, per_channel
from binid._core.checks import NO_ANSWER, as_floats
from binid._core.driver import Driven
from binid._core.estimator import Task
from binid._core.memory import require_room
from binid._core.state import SavedState, State, pack_state
from binid._core.types import FloatArray, IntArray
from binid._core.workers import Workers
from binid.grid._blocks import MOST_ASKED, PROGRESS_ENTRIES, Blocks
from binid.grid._format1 import from_format_1
from binid.grid._selection import CAUSES, Round, Selection
from binid.sensors._sensor import AnySensor, as_source
from binid.sensors._source import Source

# Counts stay below this, so that sums of a few of them fit in 64 bits.
COUNT_LIMIT = 2**60
# A run on a live sensor gives up after this many steps without an answer.
_PATIENCE = 10_000

# Where each entry of the state lies in a channel's row, and how long that is.
Layout: TypeAlias = tuple[dict[str, int | slice], int]


@functools.lru_cache
def lay_out(numbers: tuple[str, ...], *tables: tuple[tuple[str, ...], int]) -> Layout:
    """A row of the progress, `numbers` and `tables`: interleaved entries and their length."""
    columns: dict[str, int | slice] = {name: k for k, name in enumerate(PROGRESS_ENTRIES + numbers)}
    end = len(columns)
    for names, length in tables:
        start, end = end, end + len(names) * length
        columns |= {name: slice(start + k, end, len(names)) for k, name in enumerate(names)}
    return columns, end


def _as_promise(epsilon: ArrayLike, delta: ArrayLike, channels: Channels) -> FloatArray:
    """ε above δ, in one column that all channels share or in one for each."""
    epsilon = per_channel("epsilon", as_floats("epsilon", epsilon, 1e-12, 1, "[]"), channels)
    delta = per_channel("delta", as_floats("delta", delta, 0, 1), channels)
    promise = np.empty((2, *(epsilon.shape or delta.shape)))
    promise[0], promise[1] = epsilon, delta
    return promise


class GridSearch(Blocks, Driven):
    """A search for the threshold whose chance of a 1 is nearest to ½."""

    _kind: ClassVar[str]
    # Begins the first block, on a grid of several levels.
    _start: Callable[[], None]
    _task_channels = 512
    _step_seconds = 100e-9

    def __init__(
        self,
        thresholds: ArrayLike,
        *,
        epsilon: ArrayLike,
        delta: ArrayLike,
        channels: Channels = None,
        inverted: ArrayLike = False,
    ) -> None:
        channels, grid = as_channels(channels), as_floats("thresholds", thresholds)
        if grid.ndim != 1 or not grid.size:
            raise ValueError(f"thresholds must be 1-D and not empty; got shape {grid.shape}")
        flipped, promise = as_polarity(inverted, channels), _as_promise(epsilon, delta, channels)
        if np.count_nonzero(grid[1:] <= grid[:-1]):
            levels, indices = np.unique(grid, return_index=True)
        else:
            levels, indices = grid.copy(), np.arange(len(grid))
        self._build(levels, indices, promise, channels)
        self._entry("inverted")[:], self._entry("unpaired")[:] = flipped, NO_ANSWER
        self._entry("low")[:], self._entry("high")[:] = -1, len(levels)
        if len(levels) > 1:
            self._entry("choice")[:] = -1
            self._start()

    @staticmethod
    def _layout(levels: int) -> Layout:
        raise NotImplementedError

    def _build(
        self, levels: FloatArray, indices: IntArray, promise: FloatArray, channels: Channels
    ) -> None:
        """Take checked settings, and a state of zeros."""
        count, (self._columns, width) = count_of(channels), self._layout(len(levels))
        # A run keeps a second copy, to fall back on.
        require_room(f"channels={channels}", 16 * count * width, "run the channels in batches")
        self._promise, each = promise, np.empty((2, count))
        each[:] = promise.reshape(2, -1)
        self._bind(np.zeros((count, width), np.int64), levels, indices, each[0], each[1], channels)

    def _entry(self, name: str, rows: IntArray | None = None) -> IntArray:
        """A view of the state, or of the snapshot `rows`, with the channels along axis 0."""
        return (self._state if rows is None else rows)[:, self._columns[name]]

    def _check_state(self, saved: SavedState) -> None:
        """Refuse a restored state that the compiled loop could not follow."""
        state, entry = self._state, self._entry
        saved.require((state > -COUNT_LIMIT) & (state < COUNT_LIMIT), "a count is out of range")
        saved.require(
            state[:, : PROGRESS_ENTRIES.index("unsteadiness")] >= -1, "a count is negative"
        )
        highest = np.maximum(entry("level"), entry("choice"))
        saved.require((entry("level") >= 0) & (highest < len(self._levels)), "a level is unknown")
        ones, answers = entry("block_ones"), entry("block_answers")
        saved.require((entry("lacking") >= 0) & (ones >= 0) & (ones <= answers), "counts disagree")

    def _steps_needed(self) -> int | None:
        """The fewest steps that can finish the search, if that is known."""
        return None

    def _rows_to_read(self) -> IntArray:
        """The state itself, which `_choose` reads without letting another thread in."""
        return self._state

    def _rounds(self, rows: IntArray) -> tuple[Round, ...]:
        """The finished rounds."""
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
            plan = int if source._replayable else self._live_plan(source)
            self._drive(source, source.remaining, workers, progress, plan, needed)
            return self.result()

    def result(self) -> Selection:
        """The choice so far. It keeps the promise unless it is `UNFINISHED` or `UNSTEADY`."""
        rows = self._rows_to_read()
        numbers, counts = self._choose(rows)
        fields = (*by_field(numbers, self.channels), *by_field(counts, self.channels))
        names = "threshold", "low", "high", "index", "n", "status"
        named = dict(zip(names, fields, strict=True))
        return Selection(**named, rounds=self._rounds(rows), _causes=CAUSES)

    def _live_plan(self, source: Source) -> Callable[[int], int]:
        """The chunks for a sensor that has no end, and so must be given up if it falls silent."""
        answers = self._entry("answers")
        heard, heard_at = answers.sum(), source.cursor

        def plan(steps: int) -> int:
            nonlocal heard, heard_at
            if (total := answers.sum()) > heard:
                heard, heard_at = total, source.cursor
            if source.cursor - heard_at >= _PATIENCE:
                return 0
            # A sensor in Python feels Ctrl-C by itself, so its blocks can stay whole.
            return (
                min(self.ask()[1], 1 + MOST_ASKED // len(answers)) if source._in_python else steps
            )

        return plan

    def _copy(self, task: Task) -> Self:
        copy = type(self).__new__(type(self))
        promise = self._promise[:, task.rows] if self._promise.ndim > 1 else self._promise
        copy._build(self._levels, self._indices, promise, task.lanes)
        copy._state[:] = self._state[task.rows]
        return copy

    def state(self) -> State:
        """Everything needed to go on, as a flat dict fit for `numpy.savez`."""
        rows, (epsilon, delta) = self._snapshot()[0], self._promise.reshape(2, -1)
        return pack_state(
            self._kind,
            channels=np.array(self.channels or 0),
            levels=self._levels,
            indices=self._indices,
            epsilon=epsilon,
            delta=delta,
            **{name: self._entry(name, rows) for name in self._columns},
        )

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild from `state()`, or from the file that `numpy.savez` made of it."""
        saved = SavedState(cls._kind, state, functools.partial(from_format_1, cls._kind))
        channels, levels = saved.channels(), saved.array("levels", np.float64, (-1,))
        rising = len(levels) and np.isfinite(levels).all() and (levels[1:] > levels[:-1]).all()
        saved.require(rising, "the grid is out of order")
        epsilon, delta = (saved.array(n, np.float64, (-1,)).squeeze() for n in ("epsilon", "delta"))
        saved.array("level", np.int64, (count_of(channels),))  # before room is made for so many
        search, indices = cls.__new__(cls), saved.array("indices", np.int64, levels.shape)
        search._build(levels, indices, _as_promise(epsilon, delta, count_of(channels)), channels)
        for name in search._columns:
            entry = search._entry(name)
            entry[:] = saved.array(name, np.int64, entry.shape)
        search._check_state(saved)
        return search

    def __repr__(self) -> str:
        return f"{type(self).__name__}(thresholds={len(self._levels)}, channels={self.channels})"
