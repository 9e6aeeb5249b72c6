"""From a fit in a record's units to a `SystemEstimate` in the user's."""

import math
from typing import Any

import numpy as np

from binid._core.status import Status
from binid._core.types import FloatArray
from binid.systems._system_estimate import SystemEstimate
from binid.systems.recorded._examination import Examination
from binid.systems.recorded._excitation import responds, too_few_lines, undetermined
from binid.systems.recorded._report import deviations, shared_fields
from binid.systems.recorded._search import Fit
from binid.systems.recorded._system_model import Orders, SystemModel
from binid.systems.recorded._verdicts import Verdict

# A record rests at its mean input if that, or the response to it, is so many deviations from 0.
_OFF_CENTRE = 0.5
# A pole counts as on the unit circle if its time constant is so many records long.
_ENDLESS = 100

_NO_RESPONSE = "the output follows the input too little to tell poles: check the delay and the rig"
_INTEGRATES = (
    "a pole is on the unit circle, or too near to tell: an integrator, a drift, or a lack of "
    "intercept=True"
)


def _lags(orders: Orders) -> dict[str, Any]:
    taps, delay, poles = orders
    if len(taps) == 1:
        return {"taps": taps[0], "delay": delay[0], "poles": poles}
    return orders._asdict()


def void(orders: Orders, intercept: bool, n: int, verdict: Verdict) -> SystemEstimate:
    """A result without weights."""
    return SystemEstimate(
        coef=np.full(sum(orders.taps) + orders.poles, np.nan),
        fitted_intercept=intercept,
        n=n,
        status=Status(sum(verdict)),
        _causes=verdict,
        **_lags(orders),
    )


def _may_integrate(fit: Fit, feedback_root: FloatArray, n: int) -> bool:
    """Whether a pole is on the unit circle, or is slow and within its errors of 1."""
    model, point = fit.model, fit.peak.point
    if not model.never_settles(point):
        return False
    error = np.linalg.norm(feedback_root.sum(axis=0))
    return model.outlasts(point, _ENDLESS * n) or bool(1 - point[model.a].sum() < 2 * error)


def _curves(model: SystemModel, point: FloatArray, operating: float) -> dict[str, Any]:
    record, curves = model.record, dict[str, Any]()
    if splines := model.input_splines:
        weights, units = (
            point[model.f].reshape(len(splines), -1),
            (record.input_centres, record.input_units),
        )
        curves["_input_curves"] = tuple(zip(map(tuple, splines), weights, *units, strict=True))
    if output := model.output_spline:
        unit = record.unit * output.width(point)
        curves["_output_curve"] = tuple(output.spline), point[model.g], operating, unit
    return curves


def report(fit: Fit, found: Examination, n: int, calibrated: bool = True) -> SystemEstimate:
    """The result. Without `calibrated` errors, the peak's information is not used."""
    (model, peak), record, point = fit, fit.model.record, fit.peak.point
    dim, scale = model.a.stop, record.unit / point[-1]
    units = np.ones(dim)
    units[model.b] = np.repeat(record.unit / record.input_units, model.orders.taps)
    coef = units * point[:dim]
    # The linear block's steady response to the inputs' centres, and its derivatives.
    centres, damping = np.repeat(record.input_centres, model.orders.taps), 1 - coef[model.a].sum()
    operating = centres @ coef[model.b] / damping
    slopes = np.append(centres, np.full(model.poles, operating)) / damping
    lingering = record.unit * model.lingering(point)
    intercept = record.centre + record.unit * point[model.constant].sum() + lingering - operating
    loose, root = np.zeros(dim + 2, bool), np.full((dim + 2, 1), np.nan)
    if calibrated:
        steps = deviations(model, peak, model.size - (record.precision is not None), found)
        steps = np.concatenate([steps, np.zeros((len(steps), 1))], axis=1)
        root = np.empty((dim + 2, steps.shape[1]))
        root[:dim] = steps[:dim] * (units / point[-1])[:, None]
        root[dim] = scale * steps[model.constant].sum(axis=0) - slopes @ root[:dim]
        root[-1], root[dim, -1] = scale * steps[-1], lingering
        if not record.censored and record.precision is None:
            # The fit has taken up some of the noise.
            root *= math.sqrt(n / (n - model.size + 1))
            found = found._replace(freedom=min(found.freedom, n - model.size + 1))
        marked = undetermined(fit)
        loose[:dim], loose[dim] = marked[:dim], marked[model.constant].any()
    recursive = model.poles and peak.status != Status.SEPARATED
    if deaf := recursive and not responds(fit, n):
        loose[model.a] = True
    elif recursive and too_few_lines(fit, n):
        loose[:dim] = True
    fields = shared_fields(peak, found, np.append(coef, (intercept, scale)), root, loose)
    causes = {Status.NOT_UNIQUE: _NO_RESPONSE} if deaf else {}
    if recursive and _may_integrate(fit, root[model.a], n):
        fields["status"] |= Status.AT_BOUND
        causes[Status.AT_BOUND] = _INTEGRATES
    if causes:
        fields["_causes"] = {**(fields["_causes"] or {}), **causes}
    rest = abs(record.input_centres) > _OFF_CENTRE * record.input_units
    rest |= abs(operating) > _OFF_CENTRE * record.unit
    return SystemEstimate(
        **fields,
        **_lags(model.orders),
        **_curves(model, point, operating),
        rest=(rest * record.input_centres).squeeze(),
        fitted_intercept=record.intercept,
        log_likelihood=peak.likelihood - record.exact * math.log(record.unit),
        n=n,
    )
