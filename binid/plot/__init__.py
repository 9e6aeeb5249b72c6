"""Pictures of results.

Each function draws where it is told, or on a new figure, and returns its axes. This package
needs matplotlib, which the `plot` extra installs.
"""

from binid._core.public import publish as _publish
from binid.plot._bode import bode
from binid.plot._curve import curve
from binid.plot._elimination import elimination
from binid.plot._scan import scan
from binid.plot._taps import taps
from binid.plot._trajectory import ensemble, trajectory

__all__ = ["bode", "curve", "elimination", "ensemble", "scan", "taps", "trajectory"]

_publish(globals())
