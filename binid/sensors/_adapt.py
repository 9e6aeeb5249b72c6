"""From any sensor to the `Source` that compiled loops read."""

import abc
import reprlib
from collections.abc import Callable
from typing import Any, TypeAlias

import scipy

from binid.sensors._callables import LowLevelSource, PythonSource
from binid.sensors._source import BuiltIn, Source

Sensor: TypeAlias = "Callable[[Any], Any] | scipy.LowLevelCallable"


class WithChannels(abc.ABC):
    """A callable of binid's own that knows how many channels it answers for."""

    @property
    @abc.abstractmethod
    def channels(self) -> int: ...


def channels_of(sensor: Sensor) -> int | None:
    """None for one channel, and for a sensor of the user's own."""
    return sensor.channels if isinstance(sensor, BuiltIn | WithChannels) else None


def as_source(sensor: Sensor, channels: int | None) -> Source:
    """The source of `sensor`, checked against an estimator's channels. Hold it with `with`."""
    # A subclass that changes what a call returns must be called.
    if isinstance(sensor, BuiltIn) and type(sensor).__call__ is BuiltIn.__call__:
        if not sensor._spreads and (sensor.channels or 1) != (channels or 1):
            raise ValueError(
                f"sensor must have the estimator's channels={channels}; it has {sensor.channels}"
            )
        return sensor
    if isinstance(sensor, scipy.LowLevelCallable):
        return LowLevelSource(sensor, channels)
    if not callable(sensor):
        raise TypeError(
            "sensor must be callable (wrap samples in RecordedSensor) or a scipy.LowLevelCallable; "
            f"got {reprlib.repr(sensor)}"
        )
    return PythonSource(sensor, channels)
