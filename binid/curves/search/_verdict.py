"""From a search's trips to its curve, by the read-out of `fit_curve`, and to its status."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from binid._core.ranges import blocks
from binid._core.status import REASONS, VALUE, Status
from binid._core.types import BoolArray, FloatArray, IntArray
from binid._core.workers import Workers, map_tasks
from binid._stats.links import LINKS
from binid.curves._curve_fit import _COUNTS, CurveFit
from binid.curves._fit_curve import fit_curve
from binid.curves.search._layout import SUMMARY, Rows, channels_in, trips_in
from binid.curves.search._posterior import PRIOR_MARGIN, summaries_of
from binid.curves.search._residuals import Counts, Curves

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
# Chance passes these deviates in 0.05%, 1% and 1% of long searches.
_REFUTED, _CHANGED, _CORRELATED = 3.3, 3.0, 2.33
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
    fit: CurveFit, plain: CurveFit, channels: NDArray[Any], rise: FloatArray, noisy: BoolArray
) -> IntArray:
    """Whether there is a rise, and within the bounds. `plain` is the fit without a prior."""
    place, error = fit._centre - channels["origin"], fit._centre_error
    beyond = np.maximum(-place, place - channels["span"])
    agree, falls = (plain._status & int(flag) != 0 for flag in (Status.STUCK, Status.REVERSED))
    # A range of scales that is too low can make a true rise fit worse than none.
    outside, flat = beyond > _BEYOND * error, (rise < _NO_RISE) & ~noisy
    verdicts = {
        Status.UNIDENTIFIED | Status.UNFINISHED: np.ravel(fit.trials.max(axis=0) == 0),
        Status.STUCK: outside & agree,
        Status.REVERSED: (outside | flat) & falls,
        Status.OUT_OF_RANGE: outside,
        Status.UNIDENTIFIED: flat,
        Status.UNFINISHED: agree | (rise < _RISE),
        Status.AT_BOUND: beyond > -_NEAR * error,
    }
    return np.select(list(verdicts.values()), [int(flags) for flags in verdicts], 0)


def _outside_scales(
    fit: CurveFit, plain: CurveFit, prior: list[FloatArray], gain: FloatArray, strays: BoolArray
) -> tuple[BoolArray, BoolArray]:
    """Whether the counts call for a scale below its range, and for one above it.

    `plain` has this `gain` in log-likelihood. A wider curve also explains `strays`, and then need
    only fit as well as they do.
    """
    scale, reach = np.ravel(fit.scale), _PILED * np.ravel(fit.scale_stderr)
    best = np.where(plain._status & int(Status.SEPARATED), 0, np.ravel(plain.scale))
    least, greatest = prior[2:]
    return (
        (gain > _SCALE_GAIN) & (best < least) & (scale - least <= reach),
        (gain > _SCALE_GAIN * ~strays) & (best > greatest) & (greatest - scale <= reach),
    )


def _under_prior(plain: CurveFit, summary: NDArray[Any], prior: list[FloatArray]) -> CurveFit:
    sure = summary["strays"][:, np.newaxis] > _STRAYS_SURE
    guesses = np.where(sure, summary["raised"], summary["given"])
    floor, lapse = guesses[:, -2:].T.reshape(2, *plain._shape)
    fit = dataclasses.replace(plain, floor=floor, lapse=lapse)
    return fit._under_prior(np.column_stack([guesses[:, :-2], *prior]), np.zeros(len(sure), int))


def _read_block(rows: Rows, model: str, log: bool, shape: tuple[int, ...]) -> CurveFit:
    channels, link = channels_in(rows), LINKS[model]
    channels["trips"] += channels["steps"] > 0  # a trip that was cut short counts too
    summary = summaries_of(rows, link, log).view(SUMMARY)[:, 0]
    thresholds, ones, trials = trips_in(rows)[:, : max(channels["trips"].max(), 1)]
    thresholds = np.where(trials > 0, thresholds, channels["low"])
    options: dict[str, Any] = {name: channels[name].reshape(shape) for name in ("floor", "lapse")}
    options |= {"model": model, "log": log}
    plain = fit_curve(*(x.reshape(-1, *shape) for x in (thresholds, ones, trials)), **options)
    fit = _under_prior(plain, summary, prior := _prior(channels))

    counts = Counts(link, np.log(thresholds) if log else thresholds, ones, trials)
    curves = Curves(fit._centre, *(np.ravel(x) for x in (fit.scale, fit.floor, fit.lapse)))
    checks = counts.checked(curves)
    strays = summary["strays"] > _STRAYS_LIKELY
    gain = np.ravel(plain.log_likelihood) - checks.log_likelihood
    steep, noisy = _outside_scales(fit, plain, prior, gain, strays)
    misshapen = (checks.shape > _REFUTED) | (plain._status & int(Status.MISFIT) != 0)
    # A curve held too wide leaves residuals with a pattern, which is no sign of change.
    unsteady = ((checks.change > _CHANGED) | (checks.correlation > _CORRELATED)) & ~steep
    doubts = (
        (strays | noisy | misshapen) * int(Status.MISFIT)
        | unsteady * int(Status.UNSTEADY)
        | steep * int(Status.AT_BOUND)
    )
    status = _status_of_location(fit, plain, channels, summary["rise"], noisy)
    found = status & VALUE.voided_by == 0
    causes = {
        Status.MISFIT: np.array(_MISFITS, object)[np.where(noisy, 1, 2 * strays)].reshape(shape),
        Status.AT_BOUND: np.array(_AT_BOUNDS, object)[steep * 1].reshape(shape),
    }
    # Without a location, only the prior would close an interval.
    guesses = np.where(found[:, np.newaxis], np.asarray(fit._guesses), np.nan)
    status = (status | found * doubts).reshape(shape)
    return dataclasses.replace(fit, status=status, _causes=causes, _guesses=guesses)


def _joined(fits: list[CurveFit], shape: tuple[int, ...]) -> CurveFit:
    """Blocks of flat channels, as one result."""
    depth = max(len(fit.ones) for fit in fits)

    def filled(fit: CurveFit, name: str) -> NDArray[Any]:
        counts = np.broadcast_to(getattr(fit, name).T, fit.ones.T.shape)
        fill = [(0, 0), (0, depth - len(fit.ones))]
        return np.pad(counts, fill, "edge" if name == "thresholds" else "constant")

    fields: dict[str, Any] = {}
    for name, first in vars(fits[0]).items():
        if name in _COUNTS:
            fields[name] = np.concatenate([filled(fit, name) for fit in fits]).T.reshape(-1, *shape)
        elif isinstance(first, np.ndarray):
            whole = np.concatenate([getattr(fit, name) for fit in fits])
            fields[name] = whole if name[0] == "_" else whole.reshape(shape)
    causes = [fit._causes or {} for fit in fits]
    fields["_causes"] = {
        flag: np.concatenate([x[flag] for x in causes]).reshape(shape) for flag in causes[0]
    }
    return dataclasses.replace(fits[0], **fields)


def read_out(
    rows: Rows, model: str, log: bool, shape: tuple[int, ...], workers: Workers
) -> CurveFit:
    """The result for a snapshot, which this spoils."""
    size = max(_TASK_TRIPS // (_CHANNEL_TRIPS + int(channels_in(rows)["trips"].max())), 1)
    if len(rows) <= size:
        return _read_block(rows, model, log, shape)
    tasks = [(rows[a:b], model, log, (b - a,)) for a, b in blocks(0, len(rows), size)]
    return _joined(map_tasks(_read_block, tasks, workers), shape)
