"""A response curve from few trials, each placed where it teaches most."""

import functools
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from binid._core.channels import Channels, as_channels, count_of, per_channel
from binid._core.checks import as_count, as_flag, as_floats, require, split_mask
from binid._core.counts import check_counts
from binid._core.driver import Driven, Schedules
from binid._core.estimator import Task
from binid._core.memory import require_room
from binid._core.state import SavedState, State, pack_state
from binid._core.types import FloatArray, Floats
from binid._core.workers import Workers, as_threads, as_workers
from binid._stats.links import LINKS, Link, as_link
from binid.curves._curve_fit import CurveFit
from binid.curves.fit._points import MOST_TRIALS
from binid.curves.search._layout import (
    CHANNEL,
    Rows,
    channels_in,
    entries_of,
    new_rows,
    restored_rows,
)
from binid.curves.search._loop import MOST_ASKED, Trips
from binid.curves.search._options import as_levels, curve_options, range_options, step_options
from binid.curves.search._planner import Planner
from binid.curves.search._verdict import read_out
from binid.sensors._sensor import AnySensor, as_source

# Trips for which there is room at first.
_FIRST_ROOM = 8
# Roughly the most that the choice of a threshold takes, and the reading of a bit.
_TRIP_SECONDS, _BIT_SECONDS = 20e-6, 10e-9


def _as_trials(trials: Any) -> int:
    count = as_count("trials", trials, 1)
    require("trials", count, count <= MOST_TRIALS, "at most 2**53")
    return count


class CurveSearch(Trips, Driven):
    """Find a response curve's location, scale or tail from few trials, or few round trips.

    It assumes P(1) = floor + (1 − floor − lapse) · F((threshold − location) / scale), holds a
    posterior of location and scale, and asks for the threshold that would teach it most. A trip is
    one or more trials at one threshold. Nothing is random: the same answers give the same
    thresholds. Each numeric option but `levels` may have one value per channel.

    Parameters
    ----------
    bounds
        (low, high), which hold the location. No threshold lies outside them.
    levels
        The only thresholds that may be asked for. Their ends are the default `bounds`.
    model
        The shape of F, as in `fit_curve`.
    floor, lapse
        The probabilities of a one far below the location (0.5 in a two-choice task) and of a zero
        far above it, both after `inverted`. 0.02 suits an observer who slips.
    log
        Whether the curve is one in ln(threshold). Only `scale` is then in units of ln.
    quantile
        Aim at the threshold where F is this, in place of location and scale alike. The bounds must
        still hold the location.
    scale
        (low, high), the range of the scale if that is known; by default 2e-5 to 0.5 of the span
        of the bounds.
    start
        The first threshold.
    max_step
        With `start`: no threshold lies further than this below the lowest that gave a one, or
        above the highest that gave a zero.
    channels
        The number or the shape of independent channels; None for scalars in and out.
    inverted
        Whether a one means that the signal is above the threshold.

    Examples
    --------
    >>> from scipy import stats
    >>> sensor = SimulatedSensor(0.3, stats.norm(0, 0.01), rng=0)
    >>> fit = CurveSearch((0, 1)).run(sensor, 60)
    >>> round(fit.location, 2), round(fit.scale, 2), fit.ok
    (0.3, 0.01, True)
    """

    _task_channels = 256

    def __init__(
        self,
        bounds: tuple[ArrayLike, ArrayLike] | None = None,
        *,
        levels: ArrayLike | None = None,
        model: Literal["normal", "logistic", "gumbel"] = "normal",
        floor: ArrayLike = 0.0,
        lapse: ArrayLike = 0.0,
        log: bool = False,
        quantile: ArrayLike | None = None,
        scale: tuple[ArrayLike, ArrayLike] | None = None,
        start: ArrayLike | None = None,
        max_step: ArrayLike | None = None,
        channels: Channels = None,
        inverted: ArrayLike = False,
    ) -> None:
        channels, link, log = as_channels(channels), as_link(model), as_flag("log", log)
        levels = as_levels(levels)
        options = range_options(bounds, levels, log, scale, channels)
        options |= curve_options(link, floor, lapse, quantile, inverted, channels)
        options |= step_options(start, max_step, options["low"], options["high"], levels, channels)
        count = count_of(channels)
        size = 2 * count * CHANNEL.itemsize
        require_room(f"channels={channels}", size, "run the channels in batches")
        rows = new_rows(count, _FIRST_ROOM)
        records = channels_in(rows)
        for name, value in (options | {"lowest_one": np.inf, "highest_zero": -np.inf}).items():
            records[name] = value
        self._build(rows, link, log, levels, channels)

    def _build(
        self, rows: Rows, link: Link, log: bool, levels: FloatArray, channels: Channels
    ) -> None:
        on_axis = np.log(levels) if log else levels
        self._bind(rows, channels, functools.partial(Planner, link, log, levels, on_axis))
        self._link, self._log, self._levels = link, log, levels

    def ask(self, trials: int = 1, *, workers: int = 1) -> Floats:
        """The threshold for the next trip; one per channel.

        Parameters
        ----------
        trials
            How many the trip will have. Many are best spent further out.
        workers
            A number of threads to share the channels. The thresholds are the same.
        """
        return self._ask(_as_trials(trials), as_threads(workers))

    def tell(
        self, ones: ArrayLike, trials: ArrayLike = 1, *, threshold: ArrayLike | None = None
    ) -> None:
        """Take in one trip. A call that is refused changes nothing.

        Parameters
        ----------
        ones
            The bit, or the count of ones, of each channel. A masked one is no answer.
        trials
            The trials behind the count: a scalar, or one number per channel.
        threshold
            What was applied, if not what `ask` last gave: a scalar, or one per channel.
        """
        if (
            self.channels is None
            and threshold is None
            and isinstance(ones, int | np.integer | np.bool_)
            and type(trials) is int
            and 0 <= ones <= trials
            and 0 < trials <= MOST_TRIALS
        ):
            return self._tell_one(float(ones), trials)
        (counts, mask), (totals, unknown) = split_mask("ones", ones), split_mask("trials", trials)
        if counts.shape != self._shape:
            wanted = (
                f"have shape {self._shape}" if self._shape else "be a scalar (or pass channels=)"
            )
            raise ValueError(f"ones must {wanted}; got shape {counts.shape}")
        per_channel("trials", totals, self.channels)
        if unknown is not None:
            totals, mask = np.where(unknown, 0, totals), unknown if mask is None else mask | unknown
        check_counts(counts, totals, mask)
        told = np.empty((*self._shape, 3))
        told[..., 0], told[..., 1], told[..., 2] = np.nan, counts, totals
        if threshold is not None:
            applied = as_floats("threshold", threshold, 0 if self._log else -np.inf)
            told.reshape(-1, 3)[:, 0] = per_channel("threshold", applied, self.channels)
        if mask is not None:
            told[np.broadcast_to(mask, self._shape), 1:] = 0
        return self._tell(told, max(int(totals.max()), 1))

    def run(
        self,
        sensor: AnySensor,
        n: int,
        *,
        trials: int = 1,
        workers: Workers = 1,
        progress: bool = False,
    ) -> CurveFit:
        """Make `n` more trips to `sensor`, and return the result.

        After Ctrl-C, `.trips` tells how many are over. The next run with the same `trials` first
        completes a trip that was cut short, as one of its `n`.

        Parameters
        ----------
        sensor
            A callable from thresholds to bits, a `scipy.LowLevelCallable` or a built-in sensor.
            If it has `sample(threshold, count)`, that is called for the trials of a trip.
        n
            The number of trips.
        trials
            The trials in each trip.
        workers
            A number of threads, or an executor, to share the channels. The result is the same.
        progress
            Whether to show a progress bar, which needs tqdm.
        """
        n, trials = as_count("n", n), _as_trials(trials)
        source = as_source(sensor, self.channels)
        with self, source:
            self._trials, self._step_seconds = trials, _TRIP_SECONDS / trials + _BIT_SECONDS
            steps = max(n * trials - self._steps_taken(), 0)
            source._require_steps(steps)
            self._grow(self._room_for(n))
            most = 1 + MOST_ASKED // count_of(self.channels)

            def plan(paced: int) -> int:
                lacking = trials - self._steps_taken()
                if paced >= lacking:
                    return paced - (paced - lacking) % trials
                # A sensor in Python feels Ctrl-C by itself, so its trips can stay whole.
                return min(lacking, most) if source._in_python else paced

            shared = {"trials": np.array([[trials]]), "room": np.array([[self._room]])}
            self._drive(source, steps, workers, progress, plan, None, **shared)
            return self.result(workers=workers)

    def result(self, *, workers: Workers = 1) -> CurveFit:
        """The curve so far, with the posterior's medians as its estimates.

        Parameters
        ----------
        workers
            A number of threads, or an executor, to share the channels. The result is the same.
        """
        workers = as_workers(workers)
        return read_out(self._snapshot()[0], self._link.name, self._log, self._shape, workers)

    def _begin(self, source: Any, schedules: Schedules) -> None:
        # A copy that was sent elsewhere has lost these two, which are no part of the state.
        self._trials = schedules["trials"].item()
        self._grow(schedules["room"].item())

    def _copy(self, task: Task) -> Self:
        copy = type(self).__new__(type(self))
        copy._build(self._state[task.rows].copy(), self._link, self._log, self._levels, task.lanes)
        return copy

    def state(self) -> State:
        """Everything needed to go on, as a flat dict fit for `numpy.savez`."""
        return pack_state(
            "CurveSearch",
            channels=np.array(self.channels or 0),
            model=self._link.code,
            log=self._log,
            levels=self._levels,
            **entries_of(self._snapshot()[0]),
        )

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild from `state()`, or from the file that `numpy.savez` made of it."""
        saved = SavedState("CurveSearch", state)
        channels, levels = saved.channels(), saved.array("levels", np.float64, (-1,))
        links, log = {link.code: link for link in LINKS.values()}, bool(saved.integer("log"))
        saved.require(saved.integer("model") in links, "the model is unknown")
        saved.require(np.diff(levels, prepend=0 if log else -np.inf) > 0, "levels are out of order")
        search, rows = cls.__new__(cls), restored_rows(saved, count_of(channels))
        search._build(rows, links[saved.integer("model")], log, levels, channels)
        return search

    def __repr__(self) -> str:
        return f"CurveSearch(model={self._link.name!r}, channels={self.channels})"
