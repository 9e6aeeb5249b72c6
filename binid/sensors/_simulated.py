"""A sensor that simulates its noise."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from binid._checks import as_real_within
from binid._seeds import Seed, draw_key
from binid._typing import RealArray
from binid.sensors._noise_table import NoiseTable, table_for
from binid.sensors._simulator import Simulator


class SimulatedSensor(Simulator):
    """A comparator in front of `value + scale * noise`: bit = 1 where that is ≤ the threshold.

    Each channel has its own random stream, and a sample depends on the seed, the channel and the
    step alone. Call it with a threshold, or pass it to an estimator's `run`; either moves its
    `cursor` on. With a scalar `value` and `scale` it serves any number of channels.

    Parameters
    ----------
    value, scale
        A scalar, (channels,), or a 2-D array that broadcasts to (time, channels). For one channel
        that varies in time, pass a column: `value[:, None]`. `scale` may be 0.
    noise
        A `scipy.stats` distribution: frozen or new-style, continuous or discrete.
    rng
        A seed or a `numpy.random.Generator`.
    """

    def __init__(
        self, value: ArrayLike, noise: Any, *, scale: ArrayLike = 1.0, rng: Seed = None
    ) -> None:
        value, scale = as_real_within("value", value), as_real_within("scale", scale, 0, ends="[)")
        values, scales = _as_field("value", value), _as_field("scale", scale)
        try:
            columns = np.broadcast(values, scales).shape[1]
        except ValueError:
            raise ValueError(
                "value and scale must broadcast to (time, channels); "
                f"got shapes {value.shape} and {scale.shape}"
            ) from None
        per_channel = columns > 1 or 1 in (value.ndim, scale.ndim)
        table = table_for(noise)
        self._set_up(
            values, scales, table, draw_key(rng, "noise"), columns if per_channel else None
        )

    def _set_up(
        self, value: RealArray, scale: RealArray, table: NoiseTable, key: int, channels: int | None
    ) -> None:
        steps = max(len(value), len(scale))
        super().__init__(value, scale, table, key, channels, steps if steps > 1 else None)
        self._settings = value, scale, table, key, channels

    def _part(self, channels: slice, steps: int) -> Self:
        """Some channels over the next `steps` steps, as a sensor to send elsewhere."""
        value, scale, table, key, _ = self._settings
        value, scale = (
            field[
                slice(self.cursor, self.cursor + steps) if len(field) > 1 else slice(None),
                channels if field.shape[1] > 1 else slice(None),
            ]
            for field in (value, scale)
        )
        part = type(self).__new__(type(self))
        part._set_up(value, scale, table, key, channels.stop - channels.start)
        part._place(self.cursor, self.cursor, channels.start)
        return part

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (type(self),), (self._settings, self._placement())

    def __setstate__(self, state: tuple[Any, Any]) -> None:
        self._set_up(*state[0])
        self._place(*state[1])

    def __repr__(self) -> str:
        return f"SimulatedSensor(channels={self.channels}, cursor={self.cursor})"


def _blank(kind: type[SimulatedSensor]) -> SimulatedSensor:
    return kind.__new__(kind)


def _as_field(name: str, array: RealArray) -> RealArray:
    """A value or a scale as (time, channels), where either length may be 1."""
    if array.ndim > 2 or not array.size:
        raise ValueError(
            f"{name} must be a scalar, (channels,) or (time, channels); got shape {array.shape}"
        )
    return array if array.ndim == 2 else array.astype(np.float64).reshape(1, -1)
