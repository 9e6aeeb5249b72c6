"""A sensor that replays analog samples."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from binid._checks import split_mask
from binid.sensors._replay import Replay


class RecordedSensor(Replay):
    """A comparator in front of a recording: bit = 1 where the next sample is ≤ the threshold.

    It carries any noise that you can write down, dependent or non-stationary. Call it with a
    threshold, or pass it to an estimator's `run`; either moves its `cursor` on.

    Parameters
    ----------
    signal
        Analog samples, (time,) or (time, channels), of any real type. They are read in place. A
        masked sample gives no answer, and a NaN raises `ValueError` when it is reached.
    """

    def __init__(self, signal: ArrayLike) -> None:
        samples, mask = split_mask("signal", signal)
        if samples.ndim not in (1, 2) or not samples.size:
            raise ValueError(
                f"signal must be (time,) or (time, channels), not empty; got shape {samples.shape}"
            )
        super().__init__(samples, mask)
        self._signal = samples if mask is None else np.ma.MaskedArray(samples, mask)

    def _part(self, channels: slice, steps: int) -> Self:
        """Some channels over the next `steps` steps, as a sensor to send elsewhere."""
        signal = self._signal[self.cursor : self.cursor + steps]
        part = type(self)(signal if signal.ndim == 1 else signal[:, channels])
        part._place(self.cursor, self.cursor, channels.start)
        return part

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._signal,), self._placement()

    def __setstate__(self, placement: tuple[int, int, int]) -> None:
        self._place(*placement)

    def __repr__(self) -> str:
        return f"RecordedSensor(shape={self._signal.shape}, cursor={self.cursor})"
