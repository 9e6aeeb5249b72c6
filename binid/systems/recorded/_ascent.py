"""The one fitter: damped Newton steps on a model's likelihood, in few passes over the data."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from binid._core.status import Status
from binid._core.types import FloatArray
from binid.systems.recorded._model import Model
from binid.systems.recorded._rows import Stretches, row_count

# The information behind the last step, and the errors, is from no further away than this.
_DRIFT = 1e-3
# Below this many multiplications, the information matrix costs less than an extra pass.
_CHEAP = 2**20
# Such a fit takes one step more, to make its standard errors exact too, unless this step is so many
# times shorter than it need be.
_FINER = 10
# Marquardt's damping starts here, and moves by this factor: less wastes passes, more stalls.
_LEAST_DAMPING, _DAMPING_FACTOR = 1e-7, 10
# An ascent may take a step for each coordinate, and so many more; fewer if it may be lost on a
# ridge and only starts another. A step is shortened at most so many times.
_MOST_STEPS, _MOST_ROUGH_STEPS, _MOST_CUTS = 300, 40, 40
# A pass is slow if its step keeps this share of the last one's length. A new information matrix
# costs about as much as one pass for every so many columns.
_SLOW, _COLUMNS_PER_PASS = 0.4, 48
# A step may exceed the point's size by this length, and must bring this share of its foreseen gain.
_BOLDEST, _LEAST_RISE = 4, 1e-4
# More than so many steps that keep their length and gain less than this lead to infinity.
_MOST_CREEPING, _NO_GAIN = 3, 1e-7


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
        ridged = information
        if ridge:
            ridged = information.copy()
            ridged.flat[:: len(ridged) + 1] += ridge * information.diagonal() + 1e-40 * ridge
        factor, failed = scipy.linalg.lapack.dpotrf(ridged.T)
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
    count = row_count(rows)
    cheap, tolerance = count * model.size**2 < _CHEAP, model.tolerance(count, final)
    here = model.sums(rows, point, cheap or guess is None)
    information = guess if here.information is None else here.information
    assert information is not None
    status, last_length, creeping, slow, damping = Status.UNFINISHED, math.inf, 0, 0, 0.0
    drift = math.inf if here.information is None else 0
    for _ in range(model.size + (_MOST_STEPS if final or model.concave else _MOST_ROUGH_STEPS)):
        if here.likelihood > model.perfect(point, free):
            status = Status.SEPARATED
            break
        step = newton_step(information, here.score, free, damping)
        gain = float(step.dot(here.score))
        length, size = model.measure(point, step, gain)
        judged = length
        if damping:  # the next step may be longer, so the last must have been short too
            judged = max(length, last_length)
        elif cheap and final:
            judged = min(max(length, last_length), _FINER * length)
        if judged < max(tolerance, 1e-12 * size) and (drift < _DRIFT or not final):
            top, last = here.likelihood + gain / 2, model.moved(point, step)
            if top > -math.inf:
                status, point = Status.OK, last if model.admits(last) else point
            return Peak(point, top, here.score, information, status)
        creeping = creeping + (drift == 0) if gain < _NO_GAIN and length > last_length / 2 else 0
        if creeping > _MOST_CREEPING:
            status = Status.SEPARATED
            break
        shrinkage = length / last_length
        closing = final and length * (shrinkage or 0.1) < tolerance and drift + length >= _DRIFT
        slow = slow + (shrinkage > _SLOW) if drift else shrinkage > _SLOW
        refresh = cheap or closing or slow > model.size // _COLUMNS_PER_PASS
        share = min(1, (_BOLDEST + size) / length) if length else 1
        for _ in range(_MOST_CUTS):
            trial = model.moved(point, share * step)
            there = model.sums(rows, trial, refresh)
            rise = there.likelihood - here.likelihood
            if rise >= _LEAST_RISE * share * gain - 1e-12 * (1 + size + abs(here.likelihood)):
                break
            # The peak of the parabola through what is known.
            share *= min(0.5, max(0.1, share * gain / (2 * (share * gain - rise))))
        else:
            break
        if there.information is None:
            drift += share * length
        else:
            information, drift = there.information, 0
        if share < 1 and not model.concave:
            damping = max(damping * _DAMPING_FACTOR, _LEAST_DAMPING) / share
        else:
            damping = damping / _DAMPING_FACTOR if damping > _LEAST_DAMPING**2 else 0
        point, here, last_length = trial, there, length
    return Peak(point, here.likelihood, here.score, information, status)
