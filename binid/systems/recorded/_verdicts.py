"""Each way in which a fit can end without an ordinary maximum."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from binid._core.status import Status
from binid.systems.recorded._ascent import Peak, ridged_factor

# Flags, each with its reason.
Verdict: TypeAlias = dict[Status, str]

MOST_WEIGHTS = 2048
# A given scale may be so many times smaller than the spread of the thresholds.
MOST_PRECISION = 1e15
# The 95% point of χ², and the multiple of the evidence from which Wald's test is believed.
_SIGNIFICANT, _WALD_MARGIN = 3.84, 4

NO_ANSWERS = {Status.UNIDENTIFIED: "every answer is masked"}
STUCK = {Status.STUCK: "every bit agrees"}
NO_RESPONSE = {
    Status.UNIDENTIFIED: "the bits depend too little on the thresholds to identify the scale: pass"
    " scale="
}
DROWNED = {Status.UNIDENTIFIED: "the given scale is below the rounding of the thresholds"}
REVERSED = {Status.REVERSED: "ones get rarer as the threshold rises: the bits are inverted"}
UNBOUNDED = {
    Status.UNIDENTIFIED: "the best weights are infinite",
    Status.SEPARATED: "the input separates some zeros from the ones: record more, or fit fewer",
}
CAUSES = {
    Status.SEPARATED: "coef explains every sample without noise, and so do weights near it",
    Status.UNFINISHED: "the ascent stopped short of the maximum",
}


def all_agree(sides: NDArray[np.int8]) -> bool:
    """Whether every sample that was answered is a bit, and on the same side."""
    low, high = int(sides.min()), int(sides.max())
    return high <= 0 or (low >= 0 and high == 1)


def evidence_for_scale(n: int) -> float:
    """By how much the thresholds must raise twice the log-likelihood of n samples."""
    return max(_SIGNIFICANT, math.log(n))


def doubt_scale(peak: Peak, fit_blindly: Callable[[], Peak], n: int) -> Verdict | None:
    """The fault of a fit with a free scale, if any. It must beat one that ignores the levels."""
    enough, precision = evidence_for_scale(n), peak.point[-1]
    wald = (precision * ridged_factor(peak.information)[-1, -1]) ** 2
    # Wald's test is free, but fails at low noise, so it may only spare the second fit.
    if peak.status != Status.OK or wald < _WALD_MARGIN * enough:
        blind = fit_blindly()
        if blind.status == Status.SEPARATED:
            return UNBOUNDED
        if 2 * (peak.likelihood - blind.likelihood) < enough:
            return NO_RESPONSE
    return REVERSED if precision < 0 else None
