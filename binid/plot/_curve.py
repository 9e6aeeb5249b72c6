"""One response curve over its data."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from binid._core.checks import as_count, as_float
from binid._stats.binomial import binomial_interval
from binid.curves._curve_fit import CurveFit
from binid.plot._arguments import Channel, channel_index, require_type
from binid.plot._drawing import POINTS, error_bars, labelled_axes, with_status

# The widest ratio of levels whose axis has room for a label at each 1, 2 and 5.
_FEW_DECADES = 1000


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

    A single trial gets no interval, and a control is left out.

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
        The curve's name in the legend; by default the channel's label, or the model's name.
    ax
        The axes to draw on.
    """
    require_type("fit", fit, CurveFit)
    bins, confidence = as_count("bins", bins, 1), as_float("confidence", confidence, 0, 1)
    if index := channel_index(fit.ones.shape[1:], channel):
        fit = fit.channel(index)
    label = label or (f"{fit.model} fit" if fit.labels is None else str(fit.labels))
    tried = (fit.trials > 0) & ((fit.thresholds > 0) | (not fit.log))  # a control has no logarithm
    if not tried.any():
        raise ValueError("fit must hold a trial in this channel; it has none")
    levels = fit.thresholds[tried]
    ones, trials = (counts[tried].astype(np.float64) for counts in (fit.ones, fit.trials))
    grid = (np.geomspace if fit.log else np.linspace)(levels[0], levels[-1], POINTS)
    starts = np.unique(np.arange(bins) * len(levels) // bins)
    places = np.log(levels) if fit.log else levels
    moments, ones, trials = (np.add.reduceat(x, starts) for x in (places * trials, ones, trials))
    centres, shares = np.exp(moments / trials) if fit.log else moments / trials, ones / trials
    errors = abs(np.array(binomial_interval(ones, trials, confidence)) - shares)
    errors[:, trials == 1] = np.nan  # such a bar would span the axes

    ax = labelled_axes(ax, "threshold", "probability of a 1")
    (line,) = ax.plot(grid, fit.probability(grid), label=with_status(label, fit))
    error_bars(ax, centres, shares, errors, color=line.get_color(), alpha=0.7)
    ax.set(xscale="log" if fit.log else "linear", ylim=(-0.04, 1.04))
    if fit.log and levels[-1] <= _FEW_DECADES * levels[0]:
        digits = (1, 2, 5) if levels[-1] > 10 * levels[0] else range(1, 10)
        ax.xaxis.set(major_locator=LogLocator(subs=digits), minor_formatter=NullFormatter())
        ax.xaxis.set_major_formatter("{x:g}")
    ax.legend()
    return ax
