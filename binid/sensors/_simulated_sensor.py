"""A sensor that simulates its noise."""

import copyreg
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from binid._core.channels import Channels, as_channels, shape_of, share
from binid._core.checks import as_real_within, require_same_index
from binid._core.seeds import Seed, draw_key
from binid._core.types import RealArray
from binid._stats.noise import Noise
from binid.sensors._noise_table import NoiseTable, table_for
from binid.sensors._simulator import Simulator

# Makes an instance without `__init__`. The pickles of 0.1 call it by this name.
_blank = vars(copyreg)["__newobj__"]


class SimulatedSensor(Simulator):
    """A comparator in front of `value + scale * noise`: bit = 1 where that is ≤ the threshold.

    Each channel has its own random stream, and a sample depends on the seed, the channel and the
    step alone. Call it with a threshold, or pass it to an estimator's `run`; either moves its
    `cursor` on. With a scalar `value` and `scale` it serves any number of channels.

    Parameters
    ----------
    value, scale
        A scalar, one per channel, or that with time in front. Without `channels`, a 2-D array is
        (time, channels). A length of 1 is shared, so one channel that varies in time is a column:
        `value[:, None]`. `scale` may be 0.
    noise
        A `scipy.stats` distribution: frozen or new-style, continuous or discrete.
    channels
        Their count or shape, if `value` and `scale` do not tell it.
    rng
        A seed or a `numpy.random.Generator`.
    """

    def __init__(
        self,
        value: ArrayLike,
        noise: Any,
        *,
        scale: ArrayLike = 1.0,
        channels: Channels = None,
        rng: Seed = None,
    ) -> None:
        require_same_index(value=value, scale=scale)
        value, scale = as_real_within("value", value), as_real_within("scale", scale, 0, ends="[)")
        channels = as_channels(channels)
        shape = shape_of(channels)
        values, scales = _as_field("value", value, shape), _as_field("scale", scale, shape)
        try:
            columns = np.broadcast(values, scales).shape[1]
        except ValueError:
            raise ValueError(
                "value and scale must broadcast to (time, channels); "
                f"got shapes {value.shape} and {scale.shape}"
            ) from None
        if channels is None and (columns > 1 or 1 in (value.ndim, scale.ndim)):
            channels = columns
        self._set_up(values, scales, table_for(noise), draw_key(rng, "noise"), channels)

    def _set_up(
        self, value: RealArray, scale: RealArray, table: NoiseTable, key: int, channels: Channels
    ) -> None:
        steps = max(len(value), len(scale))
        super().__init__(value, scale, table, key, channels, steps if steps > 1 else None)
        self._settings = value, scale, table, key, channels

    def _copy(self, first: int, lanes: int, steps: int) -> Self:
        """Some channels over the next `steps` steps, as a sensor to send elsewhere."""
        value, scale, table, key, _ = self._settings
        ahead = slice(self.cursor, self.cursor + steps)
        value, scale = (share(f[ahead] if len(f) > 1 else f, first, lanes) for f in (value, scale))
        copy: Self = _blank(type(self))
        copy._set_up(value, scale, table, key, lanes)
        copy._place(self.cursor, self.cursor, first)
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        # The table goes as a dict, so that the pickle names no private class.
        value, scale, table, key, channels = self._settings
        entries = vars(table) | {"noise": table.noise and table.noise.distribution}
        attributes = vars(self) | {"_settings": None}  # those of a subclass
        settings = value, scale, entries, key, channels
        return _blank, (type(self),), (settings, self._placement(), attributes)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        (value, scale, table, key, channels), placement, *attributes = state
        vars(self).update(*attributes)
        if isinstance(table, dict):
            noise = table.pop("noise")
            table = NoiseTable(None if noise is None else Noise(noise), **table)
        self._set_up(value, scale, table, key, channels)
        self._place(*placement)

    def __repr__(self) -> str:
        return f"SimulatedSensor(channels={self.channels}, cursor={self.cursor})"


def _as_field(name: str, array: RealArray, channels: tuple[int, ...]) -> RealArray:
    """A value or a scale as (time, *channels), with a length of 1 where it is shared."""
    axes = len(channels) or 1
    field = array if array.ndim > axes else array.astype(np.float64)[np.newaxis]
    if not array.ndim:
        return field.reshape((1,) * (1 + axes))
    fits = field.shape[1:] in (channels, (1,) * axes) if channels else field.ndim == 2
    if not fits or not array.size:
        allowed = f"shape {channels}" if channels else "one axis of channels (or pass channels=)"
        raise ValueError(
            f"{name} must be a scalar or have {allowed}, with or without time in front; "
            f"got shape {array.shape}"
        )
    return field
