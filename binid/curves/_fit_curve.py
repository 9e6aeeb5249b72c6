"""Response curves from a trial log or a threshold scan."""

import math
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from binid._core.channels import per_channel
from binid._core.checks import as_choice, as_flag, as_floats, require, require_same_index
from binid._core.status import REASONS, Status
from binid._core.types import FloatArray, RealArray
from binid._core.workers import Workers, as_workers, map_tasks
from binid._stats.links import LINKS
from binid.curves._curve_fit import CurveFit
from binid.curves.fit._channels import CAUSES, REPORTED, fit_channels
from binid.curves.fit._counts import Pooling, condensed
from binid.curves.fit._curves import Curves, in_user_units, scan_of
from binid.curves.fit._points import Points, as_points, by_label, channel_blocks, errors_placed

# The counts in one task: milliseconds of work, so that Python's share of it is small.
_TASK = 2**17
_CAUSES = np.array([REASONS[Status.UNFINISHED], *CAUSES.values()], object)
_CLIPPED = "counts above the trials were clipped"
_LEFT_OUT = "levels beyond the rise were left out, since their plateau is not level"
_PARTIALS = np.array([_CLIPPED, _LEFT_OUT], object)

# Arrays with a row for each channel; or thresholds and trials that all share.
_Arrays: TypeAlias = dict[str, RealArray]


def _fit_block(
    points: Points,
    floor: FloatArray,
    lapse: FloatArray,
    pooling: Pooling,
    model: str,
    log: bool,
    out: _Arrays | None = None,
) -> _Arrays:
    """The fits of these channels, in `out` if that is given."""
    thresholds, trials, ones, extras = pooling.totals(points)
    scan = scan_of(thresholds.T, ones.T, trials.T, floor, lapse, model, log)
    status, reports, details = fit_channels(scan, extras, model == "isotonic")
    if model == "isotonic":
        fields: dict[str, Any] = dict(zip(REPORTED, reports.T, strict=True))
        counts = thresholds.T, ones.T, trials.T
        curves = Curves(model, log, *counts, **fields, status=status, details=details)
        reports[:, 0], reports[:, 1], status = curves.made_isotonic()
    if log:
        columns = dict(zip(REPORTED, reports.T, strict=True))
        for name, column in in_user_units(columns).items():
            columns[name][:] = column
    found = {"status": status, "reports": reports, "details": details}
    found |= {"thresholds": thresholds, "ones": ones, "trials": trials}
    for name, target in (out or {}).items():
        target[...] = found[name]
    return out or found


def _fit_all(
    points: Points,
    rates: list[FloatArray],
    options: tuple[Any, ...],
    workers: Workers,
    progress: bool,
) -> _Arrays:
    """`_fit_block` of all channels. Threads write their results in place."""
    shape, size = points.ones.shape[1:], _TASK // len(points.ones)
    channels = math.prod(shape)
    if channels <= max(size, 1):
        task: tuple[Any, ...] = (points, *rates, *options)
        return map_tasks(_fit_block, [task], 1, progress)[0] if progress else _fit_block(*task)

    def task_of(index: tuple[Any, ...], rows: slice) -> tuple[Any, ...]:
        return points.take(index), *(x[rows] if x.ndim else x for x in rates), *options

    # The first channel shows which arrays there are.
    whole = _fit_block(*task_of((*[0] * (len(shape) - 1), slice(1)), slice(1)))
    names = [name for name, x in whole.items() if x.ndim > 1 or name in ("status", "details")]
    whole |= {
        name: np.empty((channels, *whole[name].shape[1:]), whole[name].dtype) for name in names
    }
    tasks: list[tuple[Any, ...]] = []
    start = 0
    for index in channel_blocks(shape, size):
        rows = slice(start, start := start + points.ones[0][index].size)
        tasks.append((*task_of(index, rows), {name: whole[name][rows] for name in names}))
    for task, found in zip(tasks, map_tasks(_fit_block, tasks, workers, progress), strict=True):
        for name in names if found is not task[-1] else ():
            task[-1][name][...] = found[name]
    return whole


def _as_rate(name: str, value: ArrayLike | None, shape: tuple[int, ...]) -> FloatArray:
    """A floor or a lapse, for all channels or for each; NaN if it is not given."""
    if value is None:
        return np.array(np.nan)
    return per_channel(name, as_floats(name, value, 0, 1, "[)"), shape or 1)


def _causes(status: RealArray, details: RealArray, shape: tuple[int, ...]) -> dict[Status, Any]:
    raised, causes = np.bitwise_or.reduce(status), {}
    if raised & int(Status.MISFIT) or raised & int(Status.UNFINISHED):
        causes[Status.MISFIT] = causes[Status.UNFINISHED] = _CAUSES[details["cause"]].reshape(shape)
    if raised & int(Status.PARTIAL):
        causes[Status.PARTIAL] = _PARTIALS[details["left_out"].any(axis=1) * 1].reshape(shape)
    return causes


def fit_curve(
    thresholds: ArrayLike,
    ones: ArrayLike,
    trials: ArrayLike = 1,
    *,
    model: Literal["normal", "logistic", "gumbel", "isotonic"] = "normal",
    floor: ArrayLike | None = None,
    lapse: ArrayLike | None = None,
    log: bool = False,
    axis: int = 0,
    by: ArrayLike | None = None,
    inverted: bool = False,
    workers: Workers = 1,
    progress: bool = False,
) -> CurveFit:
    """Fit a response curve to each channel of a trial log or of k-of-n counts, and check it.

    Clean data get the plain maximum-likelihood curve. Stray answers get a floor or a lapse, a
    plateau that is not level is left out (`Status.PARTIAL`), and counts that refute the curve are a
    `Status.MISFIT`. A channel without a curve gets a `Status` and NaN, and disturbs no other.

    Parameters
    ----------
    thresholds
        (points,), or in the shape of `ones`. They come in any order, and levels may repeat.
    ones
        The bits, or the counts of ones, with the points along `axis` and channels along any other
        axes. A point that is masked here, in `thresholds` or in `trials` is left out. A count above
        its `trials` is clipped, unless these are 1; a channel with many such is a `MISFIT`.
    trials
        The trials behind each count: a scalar, (points,), or an array with the dimensions of `ones`
        that broadcasts against it.
    model
        The shape of F. "gumbel" is 1 − exp(−exp(z)), and with `log` Weibull's curve of shape
        1 / scale. "isotonic" is centred isotonic regression, which assumes only a rise.
    floor, lapse
        The probabilities of a one far below the location (0.5 in a two-choice task) and of a zero
        far above it, both after `inverted`. A number, or one per channel, fixes it. None fits it
        where the data call for one, and is 0 for an isotonic curve.
    log
        Whether the curve is one in ln(threshold). A threshold of 0 is then a control, which shows
        the floor.
    axis
        The axis of `ones` along which the points lie.
    by
        A label for each point of a long table. Each label gets a channel, named in `.labels`.
    inverted
        Whether `ones` counts signals above the threshold, so that it falls as that rises.
    workers
        Threads, or an executor, to share the channels among. The results do not depend on it.
    progress
        Whether to show a progress bar.

    Examples
    --------
    >>> fit = fit_curve([1, 2, 3, 4], [1, 6, 14, 19], 20)
    >>> round(fit.location, 3), round(fit.quantile(0.9).value, 1)
    (2.5, 3.7)
    """
    as_choice("model", model, (*LINKS, "isotonic"))
    log, inverted = as_flag("log", log), as_flag("inverted", inverted)
    workers, progress = as_workers(workers), as_flag("progress", progress)
    points, labels = as_points(thresholds, ones, trials, axis, log), None
    if axis % points.ones.ndim == 0:  # else a pandas index labels the channels
        require_same_index(thresholds=thresholds, ones=ones, trials=trials, by=by)
    if by is not None:
        points, labels = by_label(points, by)
    shape = points.ones.shape[1:]
    rates = [_as_rate("floor", floor, shape), _as_rate("lapse", lapse, shape)]
    if floor is not None and lapse is not None:
        require("floor + lapse", rates[0] + rates[1], rates[0] + rates[1] < 1, "below 1")
    with errors_placed(points.check):
        counts = condensed(points, workers)
        found = _fit_all(counts, rates, (Pooling(counts, inverted), model, log), workers, progress)
    fields: dict[str, Any] = dict(
        zip(REPORTED, found["reports"].T.reshape(-1, *shape), strict=True)
    )
    for name in "thresholds", "ones", "trials":
        array = found[name]
        fields[name] = array if array.ndim == 1 else array.T.reshape(-1, *shape)
    return CurveFit(
        **fields,
        status=found["status"].reshape(shape),
        model=model,
        log=log,
        labels=labels,
        _details=found["details"],
        _causes=_causes(found["status"], found["details"], shape),
    )
