"""What a sensor is, and the way from any sensor to the `Source` that compiled loops read."""

import abc
import reprlib
from typing import Any, Protocol, TypeAlias

import scipy

from binid._core.channels import Channels
from binid.sensors._callables import LowLevelSource, PythonSource
from binid.sensors._source import BuiltIn, Source


class Sensor(Protocol):
    """What type checkers accept as a sensor: any callable from thresholds to bits."""

    def __call__(self, threshold: Any, /) -> Any:
        """1 where the signal is at or below `threshold`, which has the shape of the channels."""


AnySensor: TypeAlias = "Sensor | scipy.LowLevelCallable"


class WithChannels(abc.ABC):
    """A callable of binid's own that knows how many channels it answers for."""

    @property
    @abc.abstractmethod
    def channels(self) -> int: ...


def channels_of(sensor: AnySensor) -> Channels:
    """None for one channel, and for a sensor of the user's own."""
    return sensor.channels if isinstance(sensor, BuiltIn | WithChannels) else None


def as_source(sensor: AnySensor, channels: Channels) -> Source:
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
