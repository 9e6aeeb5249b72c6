"""The checks of a search's options."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from binid._core.channels import Channels, as_bounds, as_polarity, per_channel
from binid._core.checks import as_floats, require, unpair
from binid._core.types import FloatArray
from binid._stats.links import Link

# The prior's range of scales if none is given, in spans of the bounds.
_DEFAULT_SCALES = 2e-5, 0.5
# A range of scales is at least this wide in ln scale, so that one known scale has a grid too.
_NARROWEST = 1e-3
# Beyond these, in spans, a grid of doubles cannot hold the curve.
_SCALE_LIMITS = 1e-10, 1e3


def as_levels(levels: ArrayLike | None) -> FloatArray:
    """Distinct and rising; empty if any threshold may be asked for."""
    if levels is None:
        return np.empty(0)
    given = as_floats("levels", levels)
    distinct = np.unique(given)
    if given.ndim != 1 or len(distinct) < 2:
        raise ValueError(f"levels must be 1-D, with two that differ; got shape {given.shape}")
    return distinct


def _each(name: str, value: Any, channels: Channels, *limits: Any) -> FloatArray:
    return per_channel(name, as_floats(name, value, *limits), channels)


def _optional(name: str, value: Any, channels: Channels, *limits: float) -> FloatArray:
    return np.array(math.nan) if value is None else _each(name, value, channels, *limits)


def range_options(
    bounds: Any, levels: FloatArray, log: bool, scale: Any, channels: Channels
) -> dict[str, Any]:
    """The bounds and the prior."""
    if bounds is None and not len(levels):
        raise TypeError("bounds or levels must be given")
    low, high = as_bounds((levels[0], levels[-1]) if bounds is None else bounds, channels)
    name = "levels" if bounds is None else "bounds"
    require(name, low, not log or low > 0, "above 0 with log=True")
    if len(levels):
        require("levels", levels[0], levels[0] >= low, "within the bounds")
        require("levels", levels[-1], levels[-1] <= high, "within the bounds")
    origin, end = (np.log(low), np.log(high)) if log else (low, high)
    with np.errstate(over="ignore"):
        span = end - origin
    require(name, low, (span > 1e-300) & (span < 1e300), "between 1e-300 and 1e300 apart")
    least, greatest = (np.array(x) for x in _DEFAULT_SCALES)
    if scale is not None:
        ends = [_each("scale", x, channels, 0) for x in unpair("scale", scale)]
        require("scale", ends[0], ends[0] <= ends[1], "(low, high) with low at most high")
        least, greatest = (x / span for x in ends)
        rule = "within {:g} to {:g} times the span of the bounds".format(*_SCALE_LIMITS)
        require("scale", ends[0], least >= _SCALE_LIMITS[0], rule)
        require("scale", ends[1], greatest <= _SCALE_LIMITS[1], rule)
    ends = [np.log(least), np.log(greatest)]
    lacking = np.maximum(_NARROWEST - (ends[1] - ends[0]), 0)
    return {
        "low": low,
        "high": high,
        "origin": origin,
        "span": span,
        "least_log_scale": ends[0] - lacking / 2,
        "greatest_log_scale": ends[1] + lacking / 2,
    }


def curve_options(
    link: Link, floor: Any, lapse: Any, quantile: Any, inverted: Any, channels: Channels
) -> dict[str, Any]:
    """What is known of the curve, and what is sought."""
    rates = {
        name: _each(name, value, channels, 0, 1, "[)")
        for name, value in (("floor", floor), ("lapse", lapse))
    }
    both = rates["floor"] + rates["lapse"]
    require("floor + lapse", both, both < 1, "below 1")
    z = link.quantile(_optional("quantile", quantile, channels, 0, 1))
    return rates | {"z": z, "inverted": as_polarity(inverted, channels)}


def step_options(
    start: Any,
    max_step: Any,
    low: FloatArray,
    high: FloatArray,
    levels: FloatArray,
    channels: Channels,
) -> dict[str, Any]:
    """Where the search begins, and how far it may go at once."""
    if max_step is not None and start is None:
        raise ValueError("max_step needs start, a first threshold that is known to be safe")
    first, step = _optional("start", start, channels), _optional("max_step", max_step, channels, 0)
    if start is not None:
        require("start", first, (low <= first) & (first <= high), "within the bounds")
    if start is not None and len(levels):
        gaps = np.diff(levels)
        # Levels made by arithmetic may miss a typed number by a rounding.
        slack = 1e-9 * gaps.min()
        nearest = levels[np.searchsorted(levels[:-1] + gaps / 2, first)]
        require("start", first, abs(nearest - first) <= slack, "one of the levels")
        rule = f"at least the widest gap between levels, {gaps.max():g}"
        require("max_step", step, ~(step + slack < gaps.max()), rule)
        first, step = nearest, step + 2 * slack
    return {"start": first, "max_step": step}
