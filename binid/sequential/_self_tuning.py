"""Estimation with no settings, and an interval that holds at any stopping time."""

import numpy as np
from numpy.typing import ArrayLike

from binid._core.channels import Channels, as_bounds, as_channels, per_channel
from binid._core.checks import as_count, as_floats, require
from binid._core.results import Estimate
from binid._core.seeds import Seed, draw_key
from binid._core.status import REASONS, Status
from binid._core.types import FloatArray
from binid._core.workers import Workers
from binid.sensors._sensor import AnySensor, as_source, channels_of
from binid.sequential._self_tuning_loop import FIELD_COUNT, SelfTuningLoop
from binid.sequential._self_tuning_state import DEFAULTS, FORMAT_1, RECORD
from binid.sequential._sequential import Sequential
from binid.sequential._stepper import COMMON, own_methods

DEFAULT_STEPS = 1_000
DEFAULT_CAP = 100_000
_TOO_FEW = (
    "these settings need n={:.0f} answers or more before a result can be judged: go on observing"
)


def _positive_or_zero(name: str, option: ArrayLike | None) -> FloatArray:
    return np.zeros(()) if option is None else as_floats(name, option, 0)


@own_methods
class SelfTuning(SelfTuningLoop, Sequential):
    """Finds a quantile of a signal from a range alone, near the Cramér–Rao bound.

    It learns the noise's scale as it goes. `.low` and `.high` of its result are a confidence
    sequence: they hold at whatever time you stop, for any noise whose conditional `quantile` is
    zero. The status reports what the bits show to be wrong.

    Parameters
    ----------
    bounds
        (low, high): the range of the threshold, which should hold the value.
    quantile, floor, lapse
        It seeks the threshold where P(1) = `floor + quantile * (1 - floor - lapse)`. `floor` is
        the chance of a 1 far below the value (0.5 in a two-choice task), and `lapse` that of a 0
        far above it, both after `inverted`. An extreme quantile is `UNFINISHED` until it has the
        answers that `.reason` names.
    confidence
        The probability that the interval holds the value at all times.
    tolerance
        A channel stops once its interval is within this of its value, but not before 256
        answers, which correlated noise needs to show itself. In noise wider than the tolerance,
        a hint of correlation keeps it going up to 1,000 or so. One that is surely out of range
        stops too.
    resolution
        The step between the codes of a converter: thresholds are `low + k * resolution`. Under
        finer noise the interval spans one or two codes, so a `tolerance` must be half one or more.
    channels
        None for scalars in and out, or how many run side by side: a count or a shape. Every
        number above, and `inverted`, may then be one per channel.
    record
        True keeps every step in the result's `history`, and k every k-th.
    inverted
        Whether the sensor gives 1 for a signal above the threshold.
    rng
        A seed or a `numpy.random.Generator`, for the choice of probes.

    Examples
    --------
    >>> tuner = binid.SelfTuning((0.0, 3.3), tolerance=1e-6, rng=0)
    >>> while not tuner.done:
    ...     tuner.tell(1.25 <= tuner.ask())
    >>> round(tuner.result().value, 5)
    1.25
    """

    _fields = COMMON
    _field_count = FIELD_COUNT
    _record = RECORD
    _format_1 = FORMAT_1
    _defaults = DEFAULTS
    _has_intervals = True
    _step_seconds = 100e-9
    # Their state stays in the cache from a task's backup to its end, over a whole default run.
    _task_channels = 256

    def __init__(
        self,
        bounds: tuple[ArrayLike, ArrayLike],
        *,
        quantile: ArrayLike = 0.5,
        confidence: ArrayLike = 0.95,
        tolerance: ArrayLike | None = None,
        resolution: ArrayLike | None = None,
        floor: ArrayLike = 0.0,
        lapse: ArrayLike = 0.0,
        channels: Channels = None,
        record: bool | int = False,
        inverted: ArrayLike = False,
        rng: Seed = None,
    ) -> None:
        channels = as_channels(channels)
        low, high = as_bounds(bounds, channels)
        with np.errstate(over="ignore"):
            width = high - low
        require("bounds", high, width < 2e307, "less than 2e307 apart")
        options = {
            "resolution": _positive_or_zero("resolution", resolution),
            "tolerance": _positive_or_zero("tolerance", tolerance),
            "confidence": as_floats("confidence", confidence, 0, 1),
            "quantile": as_floats("quantile", quantile, 1e-6, 1 - 1e-6, "[]"),
            "floor": as_floats("floor", floor, 0, 1, "[)"),
            "lapse": as_floats("lapse", lapse, 0, 1, "[)"),
        }
        options = {name: per_channel(name, option, channels) for name, option in options.items()}
        step, unmoved = options["resolution"], options["floor"] + options["lapse"]
        require("resolution", step, step <= width, "at most the width of the bounds")
        goal = options["tolerance"]
        require("tolerance", goal, (goal == 0) | (goal >= step / 2), "at least resolution / 2")
        require("floor + lapse", unmoved, unmoved < 1, "below 1")
        key = draw_key(rng, "probes")
        self._set_up(channels, record, inverted)
        self._start(np.column_stack(np.broadcast_arrays(low, high, *options.values())), key)

    def run(
        self,
        sensor: AnySensor,
        n: int | None = None,
        *,
        workers: Workers = 1,
        progress: bool = False,
    ) -> Estimate:
        """Take `n` more steps on `sensor`, and return the result so far.

        Parameters
        ----------
        sensor
            A callable from thresholds to bits, a `scipy.LowLevelCallable` or a built-in sensor.
        n
            The number of steps; with a `tolerance`, the most. By default 1,000, or with a
            `tolerance` 100,000, or what is left of a recording if that is less.
        workers
            A number of threads, or an executor, to share the channels. The result is the same.
        progress
            Whether to show a progress bar, which needs tqdm.
        """
        source = as_source(sensor, self.channels)
        with self:
            open_ended = self._has_tolerance()
            if n is None:
                n = DEFAULT_CAP if open_ended else DEFAULT_STEPS
                n = min(n, source.remaining or n)
            self._run(source, as_count("n", n), workers, progress, cap=open_ended)
            return self.result()

    def result(self) -> Estimate:
        """The estimate so far. Looking, however often, costs the interval nothing."""
        if not np.count_nonzero(needed := self._answers_needed()):
            return self._estimate()
        counts, which = np.unique(needed, return_inverse=True)
        words = [_TOO_FEW.format(n) if n else REASONS[Status.UNFINISHED] for n in counts]
        causes = np.array(words, object)[which].reshape(self._shape)
        return self._estimate({Status.UNFINISHED: causes})


def estimate(
    sensor: AnySensor,
    bounds: tuple[ArrayLike, ArrayLike],
    *,
    n: int | None = None,
    quantile: ArrayLike = 0.5,
    confidence: ArrayLike = 0.95,
    tolerance: ArrayLike | None = None,
    resolution: ArrayLike | None = None,
    floor: ArrayLike = 0.0,
    lapse: ArrayLike = 0.0,
    channels: Channels = None,
    record: bool | int = False,
    inverted: ArrayLike = False,
    rng: Seed = None,
    workers: Workers = 1,
    progress: bool = False,
) -> Estimate:
    """Find the value behind each channel of a comparator: `SelfTuning` and its `run` in one call.

    Parameters
    ----------
    sensor, n, workers, progress
        As for `SelfTuning.run`.
    bounds, quantile, confidence, tolerance, resolution, floor, lapse, record, inverted, rng
        As for `SelfTuning`.
    channels
        The count or shape of the sensor's channels. A built-in sensor knows.

    Examples
    --------
    >>> import scipy.stats
    >>> sensor = binid.SimulatedSensor([0.4, 2.5, 9.0], scipy.stats.laplace(), scale=0.01, rng=0)
    >>> binid.estimate(sensor, (0.0, 3.3), n=1000, rng=0).value.round(2)
    array([0.4, 2.5, nan])
    """
    # The workers also set the channels up, which is where their memory is first touched.
    tuner = SelfTuning.__new__(SelfTuning)
    tuner._share_among(workers)
    SelfTuning.__init__(
        tuner,
        bounds,
        quantile=quantile,
        confidence=confidence,
        tolerance=tolerance,
        resolution=resolution,
        floor=floor,
        lapse=lapse,
        channels=channels_of(sensor) if channels is None else channels,
        record=record,
        inverted=inverted,
        rng=rng,
    )
    return tuner.run(sensor, n, workers=workers, progress=progress)
