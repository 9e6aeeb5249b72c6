"""Maximising the likelihood of one-bit regression in few passes over the data."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from binid._core.status import Status
from binid._core.types import FloatArray
from binid.systems.recorded._model import BitModel
from binid.systems.recorded._rows import Stretches

# The last Newton step, as the RMS change of z. The estimate is then off by about its square.
_TOLERANCE = 1e-4
# The information behind that step, and the standard errors, is from no further away than this.
_DRIFT = 1e-3
# Enough for a fit that only starts another.
_ROUGH = 2e-2
# Below this many multiplications, the information matrix costs less than an extra pass.
_CHEAP = 2**20


class Peak(NamedTuple):
    """Where an ascent ended: at the maximum, SEPARATED if there is none, or UNFINISHED."""

    point: FloatArray
    likelihood: float
    score: FloatArray
    information: FloatArray
    status: Status


def ridged_factor(information: FloatArray) -> FloatArray:
    """The upper factor, with the least ridge that rounding makes necessary."""
    ridge = 1e-16 * information.trace() + 1e-30
    while True:
        factor, failed = scipy.linalg.lapack.dpotrf(
            information + np.diag([ridge] * len(information))
        )
        if not failed or not ridge < math.inf:
            return np.asarray(factor)
        ridge *= 100


def newton_step(information: FloatArray, score: FloatArray, free: int) -> FloatArray:
    """The step in the first `free` coordinates."""
    step = np.zeros(len(score))
    step[:free] = scipy.linalg.lapack.dpotrs(
        ridged_factor(information[:free, :free]), score[:free]
    )[0]
    return step


def _count(rows: Stretches) -> int:
    return sum(stop - start for start, stop in rows)


def _secant_update(information: FloatArray, step: FloatArray, fall: FloatArray) -> FloatArray:
    """BFGS, for a `step` along which the score fell by `fall`."""
    foreseen = information @ step
    if not (fall @ step > 0 and foreseen @ step > 0):
        return information
    change = np.outer(fall, fall / (fall @ step)) - np.outer(foreseen, foreseen / (foreseen @ step))
    updated: FloatArray = information + change
    return updated


def _climb(
    model: BitModel,
    rows: Stretches,
    point: FloatArray,
    free: int,
    final: bool,
    guess: FloatArray | None = None,
) -> Peak:
    """Damped Newton steps. While a `guess` of the information serves, passes skip that matrix."""
    cheap = _count(rows) * model.size**2 < _CHEAP
    # A single row that runs away must still count as a step.
    tolerance = min(_TOLERANCE, 0.05 / math.sqrt(_count(rows))) if final else _ROUGH
    here = model.sums(rows, point, cheap or guess is None)
    information = guess if here.information is None else here.information
    assert information is not None
    scalable = free == model.size or point[-1] == 0
    status, last_length, creeping, slow = Status.UNFINISHED, math.inf, 0, 0
    drift = math.inf if here.information is None else 0
    for _ in range(300 + model.size):
        # One bit on the wrong side costs log 2. Without any, larger weights always do better.
        if here.likelihood > (-0.5 if scalable else -1e-9):
            status = Status.SEPARATED
            break
        step = newton_step(information, here.score, free)
        length, gain = math.sqrt(step @ step), float(step @ here.score)
        size = math.sqrt(point @ point)
        # A cheap fit takes one step more, which makes its standard errors exact too.
        judged = max(length, last_length) if cheap and final else length
        if judged < max(tolerance, 1e-12 * size) and (drift < _DRIFT or not final):
            return Peak(
                point + step, here.likelihood + gain / 2, here.score, information, Status.OK
            )
        # Steps that keep their length and gain nothing lead to a maximum at infinity.
        creeping = creeping + (drift == 0) if gain < 1e-7 and length > last_length / 2 else 0
        if creeping > 3:
            status = Status.SEPARATED
            break
        shrinkage = length / last_length
        closing = final and length * (shrinkage or 0.1) < tolerance and drift + length >= _DRIFT
        # The more columns, the more slow passes one information matrix is worth.
        slow = slow + (shrinkage > 0.4) if drift else shrinkage > 0.4
        refresh = cheap or closing or slow > model.size // 48
        share = min(1, (4 + size) / length) if length else 1
        for _ in range(40):
            there = model.sums(rows, point + share * step, refresh)
            rise = there.likelihood - here.likelihood
            if rise >= 1e-4 * share * gain - 1e-12 * (1 + size - here.likelihood):
                break
            # The peak of the parabola through what is known.
            share *= min(0.5, max(0.1, share * gain / (2 * (share * gain - rise))))
        else:
            break
        if there.information is None:
            information = _secant_update(information, share * step, here.score - there.score)
            drift += share * length
        else:
            information, drift = there.information, 0
        point, here, last_length = point + share * step, there, length
    return Peak(point, here.likelihood, here.score, information, status)


def _least_curvature(peak: Peak, free: int) -> float:
    """About the smallest eigenvalue of the information."""
    inverse = scipy.linalg.lapack.dtrtri(ridged_factor(peak.information[:free, :free]))[0]
    return float(1 / np.vdot(inverse, inverse))


def _confirm(model: BitModel, peak: Peak, free: int) -> Peak:
    """An ascent also ends where a direction has no curvature left, or none above rounding."""
    least, rounding = _least_curvature(peak, free), 1e-14 * peak.information[:free, :free].trace()
    # Rounding in the raw sums can pass for curvature, so anything near it is summed again.
    if not model.delicate and least < 100 * rounding * model.whitening.condition:
        model.delicate = True
        return _confirm(model, _climb(model, model.samples[-1], peak.point, free, True), free)
    if least < max(rounding, 1e-5 / (1 + peak.point @ peak.point)):
        return peak._replace(status=Status.SEPARATED)
    return peak


def _cold_start(model: BitModel, rows: Stretches, precision: float | None) -> FloatArray:
    """Zero; or, where the noise is known to be small, the fits for ever smaller noise."""
    point = np.zeros(model.size)
    if precision:
        stages = max(math.floor(math.log(precision, 4)), 0)
        point[-1] = precision / 4.0**stages
        for _ in range(stages):
            point = 4 * _climb(model, rows, point, model.size - 1, False).point
    return point


def maximize(model: BitModel, precision: float | None) -> Peak:
    """The maximum with point[-1] held at `precision`, or free if that is None.

    Each sample of the rows gives the next a start and a guess of the information.
    """
    free = model.size - (precision is not None)
    peak = None
    for rows in model.samples:
        final, count = rows is model.samples[-1], _count(rows)
        # Weights that ran away on a few of the rows would start the others badly.
        if peak is not None and peak.status == Status.SEPARATED and peak.likelihood <= -0.5:
            peak = None
        if peak is not None:
            guess = peak.information * count if peak.status == Status.OK else None
            peak = _climb(model, rows, peak.point, free, final, guess)
        if peak is None or peak.status == Status.UNFINISHED:
            peak = _climb(model, rows, _cold_start(model, rows, precision), free, final)
        if not final:
            peak = peak._replace(information=peak.information / count)
    assert peak is not None
    return peak if peak.status == Status.SEPARATED else _confirm(model, peak, free)
