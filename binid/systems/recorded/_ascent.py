"""The one fitter: damped Newton steps on a model's likelihood, in few passes over the data."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from binid._core.status import Status
from binid._core.types import FloatArray
from binid.systems.recorded._model import Model
from binid.systems.recorded._rows import Stretches, count_of

# The information behind the last step, and the errors, is from no further away than this.
_DRIFT = 1e-3
# Below this many multiplications, the information matrix costs less than an extra pass.
_CHEAP = 2**20
# Marquardt's damping starts here, and moves by this factor: less wastes passes, more stalls.
_LEAST_DAMPING, _DAMPING_FACTOR = 1e-7, 10


class Peak(NamedTuple):
    """Where an ascent ended: at the maximum, SEPARATED if there is none, or UNFINISHED."""

    point: FloatArray
    likelihood: float
    score: FloatArray
    information: FloatArray
    status: Status


def ridged_factor(information: FloatArray, ridge: float = 0.0) -> FloatArray:
    """The upper factor, with the diagonal raised by the share `ridge`, or as rounding demands."""
    while True:
        ridged = information.copy()
        if ridge:
            ridged.flat[:: len(ridged) + 1] += ridge * information.diagonal() + 1e-40 * ridge
        factor, failed = scipy.linalg.lapack.dpotrf(ridged.T, 0, 1, 1)
        if not failed or not ridge < math.inf:
            return np.asarray(factor)
        ridge = 100 * ridge or 1e-15


def newton_step(
    information: FloatArray, score: FloatArray, free: int, damping: float = 0.0
) -> FloatArray:
    """The step in the first `free` coordinates."""
    step = np.zeros(len(score))
    factor = ridged_factor(information[:free, :free], damping)
    step[:free] = scipy.linalg.lapack.dpotrs(factor, score[:free])[0]
    return step


def inverse_root(information: FloatArray, free: int) -> FloatArray:
    """R, where R Rᵀ is the inverse of the information in the first `free` coordinates."""
    root = np.zeros((len(information), free))
    root[:free] = scipy.linalg.lapack.dtrtri(ridged_factor(information[:free, :free]))[0]
    return root


def _secant_update(information: FloatArray, step: FloatArray, fall: FloatArray) -> FloatArray:
    """BFGS, for a `step` along which the score fell by `fall`."""
    foreseen = information @ step
    if not (fall @ step > 0 and foreseen @ step > 0):
        return information
    change = np.outer(fall, fall / (fall @ step)) - np.outer(foreseen, foreseen / (foreseen @ step))
    updated: FloatArray = information + change
    return updated


def climb(
    model: Model,
    rows: Stretches,
    point: FloatArray,
    free: int,
    final: bool,
    guess: FloatArray | None = None,
) -> Peak:
    """The maximum in the first `free` coordinates; only roughly, unless it is `final`.

    While a `guess` of the information serves, passes skip that matrix. Where the likelihood is not
    concave, a step that had to be shortened damps the next, as in Levenberg–Marquardt.
    """
    count = count_of(rows)
    cheap, tolerance = count * model.size**2 < _CHEAP, model.tolerance(count, final)
    here = model.sums(rows, point, cheap or guess is None)
    information = guess if here.information is None else here.information
    assert information is not None
    status, last_length, creeping, slow, damping = Status.UNFINISHED, math.inf, 0, 0, 0.0
    drift = math.inf if here.information is None else 0
    for _ in range(model.size + (300 if final or model.concave else 40)):
        if here.likelihood > model.perfect(point, free):
            status = Status.SEPARATED
            break
        step = newton_step(information, here.score, free, damping)
        gain = float(step.dot(here.score))
        length, size = model.measure(point, step, gain)
        # A cheap fit takes one step more, which makes its standard errors exact too. So does a
        # damped one, whose next step may be longer.
        judged = max(length, last_length) if (cheap and final) or damping else length
        if judged < max(tolerance, 1e-12 * size) and (drift < _DRIFT or not final):
            top, last = here.likelihood + gain / 2, model.moved(point, step)
            if top > -math.inf:
                status, point = Status.OK, last if model.admits(last) else point
            return Peak(point, top, here.score, information, status)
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
            trial = model.moved(point, share * step)
            there = model.sums(rows, trial, refresh)
            rise = there.likelihood - here.likelihood
            if rise >= 1e-4 * share * gain - 1e-12 * (1 + size + abs(here.likelihood)):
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
        if share < 1 and not model.concave:
            damping = max(damping * _DAMPING_FACTOR, _LEAST_DAMPING) / share
        else:
            damping = damping / _DAMPING_FACTOR if damping > _LEAST_DAMPING**2 else 0
        point, here, last_length = trial, there, length
    return Peak(point, here.likelihood, here.score, information, status)
