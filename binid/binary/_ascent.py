"""Maximising the likelihood of one-bit regression in few passes over the data."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from binid._status import Status
from binid._typing import FloatArray
from binid.binary._basis import Rows
from binid.binary._bit_model import BitModel

# The last Newton step, as the RMS change of z. The estimate is then off by about its square.
_TOLERANCE = 1e-5
# Enough for a fit that only starts another.
_ROUGH = 1e-2
# Below this many multiplications, the information matrix costs less than an extra pass.
_CHEAP = 2**21


class Peak(NamedTuple):
    """Where an ascent ended: at the maximum, SEPARATED if there is none, or UNFINISHED."""

    point: FloatArray
    likelihood: float
    score: FloatArray
    information: FloatArray
    status: Status


def cholesky(information: FloatArray) -> FloatArray:
    """The upper factor, with the least ridge that rounding makes necessary."""
    ridge = 1e-16 * information.trace() + 1e-30
    while True:
        factor: FloatArray
        factor, failed = scipy.linalg.lapack.dpotrf(
            information + np.diag([ridge] * len(information))
        )
        if not failed or not ridge < math.inf:
            return factor
        ridge *= 100


def newton_step(information: FloatArray, score: FloatArray, free: int) -> FloatArray:
    """The step in the first `free` coordinates."""
    step = np.zeros(len(score))
    step[:free] = scipy.linalg.lapack.dpotrs(cholesky(information[:free, :free]), score[:free])[0]
    return step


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
    rows: Rows,
    point: FloatArray,
    free: int,
    tolerance: float,
    guess: FloatArray | None = None,
) -> Peak:
    """Damped Newton steps. While a `guess` of the information serves, passes skip that matrix."""
    cheap = sum(stop - start for start, stop in rows) * model.size**2 < _CHEAP
    here = model.sums(rows, point, cheap or guess is None)
    information = guess if here.information is None else here.information
    assert information is not None
    scalable = free == model.size or point[-1] == 0
    status, last_length, creeping = Status.UNFINISHED, math.inf, 0
    for _ in range(300):
        exact = here.information is not None
        # One bit on the wrong side costs log 2. Without any, larger weights always do better.
        if here.likelihood > (-0.5 if scalable else -1e-9):
            status = Status.SEPARATED
            break
        step = newton_step(information, here.score, free)
        length, gain = math.sqrt(step @ step), step @ here.score
        size = math.sqrt(point @ point)
        if length < max(tolerance, 1e-12 * size) and (exact or tolerance == _ROUGH):
            point, status = point + step, Status.OK
            if cheap and tolerance == _TOLERANCE:
                here = model.sums(rows, point, True)
                information = information if here.information is None else here.information
            break
        # Steps that keep their length and gain nothing lead to a maximum at infinity.
        creeping = creeping + 1 if gain < 1e-7 and length > last_length / 2 else 0
        if creeping > 3:
            status = Status.SEPARATED
            break
        shrinkage = length / last_length
        foreseen = length * (shrinkage or 0.1)
        refresh = cheap or shrinkage > 0.4 or (tolerance == _TOLERANCE and foreseen < tolerance)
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
        else:
            information = there.information
        point, here, last_length = point + share * step, there, length
    return Peak(point, here.likelihood, here.score, information, status)


def _is_plateau(peak: Peak, free: int) -> bool:
    """Whether the ascent ended only because some direction has no curvature left."""
    inverse = scipy.linalg.lapack.dtrtri(cholesky(peak.information[:free, :free]))[0]
    return bool(np.vdot(inverse, inverse) > 1e5 * (1 + peak.point @ peak.point))


def _cold_start(model: BitModel, rows: Rows, precision: float | None) -> FloatArray:
    """Zero; or, where the noise is known to be small, the fits for ever smaller noise."""
    point = np.zeros(model.size)
    if precision:
        stages = max(math.floor(math.log(precision, 4)), 0)
        point[-1] = precision / 4.0**stages
        for _ in range(stages):
            point = 4 * _climb(model, rows, point, model.size - 1, _ROUGH).point
    return point


def maximize(model: BitModel, precision: float | None) -> Peak:
    """The maximum with point[-1] held at `precision`, or free if that is None.

    Each sample of the rows gives the next a start and a guess of the information.
    """
    free = model.size - (precision is not None)
    peak = None
    for rows in model.samples:
        tolerance = _TOLERANCE if rows is model.samples[-1] else _ROUGH
        count = sum(stop - start for start, stop in rows)
        # Weights that ran away on a few of the rows would start the others badly.
        if peak is not None and peak.status == Status.SEPARATED and peak.likelihood <= -0.5:
            peak = None
        if peak is not None:
            guess = peak.information * count if peak.status == Status.OK else None
            peak = _climb(model, rows, peak.point, free, tolerance, guess)
        if peak is None or peak.status == Status.UNFINISHED:
            peak = _climb(model, rows, _cold_start(model, rows, precision), free, tolerance)
        if tolerance == _ROUGH:
            peak = peak._replace(information=peak.information / count)
    assert peak is not None
    if peak.status == Status.OK and _is_plateau(peak, free):
        return peak._replace(status=Status.SEPARATED)
    return peak
