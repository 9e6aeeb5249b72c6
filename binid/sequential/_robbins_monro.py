"""The stochastic approximation of Csáji and Weyer."""

import sys
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from binid._core.channels import Channels, as_bounds, as_channels, per_channel
from binid._core.checks import as_count, as_floats, require, require_same_index
from binid._core.results import Estimate
from binid._core.state import SavedState, State
from binid._core.status import Status
from binid._core.workers import Workers
from binid.sensors._sensor import AnySensor, as_source
from binid.sequential._robbins_monro_loop import FIELD_COUNT, FIELDS, RECENT_BITS, RobbinsMonroLoop
from binid.sequential._schedules import as_schedules
from binid.sequential._sequential import Sequential
from binid.sequential._stepper import COMMON, own_methods

_FORMAT_1 = "threshold count inverted finished low high quantile last_pinned gain power"
_CAUSES = {
    Status.UNFINISHED: "the recent bits are one-sided, so the iterate is not at the quantile: "
    "go on, raise the gain, or check that the channel is alive and not inverted"
}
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
        None for scalars in and out, or how many run side by side: a count or a shape. Every
        number above, and `inverted`, may then be one per channel.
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
    _format_1: ClassVar = {name: column for column, name in enumerate(_FORMAT_1.split())}
    _defaults: ClassVar = {name: 0 for name in FIELDS if name == "streak" or "mark" in name}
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
        channels: Channels = None,
        record: bool | int = False,
        inverted: ArrayLike = False,
    ) -> None:
        channels = as_channels(channels)
        require_same_index(start=start, gain=gain, power=power, quantile=quantile)
        start = per_channel("start", as_floats("start", start), channels)
        low, high = _ALL_DOUBLES
        if bounds is not None:
            ends = as_bounds(bounds, channels, infinite=True)
            require("start", start, (ends[0] <= start) & (start <= ends[1]), "within the bounds")
            low, high = np.maximum(ends[0], low), np.minimum(ends[1], high)
        options = {
            "gain": as_floats("gain", gain, 0),
            "power": as_floats("power", power, 0, 1, "[]"),
            "quantile": as_floats("quantile", quantile, 0, 1),
        }
        options = {name: per_channel(name, option, channels) for name, option in options.items()}
        options["last_quantile"] = options["quantile"]
        self._set_up(channels, record, inverted, threshold=start, low=low, high=high, **options)

    @classmethod
    def _from_format_1(cls, saved: SavedState) -> State:
        """It kept no bits, so they are taken to have been as the quantile expects."""
        entries = super()._from_format_1(saved)
        ones = np.rint(np.minimum(entries["count"], RECENT_BITS) * entries["quantile"])
        recent = 2.0**RECENT_BITS - 2.0 ** (RECENT_BITS - ones)
        return entries | {"recent_bits": recent, "last_quantile": entries["quantile"]}

    def run(
        self,
        sensor: AnySensor,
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
            For these steps only, in place of the constructor's: a scalar, (n,), or
            (n, *channels) with 1 for a time or channels that share it.
        workers
            A number of threads, or an executor, to share the channels. The result is the same.
        progress
            Whether to show a progress bar, which needs tqdm.
        """
        n = as_count("n", n)
        source = as_source(sensor, self.channels)
        schedules = as_schedules(step, quantile, n, self.channels)
        with self:
            try:
                self._run(source, n, workers, progress, cap=False, **schedules)
            finally:
                self._end()
            return self.result()

    def result(self) -> Estimate:
        """The iterate as `.value`. The rule proves no interval and gives no standard error.

        The status is `AT_BOUND` where the iterate touched a bound within its last tenth of
        observations, or its last 100 if those are fewer. Otherwise it is `UNFINISHED` unless the
        recent bits hold both answers, in a share that the quantile can explain, and the iterate has
        stopped travelling.
        """
        return self._estimate(_CAUSES)
