"""Recorded runs by step: one channel, or all of them."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from binid._core.channels import per_channel
from binid._core.checks import as_floats
from binid._core.results import Estimate, History
from binid._core.types import FloatArray, IntArray
from binid.plot._arguments import Channel, channel_index, require_type
from binid.plot._drawing import POINTS, band, labelled_axes, with_status

_TRUTH_STYLE: dict[str, Any] = {"color": "k", "linestyle": "--", "linewidth": 0.8}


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
    index = channel_index(history.values.shape[1:], channel)
    values, low, high = (rows[:, *index] for rows in (history.values, history.low, history.high))
    truths = None if truth is None else as_floats("truth", truth)
    if truths is not None and truths.shape not in ((), values.shape):
        raise ValueError(f"truth must be a scalar or have shape {values.shape}; got {truths.shape}")
    rows = _visible_rows(len(values))
    steps = (rows + 1) * history.every

    ax = labelled_axes(ax, "step", "value")
    (line,) = ax.plot(steps, values[rows], label=with_status(label, estimate, index))
    band(ax, steps, low[rows], high[rows], line.get_color())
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

    ax = labelled_axes(ax, "step", "error" if offsets.ndim else "value")
    (line,) = ax.plot(steps, mean, label=label)
    ax.plot(steps, first, color=line.get_color(), linewidth=0.6)
    band(ax, steps, mean - deviation, mean + deviation, line.get_color())
    return _finish_steps(ax, level)


def _history(estimate: Estimate) -> History:
    require_type("estimate", estimate, Estimate)
    if estimate.history is None or not len(estimate.history.values):
        raise ValueError("estimate must hold recorded steps; pass record=True to the estimator")
    return estimate.history


def _visible_rows(count: int) -> IntArray:
    """Enough rows of a long history to fill a linear axis or a logarithmic one."""
    steps = np.concatenate([np.linspace(1, count, POINTS), np.geomspace(1, count, POINTS)])
    return np.unique(steps.round().astype(np.int64)) - 1


def _summary(values: FloatArray) -> tuple[float, float, float]:
    """The mean and deviation of the channels that have a value, and the value of the first."""
    known = values[np.isfinite(values)]
    return (known.mean(), known.std(), values[0]) if len(known) else (np.nan, np.nan, np.nan)


def _finish_steps(ax: Axes, truth: float | None) -> Axes:
    ax.set_xscale("log")
    if truth is not None:
        named = "truth" in ax.get_legend_handles_labels()[1]
        ax.axhline(truth, label=None if named else "truth", **_TRUTH_STYLE)
    ax.legend(loc="upper right")
    return ax
