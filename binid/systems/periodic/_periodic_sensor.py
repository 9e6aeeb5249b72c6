"""Driving a rig with a periodic input."""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import NO_ANSWER, as_bits, as_count, as_floats, as_signal
from binid._core.types import FloatArray
from binid.sensors._sensor import WithChannels


def as_period(u: ArrayLike) -> FloatArray:
    """One period of an input."""
    period = as_floats("u", as_signal("u", u))
    if not period.size:
        raise ValueError("u must hold one period of the input; got no samples")
    return period


class PeriodicSensor(WithChannels):
    """A sample-by-sample rig as a sensor with one channel for each phase of a periodic input.

    Each call plays one period. If the rig raises, the next call settles it again from the start.

    Parameters
    ----------
    rig
        `rig(sample, threshold)` applies one sample of the input and returns that moment's bit.
    u
        One period of the input.
    settle
        The periods that are played first, and whose bits are dropped. One outlasts the start-up
        transient of an FIR system; a system with poles needs enough for its own to die away.
    """

    def __init__(
        self, rig: Callable[[float, float], Any], u: ArrayLike, *, settle: int = 1
    ) -> None:
        if not callable(rig):
            raise TypeError(f"rig must be callable; got {reprlib.repr(rig)}")
        self._rig, self._samples = rig, as_period(u).tolist()
        self._settle, self._settled = as_count("settle", settle), False

    @property
    def channels(self) -> int:
        """The number of phases."""
        return len(self._samples)

    def __call__(self, threshold: ArrayLike) -> Any:
        """The bit of each phase, at a `threshold` for all or one for each."""
        levels, phases = as_floats("threshold", threshold), self.channels
        if levels.shape not in ((), (phases,)):
            raise ValueError(
                f"threshold must have shape ({phases},), so pass channels={phases}; "
                f"got shape {levels.shape}"
            )
        thresholds = np.broadcast_to(levels, phases).tolist()
        periods, self._settled = 1 if self._settled else 1 + self._settle, False
        for _ in range(periods):
            answers = [self._rig(*step) for step in zip(self._samples, thresholds, strict=True)]
        self._settled = True
        bits = as_bits("the rig's bits", answers)
        missing = bits == NO_ANSWER
        return np.ma.MaskedArray(bits == 1, missing) if missing.any() else bits == 1
