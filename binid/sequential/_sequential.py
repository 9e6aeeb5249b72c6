"""What the sequential estimators share: state by name, results, and their part in a run."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from binid._core.channels import Channels, as_polarity, by_field, count_of
from binid._core.driver import Driven
from binid._core.estimator import Task
from binid._core.memory import require_room
from binid._core.recorder import as_every, as_history, no_rows
from binid._core.results import Estimate
from binid._core.state import SavedState, State, pack_state
from binid._core.status import Status
from binid._core.types import FloatArray, RealArray, Strings
from binid._core.workers import Workers, as_workers
from binid.sensors._source import Source
from binid.sequential._stepper import GROUP, Stepper

# A chunk on a built-in sensor is a multiple of this, so that its tiles are whole.
_CHUNK_UNIT = 64


def _read_entry(
    saved: SavedState, name: str, count: int, shape: tuple[int, ...], default: float | None
) -> FloatArray:
    """One row for each channel, or one that all share."""
    if default is not None and name not in saved:
        return np.full((1, *shape), default, float)
    entry = saved.array(name, float, (-1, *shape))
    saved.require(len(entry) in (1, count), f"{name!r} has {len(entry)} channels, not {count}")
    return entry


class Sequential(Stepper, Driven):
    """An estimator that moves one threshold per channel, a step at a time."""

    # A group of the state holds the `_fields` lane by lane, and then each channel's record. Both
    # map names to places, and `_field_count` counts the numbers of one channel.
    _fields: ClassVar[dict[str, int]]
    _record: ClassVar[dict[str, int | slice]] = {}
    _field_count: ClassVar[int]
    # For entries that an older state lacks.
    _defaults: ClassVar[dict[str, float]] = {}
    _has_intervals: ClassVar[bool]
    # Where format 1 kept each entry, among the columns of its `fields`.
    _format_1: ClassVar[dict[str, int | slice]] = {}

    def _set_up(
        self, channels: Channels, record: bool | int, inverted: ArrayLike, **options: RealArray
    ) -> None:
        """`options` are scalars, or flat with one value per channel."""
        size = 8 * count_of(channels) * self._field_count
        require_room(f"channels={channels}", size, "run the channels in batches")
        options["inverted"] = as_polarity(inverted, channels)
        self._adopt(self._blank(channels), channels, as_every(record))
        self._fill({self._fields[name]: option for name, option in options.items()})

    @classmethod
    def _blank(cls, channels: Channels) -> FloatArray:
        return np.zeros((-(-count_of(channels) // GROUP), cls._field_count, GROUP))

    def _adopt(self, state: FloatArray, channels: Channels, every: int) -> None:
        self._bind(state, channels)
        if every:
            self._keep_in(no_rows(count_of(channels), self._has_intervals), every)

    def _estimate(self, causes: Mapping[Status, Strings] | None = None) -> Estimate:
        numbers, counts, ticks = self._findings()
        value, low, high, stderr, confidence = by_field(numbers, self.channels)
        n, status = by_field(counts, self.channels)
        if self.channels and not np.count_nonzero(confidence != confidence.flat[0]):
            confidence = confidence.flat[0]
        history = as_history(self._kept(ticks), self._every, self._shape) if self._every else None
        return Estimate(
            value=value,
            low=low,
            high=high,
            stderr=stderr,
            n=n,
            confidence=confidence,
            status=status,
            history=history,
            _causes=causes,
        )

    def _run(
        self,
        source: Source,
        steps: int,
        workers: Workers,
        progress: bool,
        *,
        cap: bool = False,
        **schedules: RealArray,
    ) -> None:
        """`steps` steps, or at most that many if they are a `cap`. The caller holds `self`."""
        self._share_among(workers)
        unit = _CHUNK_UNIT if source._replayable else 1

        def plan(paced: int) -> int:
            return max(paced - paced % unit, unit)

        with source:
            source._require_steps(steps)
            if not cap:
                self._reserve(steps)
            self._drive(source, steps, workers, progress, plan, None, **schedules)

    def _share_among(self, workers: Workers) -> None:
        """Until the estimator is next let go, passes over its channels use these threads."""
        workers = as_workers(workers)
        self._threads = workers if isinstance(workers, int) else 1

    def _copy(self, task: Task) -> Self:
        copy = type(self).__new__(type(self))
        copy._adopt(self._state[task.rows].copy(), task.lanes, self._every)
        copy._ticks = self._ticks % (self._every or 1)
        return copy

    def state(self) -> State:
        """Everything needed to go on, history included, as a flat dict fit for `numpy.savez`."""
        columns, rest, ticks = self._columns(len(self._fields))
        records = rest.reshape(len(rest) * GROUP, -1)[: count_of(self.channels)]
        return pack_state(
            self._kind(),
            channels=np.array(self.channels or 0),
            steps=ticks,
            record=self._every,
            **{name: columns[field] for name, field in self._fields.items()},
            **{name: records[:, place] for name, place in self._record.items()},
            **{f"history_{name}": rows for name, rows in self._kept(ticks).items()},
        )

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild from `state()`, or from the file that `numpy.savez` made of it."""
        saved = SavedState(cls._kind(), state, cls._from_format_1)
        channels, ticks, every = saved.channels(), saved.integer("steps"), saved.integer("record")
        saved.require(min(ticks, every) >= 0, "a count is negative")
        count = count_of(channels)
        thresholds = saved.array("threshold", float, (count,))
        columns = {
            field: _read_entry(saved, name, count, (), cls._defaults.get(name))
            for name, field in cls._fields.items()
        }
        counts = columns[cls._fields["count"]]
        saved.require((counts >= 0) & (counts < 2**53), "a count is out of range")
        saved.require(np.isfinite(thresholds), "a threshold is not finite")
        estimator = cls.__new__(cls)
        estimator._adopt(cls._blank(channels), channels, every)
        estimator._ticks = ticks
        estimator._fill(columns)
        rest = estimator._state[:, len(cls._fields) :]
        records = rest.reshape(len(rest), GROUP, -1)
        for name, place in cls._record.items():
            view = records[:, :, place]
            entry = _read_entry(saved, name, count, view.shape[2:], cls._defaults.get(name))
            # Spare lanes copy a real one, so that their arithmetic stays tame.
            view[:] = entry.take(np.arange(len(rest) * GROUP).reshape(-1, GROUP), 0, mode="clip")
        if every:
            rows = {
                name: saved.array(f"history_{name}", empty.dtype, (ticks // every, count))
                for name, empty in estimator._history.items()
            }
            estimator._keep_in(rows, every)
        return estimator

    @classmethod
    def _from_format_1(cls, saved: SavedState) -> State:
        fields = saved.array("fields", float, (-1, -1))
        places = np.r_[*cls._format_1.values()]
        saved.require(places.max() < fields.shape[1], "'fields' lacks columns")
        return {name: fields[:, place] for name, place in cls._format_1.items()}

    @classmethod
    def _kind(cls) -> str:
        return next(base.__name__ for base in cls.__mro__ if Sequential in base.__bases__)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(channels={self.channels}, steps={self._ticks})"
