"""Whether a record refutes the model that was fitted to it, and how large the errors are."""

import math
from typing import NamedTuple

import numpy as np

from binid._core.status import Status
from binid._core.types import FloatArray
from binid._stats.score_tests import sandwich_root
from binid.systems.recorded._ascent import Peak
from binid.systems.recorded._finding import DOUBT, Finding
from binid.systems.recorded._input_tests import input_findings
from binid.systems.recorded._model import Model
from binid.systems.recorded._probe_tests import ProbeTests
from binid.systems.recorded._rows import Stretches, row_count, spread

# A sample of the rows serves if its curvatures sum to this: a fault of a tenth of the scale then
# stands four standard deviations out. It must spare so many rows to be worth its many blocks.
_TELLING, _LEAST_SPARED = 1600, 30_000
# It has at least so many rows, and so many for each parameter.
_FEWEST_ROWS, _ROWS_PER_PARAMETER = 4096, 50
# Bits must be worth so many analog samples for each parameter. With fewer, the estimated scale is
# too small, and so are the errors.
_LEAST_WORTH = 2.5

_TOO_FEW = Finding(
    1,
    0,
    True,
    "too few samples lie near their thresholds for error bars: record more, or fit fewer weights",
    Status.UNFINISHED,
)


class Examination(NamedTuple):
    """The worst `fault`, if any, and the errors where the information does not give them.

    Their covariance is `root` times its transpose, in the coordinates of `Model.relative`.
    """

    p_value: float = math.nan
    fault: Finding | None = None
    root: FloatArray | None = None
    freedom: float = math.inf


def examine(model: Model, peak: Peak, free: int) -> Examination:
    """Test a fit on enough of the rows to show a fault, and on all if that leaves any doubt."""
    rows = model.subsets[-1]
    if row_count(rows) < 3:
        return Examination(fault=_TOO_FEW)
    telling = _TELLING / (model.curvature(peak.point, peak.information) or 1)
    needed = max(telling * row_count(rows), _ROWS_PER_PARAMETER * model.size, _FEWEST_ROWS)
    sample = spread(*rows[0], int(needed)) if 2 * needed + _LEAST_SPARED < row_count(rows) else rows
    return _examine(model, peak.point, free, sample)


def _examine(model: Model, point: FloatArray, free: int, sample: Stretches) -> Examination:
    tests, rows = ProbeTests(model, sample, point, free), model.subsets[-1]
    uneven, bias = tests.uneven()
    findings = [uneven, *tests.findings()]
    if model.inputs:
        findings += input_findings(model, point, tests.probes.means)
    plain = uneven.chance >= DOUBT and tests.scatters_as_foreseen()
    scarce = model.censored and free == model.size and tests.worth < _LEAST_WORTH * free
    if sample is not rows:
        calm = plain and not scarce and all(each.chance >= DOUBT / 2 for each in findings)
        if not (calm and tests.speaks_for_all(row_count(sample) / row_count(rows))):
            return _examine(model, point, free, rows)
    faults = (found for found in findings if found.chance < found.level and found.matters)
    fault = max(faults, key=lambda found: found.gain, default=_TOO_FEW if scarce else None)
    p_value = min(each.chance / each.level for each in findings) * sum(f.level for f in findings)
    found = Examination(min(p_value, 1.0), fault)
    if plain:
        return found
    root, freedom = sandwich_root(tests.influences)
    # A bias too small for a fault still counts as error.
    padded = np.zeros((model.size, len(root) + 1))
    padded[:free] = np.vstack([root, bias]).T
    return found._replace(root=padded, freedom=freedom)
