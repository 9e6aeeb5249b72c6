"""From a search's trips to its curve, by the read-out of `fit_curve`, and to its status."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from binid._core.ranges import blocks
from binid._core.status import REASONS, VALUE, Status
from binid._core.types import BoolArray, FloatArray, IntArray
from binid._core.workers import Workers, map_tasks
from binid._stats.links import LINKS
from binid.curves._curve_fit import CurveFit
from binid.curves._fit_curve import fit_curve
from binid.curves.fit._channels import REPORTED
from binid.curves.fit._curves import Curves, on_axis
from binid.curves.search._layout import SUMMARY, Rows, channels_in, trips_in
from binid.curves.search._posterior import PRIOR_MARGIN, summaries_of
from binid.curves.search._residuals import checked

# In nats, for a curve against one rate at every threshold. Below the first the bits do not follow
# the threshold, and below the second it is too early to say.
_NO_RISE, _RISE = -4, 1
# In nats, for a greater floor or lapse. The first puts those given in doubt, as chance does in
# about 1% of searches. From the second on, the greater ones are used.
_STRAYS_LIKELY, _STRAYS_SURE = 1, 4
# In errors. A location this far beyond a bound is out of range, and one this near may be.
_BEYOND, _NEAR = 1, 2.33
# A posterior piles up at an end of its prior if its median is within so many errors of it (a flat
# one has 1.47), and a scale beyond that end is believed if it fits better by so many nats.
_PILED, _SCALE_GAIN = 1.6, 3.5
# Chance passes these deviates in 0.05%, 1%, 2% and 1% of long searches.
_REFUTED, _JUMPED, _DRIFTED, _CORRELATED = 3.3, 3.0, 2.33, 2.33
# A task reads so many trips, and a channel costs as much as so many more: some 40 ms in all.
_TASK_TRIPS, _CHANNEL_TRIPS = 2**15, 50

_MISFITS = (
    "the counts do not have the model's shape, or it has moved: look at them, or try another model",
    "the scale lies above its range: pass a wider scale=, or wider bounds",
    "more answers stray than floor and lapse allow: raise them",
)
_AT_BOUNDS = (
    REASONS[Status.AT_BOUND],
    "the scale lies below its range, so it is only an upper limit: pass a lower scale=",
)


def _prior(channels: NDArray[Any]) -> list[FloatArray]:
    """The ends of the range of locations, and of that of scales."""
    origin, span = channels["origin"], channels["span"]
    scales = [span * np.exp(channels[name]) for name in ("least_log_scale", "greatest_log_scale")]
    return [origin - PRIOR_MARGIN * span, origin + (1 + PRIOR_MARGIN) * span, *scales]


def _status_of_location(
    fit: Curves, plain: Curves, channels: NDArray[Any], rise: FloatArray, noisy: BoolArray
) -> IntArray:
    """Whether there is a rise, and within the bounds. `plain` is the fit without a prior."""
    place, error = fit.location - channels["origin"], fit.location_stderr
    beyond = np.maximum(-place, place - channels["span"])
    agree, falls = (plain.status & int(flag) != 0 for flag in (Status.STUCK, Status.REVERSED))
    # A range of scales that is too low can make a true rise fit worse than none.
    outside, flat = beyond > _BEYOND * error, (rise < _NO_RISE) & ~noisy
    verdicts = {
        Status.UNIDENTIFIED | Status.UNFINISHED: fit.trials.max(axis=0) == 0,
        Status.STUCK: outside & agree,
        Status.REVERSED: (outside | flat) & falls,
        Status.OUT_OF_RANGE: outside,
        Status.UNIDENTIFIED: flat,
        Status.UNFINISHED: agree | (rise < _RISE),
        Status.AT_BOUND: beyond > -_NEAR * error,
    }
    return np.select(list(verdicts.values()), [int(flags) for flags in verdicts], 0)


def _outside_scales(
    fit: Curves, plain: Curves, prior: list[FloatArray], gain: FloatArray, strays: BoolArray
) -> tuple[BoolArray, BoolArray]:
    """Whether the counts call for a scale below its range, and for one above it.

    `plain` has this `gain` in log-likelihood. A wider curve also explains `strays`, and then need
    only fit as well as they do.
    """
    scale, reach = fit.scale, _PILED * fit.scale_stderr
    best = np.where(plain.status & int(Status.SEPARATED), 0, plain.scale)
    least, greatest = prior[2:]
    return (
        (gain > _SCALE_GAIN) & (best < least) & (scale - least <= reach),
        (gain > _SCALE_GAIN * ~strays) & (best > greatest) & (greatest - scale <= reach),
    )


def _read_block(rows: Rows, plain: Curves) -> dict[str, Any]:
    """The fields of these channels' `Curves`, and the places of their causes in the tables."""
    channels, prior = channels_in(rows), _prior(channels_in(rows))
    summary = summaries_of(rows, LINKS[plain.model], plain.log).view(SUMMARY)[:, 0]
    sure = summary["strays"] > _STRAYS_SURE
    *guesses, floor, lapse = np.where(sure, summary["raised"].T, summary["given"].T)
    fit = plain._replace(floor=floor, lapse=lapse).under_prior(np.array([*guesses, *prior]))
    thresholds, ones, trials = trips_in(rows)[:, : max(channels["trips"].max(), 1)]
    checks = checked(fit, np.asarray(on_axis(thresholds, plain.log)), ones, trials)
    # Until a rise is shown, a greater floor or lapse gains merely by making the curve flatter.
    strays = sure | (summary["strays"] > _STRAYS_LIKELY) & (summary["rise"] >= _RISE)
    gain = plain.log_likelihood - checks.log_likelihood
    steep, noisy = _outside_scales(fit, plain, prior, gain, strays)
    misshapen = (checks.shape > _REFUTED) | (plain.status & int(Status.MISFIT) != 0)
    moved = (checks.jump > _JUMPED) | (checks.drift > _DRIFTED) | (checks.correlation > _CORRELATED)
    # A curve held too wide leaves residuals with a pattern, which is no sign of change.
    doubts = (
        (strays | noisy | misshapen) * int(Status.MISFIT)
        | (moved & ~steep) * int(Status.UNSTEADY)
        | steep * int(Status.AT_BOUND)
    )
    status = _status_of_location(fit, plain, channels, summary["rise"], noisy)
    found = status & VALUE.voided_by == 0
    return {name: getattr(fit, name) for name in (*REPORTED, "details")} | {
        "status": status | found * doubts,
        # Without a location, only the prior would close an interval.
        "guesses": np.where(found, np.asarray(fit.guesses), np.nan),
        "misfit": np.where(noisy, 1, 2 * strays),
        "at_bound": steep * 1,
    }


def read_out(
    rows: Rows, model: str, log: bool, shape: tuple[int, ...], workers: Workers
) -> CurveFit:
    """The result for a snapshot, which this spoils."""
    channels = channels_in(rows)
    channels["trips"] += channels["steps"] > 0  # a trip that was cut short counts too
    thresholds, ones, trials = trips = trips_in(rows)[:, : max(channels["trips"].max(), 1)]
    np.copyto(thresholds, channels["low"], where=trials == 0)
    options: dict[str, Any] = {name: channels[name].reshape(shape) for name in ("floor", "lapse")}
    options |= {"model": model, "log": log, "workers": workers}
    plain = fit_curve(*trips.reshape(3, -1, *shape), **options)
    # The single bits of a search cannot vary more than their probability lets them.
    curves = plain._curves
    curves = curves._replace(dispersion=np.minimum(curves.dispersion, trials.max(axis=0)))
    size = _TASK_TRIPS // (_CHANNEL_TRIPS + len(ones))
    tasks = [(rows[a:b], curves.take(slice(a, b))) for a, b in blocks(0, len(rows), size)]
    parts = map_tasks(_read_block, tasks, workers)
    fields = {name: np.concatenate([x[name] for x in parts], axis=-1) for name in parts[0]}
    causes = {
        Status.MISFIT: np.array(_MISFITS, object)[fields["misfit"]].reshape(shape),
        Status.AT_BOUND: np.array(_AT_BOUNDS, object)[fields["at_bound"]].reshape(shape),
    }
    return plain._with(fields, causes)
