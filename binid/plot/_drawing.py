"""The axes, bands, bars and labels that the pictures share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from binid._core.status import Status
from binid._core.types import FloatArray, RealArray

# More than a figure has pixels across.
POINTS = 2000
_BAND_OPACITY = 0.25
# How many times the range of its finite ends a band reaches where it is infinite.
_FAR = 100


def labelled_axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        _, ax = plt.subplots(layout="constrained")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def with_status(label: str, result: object, index: tuple[Any, ...] = ()) -> str:
    status = Status(int(np.asarray(getattr(result, "status", 0))[index]))
    return f"{label} ({status})" if status else label


def band(ax: Axes, x: RealArray, low: FloatArray, high: FloatArray, color: Any) -> None:
    ends = np.concatenate([low, high])
    finite = ends[np.isfinite(ends)]
    if not len(finite):
        return
    # An infinite end is drawn far off, and must not stretch the axes.
    far, limits = _FAR * (np.ptp(finite) or 1), ax.dataLim.frozen()
    lower, upper = np.clip([low, high], finite.min() - far, finite.max() + far)
    ax.fill_between(x, lower, upper, color=color, alpha=_BAND_OPACITY, linewidth=0)
    ax.dataLim.set(limits)
    ax.update_datalim([(x[0], finite.min()), (x[-1], finite.max())])


def error_bars(ax: Axes, x: RealArray, y: FloatArray, errors: FloatArray, **style: Any) -> Any:
    """Returns their colour."""
    return ax.errorbar(x, y, errors, fmt="o", markersize=3.5, linewidth=1, **style)[0].get_color()
