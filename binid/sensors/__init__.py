"""Where bits come from."""

from binid.sensors._recorded import RecordedSensor
from binid.sensors._simulated import SimulatedSensor

__all__ = ["RecordedSensor", "SimulatedSensor"]
