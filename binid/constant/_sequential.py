"""What `RobbinsMonro` and `SelfTuning` share: state by field, history, saving and long runs."""

import concurrent.futures
import time
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from binid._checks import as_polarity, per_channel
from binid._memory import require_room
from binid._pieces import split
from binid._results import Estimate, by_field
from binid._slabs import EXECUTOR_PARTS, SLAB_SECONDS, paced, run_slab
from binid._state import Resumable, SavedState, State, pack_state
from binid._typing import FloatArray, RealArray
from binid._workers import Report, Workers, as_workers, map_tasks, open_pool, progress_bar
from binid.constant._recorder import Recorder
from binid.constant._stepper import COMMON, GROUP, Stepper
from binid.sensors._source import Source

# A slab is cut by channel into pieces of at most this many, and Ctrl-C is felt between them.
_MOST_LANES = 4096


class Sequential(Stepper, Resumable):
    """An estimator that moves one threshold per channel, a step at a time."""

    # A group holds these named fields lane by lane, and then the rest channel by channel.
    _fields: ClassVar[dict[str, int]]
    _field_count: ClassVar[int]
    _has_intervals: ClassVar[bool]
    # Roughly the most seconds that one step of one channel takes on a built-in sensor.
    _step_seconds: ClassVar[float]

    def _set_up(
        self, channels: int | None, record: bool | int, inverted: ArrayLike, **options: RealArray
    ) -> None:
        count = channels or 1
        size = 8 * count * self._field_count
        require_room(f"channels={channels}", size, "run the channels in batches")
        options["inverted"] = as_polarity(inverted, channels)
        self._adopt(np.zeros((-(-count // GROUP), self._field_count, GROUP)), channels, record)
        for name, option in options.items():
            self._fill(self._fields[name], per_channel(name, option, channels))

    def _adopt(self, cells: FloatArray, channels: int | None, record: bool | int) -> None:
        recorder = Recorder(record, channels, self._has_intervals)
        self._bind(cells, channels)
        self._ticks, self._recorder = 0, recorder
        self._reserve(0)

    def _estimate(self) -> Estimate:
        numbers, counts, ticks = self._findings()
        value, low, high, stderr, confidence = by_field(numbers, self.channels)
        n, status = by_field(counts, self.channels)
        if self.channels and not np.count_nonzero(confidence != confidence[0]):
            confidence = confidence[0]
        return Estimate(
            value=value,
            low=low,
            high=high,
            stderr=stderr,
            n=n,
            confidence=confidence,
            status=status,
            history=self._recorder.history(ticks),
        )

    @classmethod
    def _by_channel(cls, cells: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Views of the named fields and of the rest, each as (groups, lanes, fields)."""
        named = len(cls._fields)
        rest = cells[:, named:].reshape(len(cells), GROUP, cls._field_count - named)
        return cells[:, :named].swapaxes(1, 2), rest

    def _reserve(self, steps: int) -> None:
        if not self._recorder.every:
            return
        self._recorder.grow(self._ticks, steps)
        arrays = self._recorder.arrays
        rows = arrays["thresholds"], arrays["bits"], arrays["values"]
        self._keep_in(self._recorder.every, *rows, arrays.get("low"), arrays.get("high"))

    def state(self) -> State:
        """Everything needed to go on, history included, as a flat dict fit for `numpy.savez`."""
        cells, ticks = self._snapshot()
        fields = np.concatenate(self._by_channel(cells), axis=2).reshape(-1, self._field_count)
        return pack_state(
            self._kind(),
            channels=self.channels or 0,
            steps=ticks,
            record=self._recorder.every,
            fields=fields[: self.channels or 1],
            **{f"history_{name}": rows for name, rows in self._recorder.filled(ticks).items()},
        )

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild from `state()`, or from the file that `numpy.savez` made of it."""
        saved = SavedState(cls._kind(), state)
        channels, ticks, every = map(saved.integer, ("channels", "steps", "record"))
        saved.require(min(channels, ticks, every) >= 0, "a count is negative")
        fields = saved.array("fields", np.float64, (channels or 1, cls._field_count))
        counts = fields[:, COMMON["count"]]
        saved.require((counts >= 0) & (counts < 2**53), "a count is out of range")
        saved.require(np.isfinite(fields[:, COMMON["threshold"]]), "a threshold is not finite")
        whole, spare = divmod(len(fields), GROUP)
        cells = np.empty((whole + bool(spare), cls._field_count, GROUP))
        named, rest = cls._by_channel(cells)
        # Spare lanes copy a real one, so that their arithmetic stays tame.
        last = fields[np.arange(whole * GROUP, len(cells) * GROUP) % len(fields)]
        for groups, rows in (slice(whole), fields[: whole * GROUP]), (slice(whole, None), last):
            rows = rows.reshape(-1, GROUP, cls._field_count)
            named[groups], rest[groups] = rows[..., : named.shape[2]], rows[..., named.shape[2] :]
        estimator = cls.__new__(cls)
        estimator._adopt(cells, channels or None, every)
        recorder = estimator._recorder
        recorder.arrays = {
            name: saved.array(f"history_{name}", empty.dtype, (recorder.rows(ticks), len(fields)))
            for name, empty in recorder.arrays.items()
        }
        estimator._ticks = ticks
        estimator._reserve(0)
        return estimator

    @classmethod
    def _kind(cls) -> str:
        return next(base.__name__ for base in cls.__mro__ if Sequential in base.__bases__)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(channels={self.channels}, steps={self._ticks})"

    def _drive(
        self,
        source: Source,
        steps: int,
        workers: Workers,
        progress: bool,
        schedules: Mapping[str, RealArray],
        *,
        open_ended: bool = False,
    ) -> None:
        """Run for `steps` steps or until all have finished. The caller holds the estimator."""
        workers = as_workers(workers)
        if source._in_python:
            workers = 1
        with source, progress_bar(progress, steps) as report:
            source._require_steps(steps)
            if not open_ended:
                self._reserve(steps)
            self._begin(source, schedules)
            if isinstance(workers, int):
                self._drive_here(source, steps, workers, report)
            elif steps:
                self._drive_elsewhere(source, steps, workers, report, schedules)

    def _lanes(self, groups: slice) -> tuple[int, int]:
        """The first channel of some groups, and how many they hold."""
        first = groups.start * GROUP
        return first, min(groups.stop * GROUP, self.channels or 1) - first

    def _drive_here(self, source: Source, steps: int, threads: int, report: Report) -> None:
        channels = self.channels or 1
        per_thread = 1 if source._in_python else -(-channels // (_MOST_LANES * threads))
        pieces = split(len(self._cells), threads * per_thread)
        backup = np.empty_like(self._cells) if source._replayable else None
        least = 64 if source._replayable else 1
        slab = least
        if source._replayable and self._tiled:
            slab = max(least, int(threads * SLAB_SECONDS / self._step_seconds / channels))
        with open_pool(min(threads, len(pieces))) as pool:
            while steps:
                slab, started = min(slab // least * least, steps), time.perf_counter()
                taken = self._run_slab(pool, source, pieces, slab, backup)
                report(taken)
                steps = steps - slab if taken == slab else 0
                slab = max(least, paced(slab, time.perf_counter() - started))

    def _run_slab(
        self,
        pool: concurrent.futures.Executor | None,
        source: Source,
        pieces: list[slice],
        steps: int,
        backup: FloatArray | None,
    ) -> int:
        self._reserve(steps)
        lanes, taken = list(map(self._lanes, pieces)), np.zeros(len(pieces), np.int64)
        ticks = self._ticks
        try:
            run_slab(
                pool,
                self._cells,
                backup,
                pieces,
                lambda i: self._run_piece(source, *lanes[i], steps, taken, i),
                lambda _: self._commit(source, lanes, taken),
                lambda: source.cursor,
            )
        finally:
            if backup is None and self._ticks == ticks:  # it failed, and keeps what it observed
                self._commit(source, lanes, taken)
        return self._ticks - ticks

    def _drive_elsewhere(
        self,
        source: Source,
        steps: int,
        executor: concurrent.futures.Executor,
        report: Report,
        schedules: Mapping[str, RealArray],
    ) -> None:
        """Each part runs to the end on its own copy; nothing changes here until all are back."""
        ranges, every = split(len(self._cells), EXECUTOR_PARTS), self._recorder.every
        pieces = list(map(self._lanes, ranges))
        phase = self._ticks % every if every else 0
        tasks = []
        for groups, (first, lanes) in zip(ranges, pieces, strict=True):
            part, columns = type(self).__new__(type(self)), slice(first, first + lanes)
            part._adopt(self._cells[groups].copy(), lanes, every)
            part._ticks = phase
            own = {name: s[:, columns] if s.shape[1] > 1 else s for name, s in schedules.items()}
            tasks.append((part, source._part(columns, steps), steps, own))
        parts = []
        for done, part in enumerate(map_tasks(executor, _run_part, tasks)):
            parts.append(part)
            report(steps * (done + 1) // len(tasks) - steps * done // len(tasks))

        taken = np.array([part._ticks - phase for part in parts])
        self._reserve(int(taken.max()))
        row = self._recorder.rows(self._ticks)
        for (first, lanes), part in zip(pieces, parts, strict=True):
            for name, rows in part._recorder.filled(part._ticks).items():
                self._recorder.arrays[name][row : row + len(rows), first : first + lanes] = rows
        self._cells[:] = np.concatenate([part._cells for part in parts])
        self._commit(source, pieces, taken)


def _run_part(
    part: Sequential, source: Source, steps: int, schedules: Mapping[str, RealArray]
) -> Sequential:
    part._drive(source, steps, 1, False, schedules, open_ended=True)
    return part
