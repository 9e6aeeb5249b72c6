"""The weights of a linear system from recorded bits."""

import dataclasses
import functools
import math
from typing import Literal

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from binid._core.checks import (
    NO_ANSWER,
    as_bits,
    as_choice,
    as_flag,
    as_float,
    as_real,
    as_signal,
    require_finite,
)
from binid._core.status import Status
from binid._core.types import FloatArray, RealArray
from binid._stats.factors import length
from binid.linear._inputs import RegressorsLike, as_regressors, require_finite_rows
from binid.linear._regressors import Regressors
from binid.linear._weights import lags_of
from binid.systems.recorded._ascent import Peak, maximize, newton_step, ridged_factor
from binid.systems.recorded._binary_fit import BinaryFit
from binid.systems.recorded._model import BitModel
from binid.systems.recorded._offset import lacks_intercept
from binid.systems.recorded._outliers import huge_rows, margins

MOST_WEIGHTS = 2048

# Each way in which a fit can end without an ordinary maximum.
_NO_BITS = Status.UNIDENTIFIED, "every bit is masked"
_SILENT = Status.UNIDENTIFIED, "X is zero throughout"
_STUCK = Status.STUCK, "every bit agrees"
_NO_SCALE = (
    Status.UNIDENTIFIED,
    "the thresholds are zero or a combination of the columns of X, so they do not identify the"
    " scale: pass scale=, or vary them",
)
_NO_RESPONSE = (
    Status.UNIDENTIFIED,
    "the bits depend too little on the thresholds to identify the scale: pass scale=",
)
_DROWNED = Status.UNIDENTIFIED, "the given scale is below the rounding of the thresholds"
_REVERSED = Status.REVERSED, "ones get rarer as the threshold rises: try inverted=True"
_UNBOUNDED = (
    Status.SEPARATED | Status.UNIDENTIFIED,
    "X separates some zeros from the ones, so the best weights are infinite",
)
_REASONS = {
    Status.OK: "",
    Status.SEPARATED: "coef explains every bit without noise, and so do weights near it",
    Status.MISFIT: "the bits show an offset that the model lacks: pass intercept=True",
    Status.UNFINISHED: "the ascent stopped short of the maximum",
}


def _as_signs(bits: ArrayLike, X: Regressors, inverted: bool) -> NDArray[np.int8]:
    codes = as_signal("bits", as_bits("bits", bits, inverted=inverted), X.samples)
    signs: NDArray[np.int8] = (2 * codes - 1) * (codes != NO_ANSWER)
    return signs


def _as_thresholds(threshold: ArrayLike, X: Regressors) -> RealArray:
    thresholds = as_real("threshold", threshold)
    if thresholds.ndim == 0:
        return np.broadcast_to(as_float("threshold", threshold), X.samples)
    return as_signal("threshold", thresholds, X.samples)


def _unit(vector: FloatArray) -> FloatArray:
    return vector / length(vector)


def _void(X: Regressors, n: int, verdict: tuple[Status, str]) -> BinaryFit:
    nothing = np.full(X.dim - X.intercept, np.nan)
    return BinaryFit(
        coef=nothing,
        direction=nothing,
        fitted_intercept=X.intercept,
        n=n,
        status=verdict[0],
        _causes=dict.fromkeys(verdict[0], verdict[1]),
    )


def _doubt_scale(model: BitModel, peak: Peak, n: int) -> tuple[Status, str] | None:
    """The fault of a fit with a free scale, if any. It must beat one that ignores the dither."""
    enough = max(3.84, math.log(n))
    precision = peak.point[-1]
    wald = (precision * ridged_factor(peak.information)[-1, -1]) ** 2
    if peak.status != Status.OK or wald < 4 * enough:
        blind = maximize(model, 0.0)
        if blind.status == Status.SEPARATED:
            return _UNBOUNDED
        if 2 * (peak.likelihood - blind.likelihood) < enough:
            return _NO_RESPONSE
    return _REVERSED if precision < 0 else None


def _doubt_weights(model: BitModel, peak: Peak, n: int) -> tuple[Status, str] | None:
    """The fault of a fit with a given scale, if any."""
    precision = peak.point[-1]
    if peak.status == Status.SEPARATED:
        unbounded = precision == 0 or maximize(model, 0.0).status == Status.SEPARATED
        return _UNBOUNDED if unbounded else None
    if precision:
        step = newton_step(peak.information, peak.score, model.size)
        # A clear pull towards a much larger scale may be one towards a negative scale.
        suspect = step[-1] < -precision / 2 and step @ peak.score > 9
        if suspect and _doubt_scale(model, maximize(model, None), n) is _REVERSED:
            return _REVERSED
    return None


def _report(model: BitModel, peak: Peak, given: float | None, n: int) -> BinaryFit:
    whitening, weights, precision = model.whitening, peak.point[:-1], peak.point[-1]
    scale = model.spread / precision if given is None else given
    coef = model.offset - scale * (whitening.matrix @ weights)
    # The derivatives of (coef, scale) in the point, up to a factor of −scale.
    jacobian = np.zeros((len(coef) + 1, model.size))
    jacobian[:-1, :-1] = whitening.matrix
    free = model.size - (given is not None)
    if given is None:
        jacobian[:, -1] = np.append(-whitening.matrix @ weights, 1) / precision
    factor = ridged_factor(peak.information[:free, :free])
    whitened = scipy.linalg.lapack.dtrtrs(factor, jacobian[:, :free].T, trans=1)[0]
    errors = scale * np.hypot.reduce(whitened, axis=0, initial=0)
    errors[:-1][whitening.free] = np.inf
    taps = len(coef) - model.X.intercept
    return BinaryFit(
        coef=coef[:taps],
        stderr=errors[:taps],
        direction=_unit(coef[:taps]),
        intercept=coef[-1] if model.X.intercept else 0.0,
        intercept_stderr=errors[-2] if model.X.intercept else 0.0,
        scale=scale,
        scale_stderr=errors[-1],
        log_likelihood=peak.likelihood,
        n=n,
        status=peak.status | (Status.NOT_UNIQUE if whitening.free.any() else Status.OK),
        _causes=dict.fromkeys(peak.status, _REASONS[peak.status]),
    )


def _fit(model: BitModel, scale: float | None) -> BinaryFit:
    X, n = model.X, int(np.count_nonzero(model.signs[model.X.first :]))
    if model.size == 1:
        return _void(X, n, _SILENT)
    if scale is None and model.spread:
        peak = maximize(model, None)
        fault = _doubt_scale(model, peak, n)
        # Without a constant, the scale would grow to take up an offset.
        if not (fault or peak.status or X.intercept) and lacks_intercept(model, peak.point):
            peak = peak._replace(status=Status.MISFIT)
    else:
        precision = model.spread / (scale or 1)
        if precision > 1e15:
            return _void(X, n, _DROWNED)
        peak = maximize(model, precision)
        fault = _doubt_weights(model, peak, n) or (_NO_SCALE if scale is None else None)
    if fault is None:
        return _report(model, peak, scale, n)
    void = _void(X, n, fault)
    # Where the intercept absorbs the thresholds, or they are zero, the direction needs no scale.
    absorbed = np.abs(model.offset) * model.whitening.sizes
    taps = X.dim - X.intercept
    if model.spread or absorbed[:taps].sum() > 1e-9 * absorbed.sum():
        return void
    weights = -model.whitening.matrix @ peak.point[:-1]
    return dataclasses.replace(void, direction=_unit(weights[:taps]))


def _agree(signs: NDArray[np.int8]) -> bool:
    return bool(signs.min() >= 0 or signs.max() <= 0)


def _is_settled(fit: BinaryFit) -> bool:
    """Whether the fit is at a maximum, or truly explains every bit."""
    return fit.status in (Status.OK, Status.MISFIT) or (
        fit.status == Status.SEPARATED and fit.log_likelihood > -0.5
    )


def _fit_around_huge_rows(
    X: Regressors,
    thresholds: RealArray,
    signs: NDArray[np.int8],
    logistic: bool,
    scale: float | None,
) -> BinaryFit:
    """The fit to all rows, or to the others where a few huge ones would drown them."""
    model = BitModel(X, thresholds, signs, logistic)
    whole = functools.cache(lambda: _fit(model, scale))
    if not model.spiky and _is_settled(whole()):
        return whole()
    huge, others = huge_rows(X, thresholds, signs, model.samples[-1]), signs.copy()
    others[huge] = 0
    if not huge.size or _agree(others[X.first :]):
        return whole()
    rest = _fit(BitModel(X, thresholds, others, logistic), scale)
    coef = np.append(rest.coef, rest.intercept)[: X.dim]
    # Rows that the others predict beyond doubt add nothing, so the two share their maximum.
    if np.all(margins(X, thresholds, signs, huge, coef) > 40 * np.nan_to_num(rest.scale)):
        return dataclasses.replace(rest, n=rest.n + len(huge))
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
    model: Literal["normal", "logistic"] = "normal",
    scale: float | None = None,
    intercept: bool = False,
    inverted: bool = False,
) -> BinaryFit:
    """Maximum-likelihood weights from bit = 1[x · coef + scale · noise ≤ threshold].

    The ascent stops when Newton's step moves the prediction by less than 1e-4 of the scale, RMS,
    which leaves an error near the square of that. Data without a maximum get a `Status`, and
    `.reason` explains it.

    Parameters
    ----------
    X
        An (n, dim) array or a `Lagged` without poles, with at most 2,048 weights.
    threshold
        One level, or one per sample.
    bits
        One per sample. Masked bits, and those without a complete row, are left out.
    model
        The distribution of the noise, which is independent from sample to sample.
    scale
        The noise's scale; for normal noise, its standard deviation. None estimates it, which
        takes thresholds that are not zero or any other combination of the columns of X.
    intercept
        Whether to fit a constant as well.
    inverted
        Whether a bit is 1 when the signal is above the threshold.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, threshold = rng.normal(size=(50_000, 2)), rng.uniform(-2, 2, 50_000)
    >>> bits = X @ [1.0, -0.5] + rng.normal(0, 0.3, 50_000) <= threshold
    >>> fit_binary(X, threshold, bits).coef.round(1)
    array([ 1. , -0.5])
    """
    logistic = as_choice("model", model, ("normal", "logistic")) == "logistic"
    scale = None if scale is None else as_float("scale", scale, 0)
    regressors = as_regressors(X, intercept)
    if regressors.poles:
        raise ValueError(
            f"X must have no poles, since a comparator does not reveal past outputs; got {X!r}"
        )
    if regressors.dim - regressors.intercept > MOST_WEIGHTS:
        raise ValueError(f"X must have at most {MOST_WEIGHTS} columns; got {regressors.dim}")
    thresholds = _as_thresholds(threshold, regressors)
    signs = _as_signs(bits, regressors, as_flag("inverted", inverted))
    used = signs[regressors.first :]
    n = int(np.count_nonzero(used))
    if _agree(used):
        require_finite("threshold", thresholds, regressors.first)
        require_finite_rows(regressors)
        return _void(regressors, n, _STUCK if n else _NO_BITS)
    # Overflow and NaN are looked for where they matter, to name their cause.
    with np.errstate(all="ignore"):
        fit = _fit_around_huge_rows(regressors, thresholds, signs, logistic, scale)
    return dataclasses.replace(fit, **lags_of(X)) if regressors.taps else fit
