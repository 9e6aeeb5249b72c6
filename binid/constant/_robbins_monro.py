"""The stochastic approximation of Csáji and Weyer."""

import math
import sys

import numpy as np
from numpy.typing import ArrayLike

from binid._checks import (
    as_bounds,
    as_channels,
    as_count,
    as_floats,
    as_real_within,
    per_channel,
    require,
)
from binid._results import Estimate
from binid._typing import RealArray
from binid._workers import Workers
from binid.constant._robbins_monro_loop import FIELD_COUNT, FIELDS, RobbinsMonroLoop
from binid.constant._sequential import Sequential
from binid.constant._stepper import COMMON, own_methods
from binid.sensors._adapt import Sensor, as_source

_ALL_DOUBLES = np.array(-sys.float_info.max), np.array(sys.float_info.max)


@own_methods
class RobbinsMonro(RobbinsMonroLoop, Sequential):
    """Finds a quantile of a signal by `θ += step * (quantile − bit)`, projected on the bounds.

    These are eq. (16), (29) and (30) of Csáji and Weyer. The iterate converges for any noise whose
    conditional `quantile` is zero, but it is efficient only if `gain` is near 1 over the noise's
    density there. `SelfTuning` needs no gain and gives an interval.

    Parameters
    ----------
    start
        The first threshold.
    gain, power
        Observation t = 0, 1, ... takes the step `gain / (t + 1)**power`. A power in (0.5, 1]
        converges; 0 keeps the step constant, to track a drifting value.
    bounds
        (low, high), either of which may be infinite, or None.
    quantile
        The chance of a 1 to seek.
    channels
        None for scalars in and out, or how many run side by side. Every number above, and
        `inverted`, may then be one per channel.
    record
        True keeps every step in the result's `history`, and k every k-th.
    inverted
        Whether the sensor gives 1 for a signal above the threshold.

    Examples
    --------
    >>> import scipy.stats
    >>> sensor = binid.SimulatedSensor(1.5, scipy.stats.norm(), rng=0)
    >>> round(binid.RobbinsMonro(0.0, gain=2.5).run(sensor, 100_000).value, 1)
    1.5
    """

    _fields = COMMON | FIELDS
    _field_count = FIELD_COUNT
    _has_intervals = False
    _step_seconds = 4e-9

    def __init__(
        self,
        start: ArrayLike,
        *,
        gain: ArrayLike = 1.0,
        power: ArrayLike = 1.0,
        bounds: tuple[ArrayLike, ArrayLike] | None = None,
        quantile: ArrayLike = 0.5,
        channels: int | None = None,
        record: bool | int = False,
        inverted: ArrayLike = False,
    ) -> None:
        channels = as_channels(channels)
        start = per_channel("start", as_floats("start", start), channels)
        low, high = _ALL_DOUBLES
        if bounds is not None:
            ends = as_bounds(bounds, channels, infinite=True)
            require("start", start, (ends[0] <= start) & (start <= ends[1]), "within the bounds")
            low, high = np.maximum(ends[0], low), np.minimum(ends[1], high)
        self._set_up(
            channels,
            record,
            inverted,
            threshold=start,
            low=low,
            high=high,
            gain=as_floats("gain", gain, 0),
            power=as_floats("power", power, 0, 1, "[]"),
            quantile=as_floats("quantile", quantile, 0, 1),
        )

    def run(
        self,
        sensor: Sensor,
        n: int,
        *,
        step: ArrayLike | None = None,
        quantile: ArrayLike | None = None,
        workers: Workers = 1,
        progress: bool = False,
    ) -> Estimate:
        """Take `n` more steps on `sensor`, and return the result so far.

        Parameters
        ----------
        sensor
            A callable from thresholds to bits, a `scipy.LowLevelCallable` or a built-in sensor.
        n
            The number of steps.
        step, quantile
            For these steps only, in place of the constructor's: a scalar, (n,), or a 2-D array
            that broadcasts to (n, channels).
        workers
            A number of threads, or an executor, to share the channels. The result is the same.
        progress
            Whether to show a progress bar, which needs tqdm.
        """
        n = as_count("n", n)
        source, schedules = as_source(sensor, self.channels), self._schedules(n, step, quantile)
        with self:
            try:
                self._drive(source, n, workers, progress, schedules)
            finally:
                self._plan()
            return self.result()

    def result(self) -> Estimate:
        """The iterate as `.value`. The rule proves no interval and gives no standard error.

        The status is `AT_BOUND` where the iterate touched a bound within its last tenth of
        observations, or its last 100 if those are fewer.
        """
        return self._estimate()

    def _schedules(
        self, n: int | None, step: ArrayLike | None, quantile: ArrayLike | None
    ) -> dict[str, RealArray]:
        """The settings given for `n` steps, or for one `tell`, each as (time, channels)."""
        schedules = {}
        if step is not None:
            schedules["step"] = as_real_within("step", step, 0, math.inf, "[)")
        if quantile is not None:
            schedules["quantile"] = as_real_within("quantile", quantile, 0, 1)
        for name, given in schedules.items():
            if n is None:
                schedules[name] = per_channel(name, given, self.channels).reshape(1, -1)
            elif given.shape in ((), (n,)):
                schedules[name] = given.reshape(-1, 1)
            elif (
                given.ndim != 2
                or len(given) not in (1, n)
                or given.shape[1] not in (1, self.channels)
            ):
                raise ValueError(
                    f"{name} must be a scalar, have shape ({n},), or be 2-D and broadcast to "
                    f"({n}, {self.channels or 1}); got shape {given.shape}"
                )
        return schedules
