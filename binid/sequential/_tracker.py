"""Following a value that moves, with no settings and with an error bar."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from binid._core.channels import Channels, as_bounds, as_channels
from binid._core.checks import as_count
from binid._core.results import Estimate
from binid._core.seeds import Seed, draw_key
from binid._core.state import SavedState
from binid._core.status import Status
from binid._core.workers import Workers
from binid.sensors._sensor import AnySensor, as_source
from binid.sequential._sequential import Sequential
from binid.sequential._stepper import COMMON, own_methods
from binid.sequential._tracker_loop import FIELD_COUNT, FIELDS, RECORD, TrackerLoop

_DEFAULT_STEPS = 1_000
_CAUSES = {
    Status.UNFINISHED: (
        "the latest bits do not yet show a response to the threshold: go on observing, and if this "
        "lasts, check that the channel is alive"
    )
}


@own_methods
class Tracker(TrackerLoop, Sequential):
    """Follows the median of a signal that wanders, ramps or jumps, from its range alone.

    It learns the size of the noise and the pace of the drift as it goes. `.low` and `.high` of its
    result are a 95% interval for the current value. They rest on a model, of independent noise
    around a value that walks, and hold at one step, not at all at once.

    Parameters
    ----------
    bounds
        (low, high): the range of the threshold, which should hold the value.
    channels
        None for scalars in and out, or the count or shape of those that run side by side. The
        bounds and `inverted` may then be one per channel.
    record
        True keeps every step in the result's `history`, and k every k-th.
    inverted
        Whether the sensor gives 1 for a signal above the threshold.
    rng
        A seed or a `numpy.random.Generator`, for the choice of probes.

    Examples
    --------
    >>> import numpy as np
    >>> signal = np.linspace(1, 2, 2000) + np.random.default_rng(0).normal(0, 0.01, 2000)
    >>> round(binid.Tracker((0, 3.3), rng=0).run(binid.RecordedSensor(signal), 2000).value, 1)
    2.0
    """

    _fields = COMMON | FIELDS
    _record = RECORD
    _field_count = FIELD_COUNT
    _has_intervals = True
    _step_seconds = 300e-9
    _task_channels: ClassVar = 1024

    def __init__(
        self,
        bounds: tuple[ArrayLike, ArrayLike],
        *,
        channels: Channels = None,
        record: bool | int = False,
        inverted: ArrayLike = False,
        rng: Seed = None,
    ) -> None:
        channels = as_channels(channels)
        low, high = as_bounds(bounds, channels)
        key = draw_key(rng, "tracker")
        self._set_up(channels, record, inverted, low=low, high=high)
        self._start(key)

    def run(
        self,
        sensor: AnySensor,
        n: int | None = None,
        *,
        workers: Workers = 1,
        progress: bool = False,
    ) -> Estimate:
        """Take `n` more steps on `sensor`, and return the estimate of the current value.

        Parameters
        ----------
        sensor
            A callable from thresholds to bits, a `scipy.LowLevelCallable` or a built-in sensor.
        n
            The number of steps. By default 1,000, or what is left of a recording if that is less.
        workers
            A number of threads, or an executor, to share the channels. The result is the same.
        progress
            Whether to show a progress bar, which needs tqdm.
        """
        source = as_source(sensor, self.channels)
        if n is None:
            n = min(_DEFAULT_STEPS, source.remaining or _DEFAULT_STEPS)
        with self:
            self._run(source, as_count("n", n), workers, progress)
            return self.result()

    def result(self) -> Estimate:
        """The value at the last step, with its standard error and a 95% interval."""
        return self._estimate(_CAUSES)

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Rebuild from `state()`, or from the file that `numpy.savez` made of it."""
        saved = SavedState("Tracker", state)
        for name in "stream", "bank_rows":
            counts = saved.array(name, float, (-1,))
            saved.require((counts >= 0) & (counts < 2**53), f"{name!r} is out of range")
        return super().from_state(state)
