"""The weights of a linear system from recorded bits."""

import dataclasses
import functools
import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import (
    NO_ANSWER,
    as_bits,
    as_flag,
    as_float,
    as_real,
    as_signal,
    require_finite,
)
from binid._core.counts import check_counts
from binid._core.status import Status
from binid._core.types import FloatArray, RealArray
from binid._core.workers import as_threads
from binid._stats.censored import TWO_SIDED, Seen
from binid._stats.factors import length
from binid._stats.links import as_link
from binid.linear._inputs import RegressorsLike, as_regressors, require_aligned, require_finite_rows
from binid.linear._lagged import as_gapped_signal
from binid.linear._regressors import Regressors
from binid.linear._weights import lags_of
from binid.systems.recorded import _verdicts as verdicts
from binid.systems.recorded._ascent import Peak, newton_step
from binid.systems.recorded._binary_fit import BinaryFit
from binid.systems.recorded._examination import Examination, examine
from binid.systems.recorded._linear_model import LinearModel
from binid.systems.recorded._outliers import huge_rows, margins
from binid.systems.recorded._report import deviations, shared_fields
from binid.systems.recorded._rows import finite_where_unanswered
from binid.systems.recorded._verdicts import MOST_WEIGHTS, Verdict, all_agree, doubt_scale

# A score is clear from so many standard deviations on, and a bit certain from so many scales.
_CLEAR, _CERTAIN = 3, 40

_SILENT = {Status.UNIDENTIFIED: "X is zero throughout"}
_NO_SCALE = {
    Status.UNIDENTIFIED: "the thresholds are zero or a combination of the columns of X, so they do"
    " not identify the scale: pass scale=, or vary them"
}


def _as_seen(link: int, bits: ArrayLike, trials: ArrayLike, samples: int, inverted: bool) -> Seen:
    trials = as_real("trials", trials)
    if trials.ndim == 0 and trials == 1:
        codes = as_signal("bits", as_bits("bits", bits, inverted=inverted), samples)
        return Seen(link, (2 * codes - 1) * (codes != NO_ANSWER))
    counts, mask = as_gapped_signal("bits", bits, samples)
    trials = as_signal("trials", trials, samples) if trials.ndim else trials
    answered = np.ones(samples, bool) if mask is None else ~mask
    try:
        check_counts(counts, trials, ~answered)
    except ValueError as error:
        raise ValueError(str(error).replace("ones", "bits", 1)) from None
    ones = np.where(answered, counts, 0).astype(np.float64)
    ones, zeros = (ones, trials * answered - ones)[:: -1 if inverted else 1]
    sides = np.where((ones > 0) & (zeros > 0), TWO_SIDED, np.sign(ones - zeros)).astype(np.int8)
    return Seen(link, sides, None, ones, zeros)


def _bit_count(seen: Seen, first: int) -> int:
    if seen.ones is None or seen.zeros is None:
        return int(np.count_nonzero(seen.sides[first:]))
    return int((seen.ones + seen.zeros)[first:] @ (seen.sides[first:] != 0))


def _as_thresholds(threshold: ArrayLike, X: Regressors) -> RealArray:
    thresholds = as_real("threshold", threshold)
    if thresholds.ndim == 0:
        return np.broadcast_to(as_float("threshold", threshold), X.samples)
    return as_signal("threshold", thresholds, X.samples)


def _unit(vector: FloatArray) -> FloatArray:
    return vector / length(vector)


def _void(X: Regressors, n: int, verdict: Verdict) -> BinaryFit:
    nothing = np.full(X.dim - X.intercept, np.nan)
    return BinaryFit(
        coef=nothing,
        direction=nothing,
        fitted_intercept=X.intercept,
        n=n,
        status=Status(sum(verdict)),
        _causes=verdict,
    )


def _doubt_scale(model: LinearModel, peak: Peak, n: int) -> Verdict | None:
    return doubt_scale(peak, lambda: model.maximize(0.0), n)


def _doubt_weights(model: LinearModel, peak: Peak, n: int) -> Verdict | None:
    """The fault of a fit with a given scale, if any."""
    precision = peak.point[-1]
    if peak.status == Status.SEPARATED:
        unbounded = precision == 0 or model.maximize(0.0).status == Status.SEPARATED
        return verdicts.UNBOUNDED if unbounded else None
    if precision:
        step = newton_step(peak.information, peak.score, model.size)
        # A clear score towards a much larger scale may be one towards a negative scale.
        suspect = step[-1] < -precision / 2 and step @ peak.score > _CLEAR**2
        if suspect and _doubt_scale(model, model.maximize(None), n) is verdicts.REVERSED:
            return verdicts.REVERSED
    return None


def _report(model: LinearModel, peak: Peak, n: int) -> BinaryFit:
    X, free, found = model.X, model.size - (model.scale is not None), Examination()
    if peak.status == Status.OK:
        found = examine(model, peak, free)
    scale, taps = model.scale_at(peak.point), X.dim - X.intercept
    steps = scale * deviations(model, peak, free, found)
    values, root = np.zeros(taps + 2), np.zeros((taps + 2, steps.shape[1]))
    loose = np.zeros(taps + 2, bool)
    values[: X.dim], values[-1] = model.coef_at(peak.point), scale
    root[: X.dim], root[-1] = model.whitening.matrix.dot(steps[:-1]), steps[-1]
    loose[: X.dim] = model.whitening.free
    return BinaryFit(
        **shared_fields(peak, found, values, root, loose),
        direction=_unit(values[:taps]),
        fitted_intercept=X.intercept,
        log_likelihood=peak.likelihood,
        n=n,
    )


def _fit(model: LinearModel) -> BinaryFit:
    X, scale, n = model.X, model.scale, _bit_count(model.seen, model.X.first)
    if model.size == 1:
        return _void(X, n, _SILENT)
    if scale is None and model.spread:
        peak = model.maximize(None)
        fault = _doubt_scale(model, peak, n)
    else:
        precision = model.spread / (scale or 1)
        if precision > verdicts.MOST_PRECISION:
            return _void(X, n, verdicts.DROWNED)
        peak = model.maximize(precision)
        fault = _doubt_weights(model, peak, n) or (_NO_SCALE if scale is None else None)
    if fault is None:
        return _report(model, peak, n)
    void = _void(X, n, fault)
    # Where the intercept absorbs the thresholds, or they are zero, the direction needs no scale.
    absorbed = np.abs(model.offset) * model.whitening.sizes
    taps = X.dim - X.intercept
    if model.spread or absorbed[:taps].sum() > 1e-9 * absorbed.sum():
        return void
    weights = -model.whitening.matrix @ peak.point[:-1]
    return dataclasses.replace(void, direction=_unit(weights[:taps]))


def _is_settled(fit: BinaryFit) -> bool:
    """Whether the fit is at a maximum, or truly explains every bit."""
    examined = not math.isnan(fit.p_value) and not fit.status & Status.NOT_UNIQUE
    return examined or (fit.status == Status.SEPARATED and fit.log_likelihood > -0.5)


def _fit_around_huge_rows(model: LinearModel, thresholds: RealArray) -> BinaryFit:
    """The fit to all rows, or to the others where a few huge ones would drown them."""
    X, seen, sides = model.X, model.seen, model.seen.sides
    found = None if model.spiky else _fit(model)
    if found and _is_settled(found):
        return found
    whole = functools.cache(lambda: found or _fit(model))
    huge, others = huge_rows(X, thresholds, sides, model.subsets[-1]), sides.copy()
    others[huge] = 0
    if not huge.size or all_agree(others[X.first :]):
        return whole()
    fewer = Seen(seen.link, others, None, seen.ones, seen.zeros)
    rest = _fit(LinearModel(X, thresholds, fewer, model.scale, model.threads))
    coef = np.append(rest.coef, rest.intercept)[: X.dim]
    # Rows that the others predict beyond doubt add nothing, so the two share their maximum.
    if np.all(margins(X, thresholds, sides, huge, coef) > _CERTAIN * np.nan_to_num(rest.scale)):
        return dataclasses.replace(rest, n=_bit_count(seen, X.first))
    # Where the others tell nothing, the huge rows are the signal, as with bursts amid silence.
    needed = Status.UNIDENTIFIED & rest.status and not Status.SEPARATED & whole().status
    if needed or _is_settled(whole()) or rest.status == whole().status:
        return whole()
    note = f"{len(huge)} of the rows, the first at index {huge[0]}, dwarf the rest and are left out"
    causes = {**(rest._causes or {}), Status.PARTIAL: note}
    return dataclasses.replace(rest, status=rest.status | Status.PARTIAL, _causes=causes)


def fit_binary(
    X: RegressorsLike,
    threshold: ArrayLike,
    bits: ArrayLike,
    *,
    trials: ArrayLike = 1,
    model: Literal["normal", "logistic", "gumbel"] = "normal",
    scale: float | None = None,
    intercept: bool = False,
    inverted: bool = False,
    workers: int = 1,
) -> BinaryFit:
    """Maximum-likelihood weights from bit = 1[x · coef + scale · noise ≤ threshold].

    The fit is tested against the bits: `MISFIT` keeps the weights, and `.reason` says what the
    model lacks. The errors allow for correlated and uneven noise where the bits show any. The
    ascent stops when Newton's step moves the prediction by less than 1e-4 of the scale, RMS.

    Parameters
    ----------
    X
        An (n, dim) array or a `Lagged` without poles, with at most 2,048 weights.
    threshold
        One level, or one per sample.
    bits
        One per sample. Masked bits, and those without a complete row, are left out; their
        thresholds, and their rows of an array, may be NaN.
    trials
        How often each row was tried, as one number or one per sample. `bits` then counts the ones.
    model
        The distribution of the noise.
    scale
        The noise's scale; for normal noise, its standard deviation. None estimates it, which
        takes thresholds that are not zero or any other combination of the columns of X.
    intercept
        Whether to fit a constant as well.
    inverted
        Whether a bit is 1 when the signal is above the threshold.
    workers
        The number of threads that share out the rows. The result does not depend on it.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, threshold = rng.normal(size=(50_000, 2)), rng.uniform(-2, 2, 50_000)
    >>> bits = X @ [1.0, -0.5] + rng.normal(0, 0.3, 50_000) <= threshold
    >>> fit_binary(X, threshold, bits).coef.round(1)
    array([ 1. , -0.5])
    """
    link, threads = as_link(model), as_threads(workers)
    scale = None if scale is None else as_float("scale", scale, 0)
    regressors = as_regressors(X, intercept)
    if regressors.poles:
        raise ValueError(
            f"X must have no poles, since a comparator does not reveal past outputs; got {X!r}"
        )
    if regressors.dim - regressors.intercept > MOST_WEIGHTS:
        raise ValueError(f"X must have at most {MOST_WEIGHTS} columns; got {regressors.dim}")
    thresholds = _as_thresholds(threshold, regressors)
    require_aligned(X, threshold=threshold, bits=bits, trials=trials)
    seen = _as_seen(link.code, bits, trials, regressors.samples, as_flag("inverted", inverted))
    thresholds = finite_where_unanswered(thresholds, seen.sides)
    if not regressors.taps and not seen.sides.all():
        rows = finite_where_unanswered(regressors.inputs.array, seen.sides)
        regressors = Regressors(rows, regressors.intercept)
    if all_agree(seen.sides[regressors.first :]):
        require_finite("threshold", thresholds, regressors.first)
        require_finite_rows(regressors)
        n = _bit_count(seen, regressors.first)
        fit = _void(regressors, n, verdicts.STUCK if n else verdicts.NO_ANSWERS)
    else:
        # Overflow and NaN are looked for where they matter, to name their cause.
        with np.errstate(all="ignore"):
            whole = LinearModel(regressors, thresholds, seen, scale, threads)
            fit = _fit_around_huge_rows(whole, thresholds)
    return fit if isinstance(X, np.ndarray) else dataclasses.replace(fit, **lags_of(X))
