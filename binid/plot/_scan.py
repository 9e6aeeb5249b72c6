"""The response curves of a whole chip."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from binid._core.status import Status
from binid._core.types import RealArray
from binid.curves._curve_fit import CurveFit
from binid.plot._arguments import require_type
from binid.plot._drawing import labelled_axes

# The share of channels at each end that the colours and histograms leave out as stray.
_STRAY = 0.005
_BINS = 60


def scan(fit: CurveFit, *, figure: Figure | None = None) -> dict[str, Axes]:
    """A whole chip at a glance: maps and histograms of location and scale, and the flags.

    Maps have the last axis of the channels across and the others down; a single axis is drawn as
    a row of points. The colours and histograms cover the middle 99% of the channels that are
    `OK` or `PARTIAL`.

    Parameters
    ----------
    fit
        From `fit_curve` or `CurveSearch`, with several channels.
    figure
        The figure to draw on.

    Returns
    -------
    dict
        The axes of "location", "scale" and "status", and of each with " counts" appended.
    """
    require_type("fit", fit, CurveFit)
    if not np.ndim(fit.status):
        raise ValueError("fit must have several channels; use curve for one")
    names: list[Any] = ["location", "scale", "status"]
    axes = (figure or plt.figure(figsize=(12, 6), dpi=150, layout="constrained")).subplot_mosaic(
        [names, [f"{name} counts" for name in names]],
        height_ratios=[3, 2],
    )
    for name in names[:2]:
        values = getattr(fit, name)
        good = values[(fit.status & ~Status.PARTIAL == 0) & np.isfinite(values)]
        low, high = np.quantile(good, [_STRAY, 1 - _STRAY]) if good.size else (0, 1)
        image = _channel_map(axes[name], name, values, vmin=low, vmax=high)
        axes[name].figure.colorbar(image, ax=axes[name], extend="both")
        counts = labelled_axes(axes[f"{name} counts"], name, "channels")
        counts.hist(good, _BINS, range=(low, high))
        counts.set_title(f"median {np.median(good):.4g}" if good.size else "")
    codes, kinds, tallies = np.unique(fit.status, return_inverse=True, return_counts=True)
    colors = [f"C{kind}" if code else "0.85" for kind, code in enumerate(codes)]
    style = {"cmap": ListedColormap(colors), "vmin": -0.5, "vmax": len(codes) - 0.5}
    _channel_map(axes["status"], "status", kinds.reshape(fit.status.shape), **style)
    labels, counts = [str(Status(code)) for code in codes], axes["status counts"]
    counts.bar_label(counts.barh(labels, tallies, color=colors, log=True), padding=2)
    counts.set(xlabel="channels", xlim=(0.5, 20 * tallies.max()))
    if fit.status.ndim == 1:
        axes["status"].set_yticks(range(len(codes)), labels)
    else:
        axes["location"].set_ylabel("row")  # further right it would seem to name a colour bar
    return axes


def _channel_map(ax: Axes, title: str, values: RealArray, **colors: Any) -> ScalarMappable:
    ax.set(title=title, xlabel="channel" if values.ndim == 1 else "column")
    if values.ndim == 1:
        # Outlines would double the time to draw the points.
        return ax.scatter(range(len(values)), values, 12, values, linewidths=0, **colors)
    rows = values.reshape(-1, values.shape[-1])
    return ax.imshow(rows, aspect="auto", interpolation="nearest", **colors)
