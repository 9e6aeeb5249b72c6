"""Channels of any shape. Compiled code sees them flat, in C order."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from binid._core.checks import Ends, as_bits, as_count, as_floats, as_real, require, unpair
from binid._core.types import BoolArray, FloatArray, RealArray

# None for scalars in and out, a count, or a shape.
Channels: TypeAlias = int | tuple[int, ...] | None


def as_channels(channels: Any) -> Channels:
    """In its shortest form: the shape () is None, and (k,) is k."""
    if channels is None:
        return None
    if not isinstance(channels, tuple | list) and not getattr(channels, "ndim", 0):
        return as_count("channels", channels, 1)
    shape = tuple(as_count("channels", length, 1) for length in channels)
    return shape if len(shape) > 1 else shape[0] if shape else None


def shape_of(channels: Channels) -> tuple[int, ...]:
    """The shape of one value per channel."""
    return () if channels is None else (channels,) if isinstance(channels, int) else channels


def count_of(channels: Channels) -> int:
    """How many channels there are."""
    return math.prod(channels) if isinstance(channels, tuple) else channels or 1


def per_channel(name: str, array: RealArray, channels: Channels) -> RealArray:
    """An option as a scalar, or flat with one value per channel."""
    if array.ndim and array.shape != (shape := shape_of(channels)):
        allowed = f"or have shape {shape}" if shape else "(or pass channels=)"
        raise ValueError(f"{name} must be a scalar {allowed}; got shape {array.shape}")
    return array.reshape(-1) if array.ndim > 1 else array


def share(array: RealArray, first: int, lanes: int) -> RealArray:
    """Some channels of a (time, *channels) array, as columns. One that all share stays as it is."""
    if math.prod(array.shape[1:]) == 1:
        return array.reshape(-1, 1)
    if array.ndim == 2:
        return array[:, first : first + lanes]
    places: tuple[Any, ...] = np.unravel_index(np.arange(first, first + lanes), array.shape[1:])
    return array[:, *places]


def by_field(table: NDArray[Any], channels: Channels) -> Any:
    """The rows of a table with a column per channel, each in the user's shape."""
    if channels is None:
        return table.ravel().tolist()
    return table.reshape(len(table), *shape_of(channels))


def as_bounds(
    bounds: Any, channels: Channels, *, infinite: bool = False
) -> tuple[FloatArray, FloatArray]:
    """A pair (low, high) with low < high, each as `per_channel` gives it."""
    ends: Ends = "[]" if infinite else "()"
    low, high = (as_floats("bounds", end, ends=ends) for end in unpair("bounds", bounds))
    flat = per_channel("bounds", low, channels), per_channel("bounds", high, channels)
    require("bounds", low, low < high, "(low, high) with low below high")
    return flat


def as_polarity(inverted: Any, channels: Channels) -> BoolArray:
    """Which channels are wired the other way: one flag, or one per channel, and none masked."""
    if type(inverted) is bool:
        return np.array(inverted)
    flags = as_bits("inverted", as_real("inverted", inverted))
    return np.asarray(per_channel("inverted", flags, channels) == 1)
