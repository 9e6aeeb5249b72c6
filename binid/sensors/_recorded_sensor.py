"""A sensor that replays analog samples."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from binid._core.channels import share
from binid._core.checks import split_mask
from binid.sensors._replay import Replay


class RecordedSensor(Replay):
    """A comparator in front of a recording: bit = 1 where the next sample is ≤ the threshold.

    It carries any noise that you can write down, dependent or non-stationary. Call it with a
    threshold, or pass it to an estimator's `run`; either moves its `cursor` on.

    Parameters
    ----------
    signal
        Analog samples, (time, *channels), of any real type. They are read in place. A
        masked sample gives no answer, and a NaN raises `ValueError` when it is reached.
    """

    def __init__(self, signal: ArrayLike) -> None:
        samples, mask = split_mask("signal", signal)
        if not samples.ndim or not samples.size:
            raise ValueError(
                f"signal must be (time, *channels), not empty; got shape {samples.shape}"
            )
        super().__init__(samples, mask)
        self._signal = samples if mask is None else np.ma.MaskedArray(samples, mask)

    def _copy(self, first: int, lanes: int, steps: int) -> "RecordedSensor":
        """Some channels over the next `steps` steps, as a sensor to send elsewhere."""
        copy = RecordedSensor(share(self._signal[self.cursor : self.cursor + steps], first, lanes))
        copy.__setstate__((self.cursor, self.cursor, first, *self._whole_shape))
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        attributes = {name: item for name, item in vars(self).items() if name != "_signal"}
        return self._replaying, (self._signal, attributes), self._placement() + self._whole_shape

    @classmethod
    def _replaying(cls, signal: ArrayLike, attributes: dict[str, Any]) -> Self:
        """Not `cls(signal)`: a subclass may take other arguments, such as the name of a file."""
        sensor = cls.__new__(cls)
        RecordedSensor.__init__(sensor, signal)
        vars(sensor).update(attributes)
        return sensor

    def __setstate__(self, placement: tuple[int, ...]) -> None:
        self._place(*placement[:3])
        self._whole_shape = placement[3:] or self._whole_shape

    def __repr__(self) -> str:
        return f"RecordedSensor(shape={self._signal.shape}, cursor={self.cursor})"
