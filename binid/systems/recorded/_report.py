"""From the maximum of a likelihood to the fields that every fit to a record has."""

import math
from typing import Any

import numpy as np
import scipy

from binid._core.status import Status
from binid._core.types import BoolArray, FloatArray
from binid.systems.recorded._ascent import Peak, inverse_root
from binid.systems.recorded._examination import Examination
from binid.systems.recorded._model import Model
from binid.systems.recorded._verdicts import CAUSES

_CONFIDENCE = 0.95


def deviations(model: Model, peak: Peak, free: int, found: Examination) -> FloatArray:
    """R, where R Rᵀ is the covariance in the coordinates of `Model.relative`."""
    if found.root is not None:
        return found.root
    return model.relative(peak.point, inverse_root(peak.information, free))


def shared_fields(
    peak: Peak, found: Examination, values: FloatArray, root: FloatArray, loose: BoolArray
) -> dict[str, Any]:
    """`values` are the weights, the intercept and the scale, and root rootᵀ their covariance.

    `loose` marks the values that the data leave undetermined.
    """
    status, causes = peak.status, CAUSES
    if found.fault:
        status |= found.fault.status
        causes = {**CAUSES, found.fault.status: found.fault.cause}
    if Status.UNFINISHED in status:
        root = np.full_like(root, np.nan)
    coef, errors, cov = values[:-2], np.hypot.reduce(root, axis=1), root[:-2].dot(root[:-2].T)
    if np.count_nonzero(loose):
        status |= Status.NOT_UNIQUE
        errors[loose] = cov[loose[:-2]] = cov[:, loose[:-2]] = np.inf
    fields = {
        "coef": coef,
        "stderr": errors[:-2],
        "cov": cov,
        "intercept": values[-2],
        "intercept_stderr": errors[-2],
        "scale": values[-1],
        "scale_stderr": errors[-1],
        "p_value": found.p_value,
        "status": status,
        "_causes": causes if status else None,
    }
    if status in (Status.OK, Status.NOT_UNIQUE) and not math.isnan(errors[0]):
        tail = (1 - _CONFIDENCE) / (2 * len(coef))
        radius = -scipy.special.stdtrit(found.freedom, tail) * errors[:-2]
        fields |= {"low": coef - radius, "high": coef + radius, "confidence": _CONFIDENCE}
    return fields
