"""One response curve over its data."""

import numpy as np
from matplotlib.axes import Axes

from binid._core.checks import as_count, as_float
from binid._stats.binomial import binomial_interval
from binid.curves._curve_fit import CurveFit
from binid.plot._arguments import Channel, channel_index, require_type
from binid.plot._drawing import POINTS, error_bars, labelled_axes, with_status


def curve(
    fit: CurveFit,
    *,
    channel: Channel = None,
    bins: int = 30,
    confidence: float = 0.95,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A fitted response curve over the observed shares of ones, with their exact intervals.

    Parameters
    ----------
    fit
        From `fit_curve` or `CurveSearch`.
    channel
        Which to draw, if the fit has several.
    bins
        With more levels than this, neighbours are pooled into as many points.
    confidence
        Of each error bar.
    label
        The curve's name in the legend; by default that of its model.
    ax
        The axes to draw on.
    """
    require_type("fit", fit, CurveFit)
    bins, confidence = as_count("bins", bins, 1), as_float("confidence", confidence, 0, 1)
    if index := channel_index(fit.ones.shape[1:], channel):
        fit = fit.channel(index)
    tried = (fit.trials > 0) & ((fit.thresholds > 0) | (not fit.log))  # a control has no logarithm
    if not tried.any():
        raise ValueError("fit must hold a trial in this channel; it has none")
    levels = fit.thresholds[tried]
    ones, trials = (counts[tried].astype(np.float64) for counts in (fit.ones, fit.trials))
    grid = (np.geomspace if fit.log else np.linspace)(levels[0], levels[-1], POINTS)
    starts = np.unique(np.arange(bins) * len(levels) // bins)
    moments, ones, trials = (np.add.reduceat(x, starts) for x in (levels * trials, ones, trials))
    shares = ones / trials
    errors = abs(np.array(binomial_interval(ones, trials, confidence)) - shares)
    label = label or f"{fit.model} fit"

    ax = labelled_axes(ax, "threshold", "probability of a 1")
    (line,) = ax.plot(grid, fit.probability(grid), label=with_status(label, fit))
    error_bars(ax, moments / trials, shares, errors, color=line.get_color(), alpha=0.7)
    ax.set(xscale="log" if fit.log else "linear", ylim=(-0.04, 1.04))
    ax.legend()
    return ax
