"""Pictures of results.

Each function draws where it is told, or on a new figure, and returns its axes. This module
needs matplotlib, which the `plot` extra installs.
"""

import operator
from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import matplotlib.pyplot as plt
import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import ArrayLike

from binid._core.channels import per_channel
from binid._core.checks import as_count, as_float, as_floats
from binid._core.results import Estimate, History
from binid._core.status import Status
from binid._core.types import FloatArray, IntArray, RealArray
from binid._stats.binomial import binomial_interval
from binid.curves._curve_fit import CurveFit
from binid.grid._selection import Selection
from binid.linear._weights import Weights

__all__ = ["bode", "curve", "elimination", "ensemble", "scan", "taps", "trajectory"]

_BAND_OPACITY = 0.25
_TRUTH_STYLE: dict[str, Any] = {"color": "k", "linestyle": "--", "linewidth": 0.8}
# More than a figure has pixels across.
_POINTS = 2000
# The share of channels at each end that a scan's colours and histograms leave out as stray.
_STRAY = 0.005

# One channel's index, which is a tuple where the channels have a shape.
Channel: TypeAlias = int | tuple[int, ...] | None


class HasWeights(Protocol):
    """Any fit of a linear system."""

    @property
    def coef(self) -> FloatArray: ...


def trajectory(
    estimate: Estimate,
    *,
    channel: Channel = None,
    truth: ArrayLike | None = None,
    label: str = "estimate",
    ax: Axes | None = None,
) -> Axes:
    """The estimate after each step, inside the band of its interval.

    The band runs off the axes where an end is infinite, and is absent if no step has a finite one.

    Parameters
    ----------
    estimate
        From a run with `record=`.
    channel
        Which to draw, if the run has several.
    truth
        The true value, if it is known, or one for each recorded step.
    label
        The line's name in the legend, which adds any status other than OK.
    ax
        The axes to draw on.
    """
    history = _history(estimate)
    columns = _channel_picker(history.values.shape[1:], channel)
    values, low, high = (rows[:, *columns] for rows in (history.values, history.low, history.high))
    truths = None if truth is None else as_floats("truth", truth)
    if truths is not None and truths.shape not in ((), values.shape):
        raise ValueError(f"truth must be a scalar or have shape {values.shape}; got {truths.shape}")
    rows = _visible_rows(len(values))
    steps = (rows + 1) * history.every

    ax = _axes(ax, "step", "value")
    (line,) = ax.plot(steps, values[rows], label=_with_status(label, estimate, columns))
    _band(ax, steps, low[rows], high[rows], line.get_color())
    if truths is not None and truths.ndim:
        ax.plot(steps, truths[rows], label="truth", **_TRUTH_STYLE)
    return _finish_steps(ax, None if truths is None or truths.ndim else float(truths))


def ensemble(
    estimate: Estimate,
    *,
    truth: ArrayLike | None = None,
    label: str = "mean ± sd",
    ax: Axes | None = None,
) -> Axes:
    """A Monte Carlo study: the mean of the channels, their standard deviation, and the first one.

    Channels that end without a value are left out, and counted in the legend.

    Parameters
    ----------
    estimate
        From a run with `channels=` and `record=`.
    truth
        The true value, if it is known. With one per channel, the errors are drawn.
    label
        The mean's name in the legend.
    ax
        The axes to draw on.
    """
    history = _history(estimate)
    if history.values.ndim < 2:
        raise ValueError("estimate must come from a run with channels=; use trajectory for one")
    rows = _visible_rows(len(history.values))
    steps, offsets, level = (rows + 1) * history.every, np.zeros(()), None
    if truth is not None:
        truths = per_channel("truth", as_floats("truth", truth), history.values.shape[1:])
        offsets, level = (truths, 0.0) if truths.ndim else (offsets, float(truths))
    kept = np.isfinite(estimate.value).ravel()
    summaries = [_summary((history.values[row].ravel() - offsets)[kept]) for row in rows]
    mean, deviation, first = np.array(summaries).T
    if failed := np.count_nonzero(~kept):
        label += f" (without {failed} failed)"

    ax = _axes(ax, "step", "error" if offsets.ndim else "value")
    (line,) = ax.plot(steps, mean, label=label)
    ax.plot(steps, first, color=line.get_color(), linewidth=0.6)
    _band(ax, steps, mean - deviation, mean + deviation, line.get_color())
    return _finish_steps(ax, level)


def elimination(selection: Selection, *, channel: Channel = None, ax: Axes | None = None) -> Axes:
    """A bar for each threshold that lasts as long as it does in median elimination.

    The chosen one is dark. This is the chart of Figure 2 of Csáji and Weyer.

    Parameters
    ----------
    selection
        From `MedianElimination`, after at least one round.
    channel
        Which to draw, if the search has several.
    ax
        The axes to draw on.
    """
    _require_type("selection", selection, Selection)
    columns = _channel_picker(np.shape(selection.index), channel)
    rounds = [played for played in selection.rounds if played.survivors[:, *columns][0] >= 0]
    if not rounds:
        raise ValueError("selection must hold a finished round of MedianElimination; it has none")
    indices, levels = rounds[0].survivors[:, *columns], rounds[0].thresholds[:, *columns]
    lengths = np.zeros(len(levels))
    for played in rounds:
        pairs = np.broadcast_to(played.repetitions, np.shape(selection.index))[columns]
        lengths += pairs * np.isin(indices, played.survivors[:, *columns])
    chosen = indices == np.asarray(selection.index)[columns]
    gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
    heights = 0.75 * np.minimum(gaps[:-1], gaps[1:])
    corners = np.stack(
        [np.outer(lengths, [0, 1, 1, 0]), np.outer(heights, [-0.5, -0.5, 0.5, 0.5])], axis=-1
    )
    corners[..., 1] += levels[:, np.newaxis]

    ax = _axes(ax, "pairs of observations at each threshold", "threshold")
    for label, shade, bars in ("others", "0.72", ~chosen), ("chosen", "0.25", chosen):
        # The outline keeps a bar of a fine grid visible.
        outlined = PolyCollection(list(corners[bars]), color=shade, linewidth=0.5, label=label)
        outlined.sticky_edges.x[:] = [0]
        ax.add_collection(outlined)
    ax.autoscale_view()
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))  # counts written in full run together
    ax.legend()
    return ax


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
        From `fit_curve`.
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
    _require_type("fit", fit, CurveFit)
    bins, confidence = as_count("bins", bins, 1), as_float("confidence", confidence, 0, 1)
    if columns := _channel_picker(fit.ones.shape[1:], channel):
        fit = fit.channel(columns)
    tried = (fit.trials > 0) & ((fit.thresholds > 0) | (not fit.log))  # a control has no logarithm
    if not tried.any():
        raise ValueError("fit must hold a trial in this channel; it has none")
    levels = fit.thresholds[tried]
    ones, trials = (counts[tried].astype(np.float64) for counts in (fit.ones, fit.trials))
    grid = (np.geomspace if fit.log else np.linspace)(levels[0], levels[-1], _POINTS)
    starts = np.unique(np.arange(bins) * len(levels) // bins)
    moments, ones, trials = (np.add.reduceat(x, starts) for x in (levels * trials, ones, trials))
    shares = ones / trials
    errors = abs(np.array(binomial_interval(ones, trials, confidence)) - shares)
    label = label or f"{fit.model} fit"

    ax = _axes(ax, "threshold", "probability of a 1")
    (line,) = ax.plot(grid, fit.probability(grid), label=_with_status(label, fit))
    _error_bars(ax, moments / trials, shares, errors, color=line.get_color(), alpha=0.7)
    ax.set(xscale="log" if fit.log else "linear", ylim=(-0.04, 1.04))
    ax.legend()
    return ax


def scan(fit: CurveFit, *, figure: Figure | None = None) -> dict[str, Axes]:
    """A whole chip at a glance: maps and histograms of location and scale, and the flags.

    Maps have the last axis of the channels across and the others down; a single axis is drawn as
    a row of points. Only channels that are `OK` or `PARTIAL` set the ranges and fill the
    histograms.

    Parameters
    ----------
    fit
        From `fit_curve`, with several channels.
    figure
        The figure to draw on.

    Returns
    -------
    dict
        The axes of "location", "scale" and "status", and of each with " counts" appended.
    """
    _require_type("fit", fit, CurveFit)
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
        counts = _axes(axes[f"{name} counts"], name, "channels")
        counts.hist(good, 60, range=(low, high))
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
    return axes


def taps(
    fit: HasWeights,
    *,
    truth: ArrayLike | None = None,
    confidence: float = 0.95,
    label: str = "estimate",
    ax: Axes | None = None,
) -> Axes:
    """The weights of a linear system, with error bars if the fit has standard errors.

    A fit that has intervals instead, such as a confidence region, gets those. A weight whose bar
    is infinite gets a dotted line across the axes.

    Parameters
    ----------
    fit
        Anything with `.coef`, and perhaps `.stderr`.
    truth
        The true weights, if they are known.
    confidence
        The large-sample coverage of each bar by itself.
    label
        The weights' name in the legend.
    ax
        The axes to draw on.
    """
    if np.ndim(getattr(fit, "coef", 0)) != 1:
        raise TypeError(f"fit must have a vector of weights as .coef; got {type(fit).__name__}")
    coef, places = fit.coef, np.arange(len(fit.coef))
    errors = _critical(confidence) * getattr(fit, "stderr", np.full(len(coef), np.nan))
    if isinstance(fit, Weights) and fit.confidence < 1 and np.isnan(errors).all():
        errors = np.array([coef - fit.low, fit.high - coef])
    truths = None if truth is None else as_floats("truth", truth)
    if truths is not None and truths.shape != coef.shape:
        raise ValueError(f"truth must have shape {coef.shape}; got {truths.shape}")

    ax = _axes(ax, "tap", "weight")
    ax.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    label = _with_status(label, fit)
    color = _error_bars(ax, places, coef, np.where(np.isinf(errors), np.nan, errors), label=label)
    unbounded = places[np.isinf(np.atleast_2d(errors)).any(axis=0)]
    ax.vlines(unbounded, 0, 1, color, "dotted", transform=ax.get_xaxis_transform())
    if truths is not None:
        ax.plot(places, truths, "k_", markersize=9, label="truth")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend()
    return ax


def bode(
    fit: Weights,
    *,
    fs: float = 1.0,
    confidence: float = 0.95,
    label: str = "estimate",
    axes: Sequence[Axes] | None = None,
) -> Sequence[Axes]:
    """The gain and the phase of a fitted system by frequency, in bands if it has a covariance.

    A system with several inputs gets a line for each.

    Parameters
    ----------
    fit
        A fit of a `Lagged`, or from `fit_system` or `fit_periodic`.
    fs
        The sampling rate; by default, frequencies are in cycles per sample.
    confidence
        The large-sample coverage of the band at each frequency by itself.
    label
        The line's name in the legend.
    axes
        The two axes to draw on, which are returned.
    """
    if not isinstance(fit, Weights):
        raise TypeError(f"fit must be a fit of a linear system; got {type(fit).__name__}")
    fs, critical = as_float("fs", fs, 0), _critical(confidence)
    numerators, denominator = fit.to_ba()
    # From well below the slowest change that the lags can hold.
    cycles = np.geomspace(min(1e-3, 0.1 / len(denominator)), 0.5, _POINTS // 2)
    lagged = np.exp(-2j * np.pi * np.outer(cycles, np.arange(len(denominator))))
    feedback = lagged @ denominator
    if axes is None:
        axes = tuple(plt.subplots(2, sharex=True, layout="constrained")[1])
    gain, phase = _axes(axes[0], "", "gain (dB)"), _axes(axes[1], "frequency", "phase (°)")
    taps, delays = np.array([fit.taps, fit.delay]).reshape(2, -1)
    for place, numerator in enumerate(np.atleast_2d(numerators)):
        response = lagged @ numerator / feedback
        # The response's derivative in each weight, turned so that its real part changes the gain.
        slopes = np.zeros((len(cycles), len(fit.coef)), complex)
        slopes[:, taps[:place].sum() :][:, : taps[place]] = lagged[:, delays[place] :][
            :, : taps[place]
        ]
        slopes[:, taps.sum() :] = response[:, None] * lagged[:, 1 : fit.poles + 1]
        slopes *= (np.exp(-1j * np.angle(response)) / feedback)[:, None]
        size, angle = abs(response), np.degrees(np.unwrap(np.angle(response)))
        name = _with_status(f"{label}, input {place}" if len(taps) > 1 else label, fit)
        with np.errstate(divide="ignore", invalid="ignore"):
            along, across = (
                critical * np.sqrt(np.sum(part @ fit.cov * part, axis=1))
                for part in (slopes.real, slopes.imag)
            )
            levels = 20 * np.log10(np.maximum([size, size - along, size + along], 0))
            turn = np.degrees(np.where(across >= size, np.pi, np.arcsin(across / size)))
        for ax, (middle, low, high) in (gain, levels), (phase, (angle, angle - turn, angle + turn)):
            (line,) = ax.semilogx(fs * cycles, middle, label=name)
            _band(ax, fs * cycles, low, high, line.get_color())
    gain.legend()
    return axes


def _critical(confidence: float) -> float:
    return float(-scipy.special.ndtri((1 - as_float("confidence", confidence, 0, 1)) / 2))


def _channel_map(ax: Axes, title: str, values: RealArray, **colors: Any) -> ScalarMappable:
    ax.set_title(title)
    if values.ndim == 1:
        return _axes(ax, "channel", "").scatter(range(len(values)), values, 6, values, **colors)
    rows = values.reshape(-1, values.shape[-1])
    return ax.imshow(rows, aspect="auto", interpolation="nearest", **colors)


def _require_type(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a binid.{kind.__name__}; got {type(value).__name__}")


def _with_status(label: str, result: object, columns: tuple[Any, ...] = ()) -> str:
    status = Status(int(np.asarray(getattr(result, "status", 0))[columns]))
    return f"{label} ({status})" if status else label


def _history(estimate: Estimate) -> History:
    _require_type("estimate", estimate, Estimate)
    if estimate.history is None or not len(estimate.history.values):
        raise ValueError("estimate must hold recorded steps; pass record=True to the estimator")
    return estimate.history


def _channel_picker(shape: tuple[int, ...], channel: Channel) -> tuple[Any, ...]:
    """The index of one channel in a field of `shape`, which is () for a scalar result."""
    lengths = shape or (1,)
    named = f"the {' × '.join(map(str, lengths))} channels"
    if channel is None:
        if max(lengths) > 1:
            raise ValueError(f"channel must say which of {named} to draw; got None")
        channel = (0,) * len(lengths)
    index = tuple(map(operator.index, channel if isinstance(channel, tuple) else (channel,)))
    if len(index) != len(lengths) or not all(
        -n <= i < n for i, n in zip(index, lengths, strict=True)
    ):
        raise ValueError(f"channel must be the index of one of {named}; got {channel}")
    return index if shape else ()


def _visible_rows(count: int) -> IntArray:
    """Enough rows of a long history to fill a linear axis or a logarithmic one."""
    steps = np.concatenate([np.linspace(1, count, _POINTS), np.geomspace(1, count, _POINTS)])
    return np.unique(steps.round().astype(np.int64)) - 1


def _summary(values: FloatArray) -> tuple[float, float, float]:
    """The mean and deviation of the channels that have a value, and the value of the first."""
    known = values[np.isfinite(values)]
    return (known.mean(), known.std(), values[0]) if len(known) else (np.nan, np.nan, np.nan)


def _axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        _, ax = plt.subplots(layout="constrained")
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return ax


def _band(ax: Axes, steps: RealArray, low: FloatArray, high: FloatArray, color: Any) -> None:
    ends = np.concatenate([low, high])
    finite = ends[np.isfinite(ends)]
    if not len(finite):
        return
    # An infinite end is drawn far off, and must not stretch the axes.
    far, limits = 100 * (np.ptp(finite) or 1), ax.dataLim.frozen()
    lower, upper = np.clip([low, high], finite.min() - far, finite.max() + far)
    ax.fill_between(steps, lower, upper, color=color, alpha=_BAND_OPACITY, linewidth=0)
    ax.dataLim.set(limits)
    ax.update_datalim([(steps[0], finite.min()), (steps[-1], finite.max())])


def _finish_steps(ax: Axes, truth: float | None) -> Axes:
    ax.set_xscale("log")
    if truth is not None:
        named = "truth" in ax.get_legend_handles_labels()[1]
        ax.axhline(truth, label=None if named else "truth", **_TRUTH_STYLE)
    ax.legend(loc="upper right")
    return ax


def _error_bars(ax: Axes, x: RealArray, y: FloatArray, errors: FloatArray, **style: Any) -> Any:
    """Returns their colour."""
    return ax.errorbar(x, y, errors, fmt="o", markersize=3.5, linewidth=1, **style)[0].get_color()
