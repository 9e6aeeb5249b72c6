"""The course of a fit to a checked record: search, polish, doubt and examine."""

import dataclasses
import math
from typing import NamedTuple

from binid._core.status import Status
from binid._core.workers import Workers
from binid.systems._system_estimate import SystemEstimate
from binid.systems.recorded import _verdicts as verdicts
from binid.systems.recorded._ascent import Peak
from binid.systems.recorded._examination import Examination, examine
from binid.systems.recorded._record import Record
from binid.systems.recorded._search import (
    Choices,
    Fit,
    ascend,
    candidates,
    choose,
    fit_quickly,
    head_of,
    likeliest,
    polished,
    with_curves,
)
from binid.systems.recorded._smooth import fit_smoothly
from binid.systems.recorded._system_model import NOISELESS, Orders, SystemModel
from binid.systems.recorded._system_report import report, void
from binid.systems.recorded._verdicts import Verdict, doubt_scale, evidence_for_scale

# With up to so many poles, one start nearly always finds the highest maximum.
_FEW_POLES = 2
# A maximum that is likelier by less than this log-likelihood is no better.
_SAME_MAXIMUM = 0.1
_TOO_FEW = {Status.UNIDENTIFIED: "the samples are too few for so many weights"}


class Request(NamedTuple):
    """The model that is asked for, and how to share out the work."""

    choices: Choices
    intercept: bool
    input_curve: int
    output_curve: int
    workers: Workers
    progress: bool


def _moved_to(record: Record, fit: Fit, keep_z: bool) -> Fit:
    """A climb from `fit` at the precision of `record`, with the same weights or the same z."""
    old, point = fit.model, fit.peak.point.copy()
    assert record.precision is not None
    if keep_z:
        for linear in old.b, old.state, old.constant:
            point[linear] *= point[-1] / record.precision
    point[-1] = record.precision
    model = SystemModel(record, old.orders, old.input_splines, old.output_spline)
    return ascend(model, len(record.levels), point, True)


def _doubt(fit: Fit, n: int) -> Verdict | None:
    """The fault of a fit with a free scale. Any sample with two ends is a ruler."""
    record = fit.model.record
    if record.seen.half_widths is not None:
        return None
    return doubt_scale(fit.peak, lambda: _moved_to(record.blind(), fit, True).peak, n)


def _examine(fit: Fit) -> Examination:
    (model, peak), given = fit, fit.model.record.precision is not None
    # What is left of exact values without noise is rounding, which follows no model.
    if peak.status == Status.SEPARATED or (model.record.exact and peak.point[-1] > NOISELESS):
        return Examination()
    return examine(model, peak, model.size - given)


def _search(record: Record, request: Request, stop: int) -> Fit:
    """The best maximum that the samples before `stop` lead to."""
    samples = len(record.levels)
    fits = candidates(record, stop, request.choices, request.workers, request.progress)
    fits = [with_curves(fit, stop, request.input_curve, request.output_curve) for fit in fits]
    if stop < samples:
        return choose([polished(fit, stop) for fit in fits])
    return polished(choose(fits), samples)


def _follows_drift(fit: Fit, other: Fit) -> bool:
    """Whether a refuted `fit` beats the `other` only by a pole that is bent to a change in time.

    That is one which lasts for much of the record, and yet does not halve the noise.
    """
    slow = [model.never_settles(peak.point) for model, peak in (fit, other)]
    return slow == [True, False] and bool(fit.peak.point[-1] < 2 * other.peak.point[-1])


def fit_record(record: Record, request: Request, has_ruler: bool) -> SystemEstimate:
    """The maximum-likelihood system. `has_ruler` says whether the levels could tell the scale."""
    # The models on the way leave much unexplained, for which a given scale would be far too small.
    loose = (
        dataclasses.replace(record, precision=None) if has_ruler and record.precision else record
    )
    largest, curved = request.choices.largest, request.input_curve or request.output_curve
    stop = head_of(loose, sum(largest.taps) + 2 * largest.poles)
    if not request.choices.fixed or largest.poles > _FEW_POLES or curved:
        return _conclude(record, _search(loose, request, stop), has_ruler)[0]
    quick = fit_quickly(loose, largest, stop)
    first, plain = _conclude(record, quick, has_ruler)
    # A lesser maximum leaves a residual that is correlated, or follows the input.
    if (first.ok and plain) or not largest.poles:
        return first
    thorough = _search(loose, request, stop)
    if thorough.peak.likelihood < quick.peak.likelihood + _SAME_MAXIMUM:
        return first
    second = _conclude(record, thorough, has_ruler)[0]
    return first if second.has(Status.MISFIT) and _follows_drift(thorough, quick) else second


def _conclude(record: Record, fit: Fit, has_ruler: bool) -> tuple[SystemEstimate, bool]:
    """The result, and whether the residual is white and even."""
    n = record.answers()
    verdict = _doubt(fit, n) if has_ruler else None
    if record.precision:
        if has_ruler:
            held = (_moved_to(record, fit, keep_z) for keep_z in (False, True)[: 1 + bool(verdict)])
            fit = likeliest(*held)
            verdict = None if verdict is verdicts.NO_RESPONSE else verdict
        elif fit.peak.status == Status.SEPARATED:
            verdict = verdicts.UNBOUNDED
    if record.exact and n < fit.model.size:
        verdict = _TOO_FEW
    if verdict:
        return void(fit.model.orders, record.intercept, n, verdict), False
    found = _examine(fit)
    return report(fit, found, n), found.root is None


def fit_record_smoothly(record: Record, orders: Orders, deviation: float) -> SystemEstimate:
    """The posterior mean of the taps, from a record whose first samples count too."""
    model, n = SystemModel(record, orders), record.answers()
    found = fit_smoothly(model, deviation)
    if record.precision is None and record.seen.half_widths is None:
        if not found.response**2 > evidence_for_scale(n):
            return void(orders, record.intercept, n, verdicts.NO_RESPONSE)
        if found.response < 0:
            return void(orders, record.intercept, n, verdicts.REVERSED)
    # The examination needs whole rows.
    first = orders.first
    record.seen.sides[:first] = 0
    model = SystemModel(dataclasses.replace(record, first=first), orders)
    likelihood, score, information = model.sums(model.subsets[-1], found.point)
    assert information is not None
    status = Status.OK if found.converged else Status.UNFINISHED
    fit = Fit(model, Peak(found.point, likelihood, score, information, status))
    tested = _examine(fit)
    if tested.fault and tested.fault.status == Status.UNFINISHED:  # the prior makes up for that
        tested = tested._replace(fault=None)
    result = report(fit, tested, n, calibrated=False)
    # Where the taps' own doubt outweighs the noise, the bits tell only the sum of the two.
    told = record.precision or found.share > 1 / 2
    return result if told else dataclasses.replace(result, scale=math.nan)
