"""What a result says about itself, and what each verdict takes away from it."""

import enum
import math
import operator
from typing import Any, NamedTuple


class Status(enum.IntFlag):
    """Why a result, or one channel of it, cannot be taken as it stands.

    `OK` claims that the data were checked against the model. A voided number is NaN and a voided
    interval is (−inf, inf). With many channels `.status` is an integer array:
    `result.has(Status.STUCK)` is a mask of the channels with that flag.
    """

    OK = 0
    STUCK = 1
    """Every bit agrees: a dead channel, or a value far outside the thresholds. Voids the value."""
    OUT_OF_RANGE = 2
    """The value, or the noise, lies beyond the reach of the thresholds. Voids the value."""
    REVERSED = 4
    """Ones get rarer as the threshold rises; try `inverted=True`. Voids value and interval."""
    UNIDENTIFIED = 8
    """The bits cannot tell the value: too few, one level only, or no response. Voids the value."""
    SEPARATED = 16
    """Zeros and ones do not overlap. Voids the scale and the standard errors."""
    UNSTEADY = 32
    """The noise is correlated, or the value has moved. Voids the interval and standard errors."""
    AT_BOUND = 64
    """The estimate sits on a bound, so the value may lie beyond it. Voids nothing."""
    UNFINISHED = 128
    """A tolerance was missed, a search is not over, or answers are too few. Voids nothing."""
    NOT_UNIQUE = 256
    """Other answers fit as well: the input does not excite every weight. Voids nothing."""
    PARTIAL = 512
    """Some of the input was left out or clipped. Voids nothing."""
    MISFIT = 1024
    """The data refute the model, in a way that matters. Voids the interval and standard errors."""

    @classmethod
    def _missing_(cls, value: Any) -> "Status":
        # An entry of a status array is a NumPy integer, of which a Flag takes single flags only.
        return super()._missing_(operator.index(value))  # type: ignore[no-any-return]

    def __str__(self) -> str:
        return self.name or repr(self)


REASONS = {
    Status.STUCK: "every bit agrees: check that the channel is alive, or widen the thresholds",
    Status.OUT_OF_RANGE: "the value or the noise lies beyond the thresholds: widen them",
    Status.REVERSED: "ones get rarer as the threshold rises: try inverted=True",
    Status.UNIDENTIFIED: "the bits do not follow the threshold: take more, over a wider range",
    Status.SEPARATED: "zeros and ones do not overlap: try thresholds between them",
    Status.UNSTEADY: (
        "the noise is correlated or the value has moved: space the observations further apart, "
        "or track the value"
    ),
    Status.AT_BOUND: "the estimate sits on a bound, and the value may lie beyond: widen the bounds",
    Status.UNFINISHED: "the answers so far are too few: go on observing",
    Status.NOT_UNIQUE: "the input does not excite every weight: enrich it, or fit fewer weights",
    Status.PARTIAL: "some of the input was left out or clipped: check it",
    Status.MISFIT: "the data refute the model: look at them, and try another",
}


class Role(NamedTuple):
    """A kind of field in a result: the flags that void it, and what is left in its place."""

    voided_by: int
    void: float


_NO_VALUE = Status.STUCK | Status.OUT_OF_RANGE | Status.REVERSED | Status.UNIDENTIFIED
_REFUTED = Status.REVERSED | Status.UNSTEADY | Status.MISFIT

VALUE = Role(int(_NO_VALUE), math.nan)
SCALE = Role(int(_NO_VALUE | Status.SEPARATED), math.nan)
ERROR = Role(int(_NO_VALUE | Status.SEPARATED | _REFUTED), math.nan)
# Bits that all agree still prove one side, so an interval outlives its value.
LOW = Role(int(_REFUTED), -math.inf)
HIGH = Role(int(_REFUTED), math.inf)
