"""Checks of what the pictures are given."""

from typing import Any, TypeAlias

import scipy

from binid._core.checks import as_count, as_float

# One channel's index, which is a tuple where the channels have a shape.
Channel: TypeAlias = int | tuple[int, ...] | None


def require_type(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a binid.{kind.__name__}; got {type(value).__name__}")


def channel_index(shape: tuple[int, ...], channel: Channel) -> tuple[Any, ...]:
    """The index of one channel in a field of `shape`, which is () for a scalar result."""
    lengths = shape or (1,)
    named = f"the {' × '.join(map(str, lengths))} channels"
    if channel is None:
        if max(lengths) > 1:
            raise ValueError(f"channel must say which of {named} to draw; got None")
        channel = (0,) * len(lengths)
    places = channel if isinstance(channel, tuple) else (channel,)
    index = tuple(as_count("channel", place, -max(lengths)) for place in places)
    if len(index) != len(lengths) or not all(
        -n <= i < n for i, n in zip(index, lengths, strict=True)
    ):
        raise ValueError(f"channel must be the index of one of {named}; got {channel}")
    return index if shape else ()


def critical_value(confidence: float) -> float:
    return float(-scipy.special.ndtri((1 - as_float("confidence", confidence, 0, 1)) / 2))
