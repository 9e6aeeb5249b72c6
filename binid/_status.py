"""What a result says about itself."""

import enum


class Status(enum.IntFlag):
    """Why a result, or one channel of it, cannot be taken as it stands.

    A voided number is NaN and a voided interval is (−inf, inf). With many channels `.status` is
    an integer array: `result.has(Status.STUCK)` is a mask of the channels with that flag.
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
    """The noise is correlated, the value has moved, or the model is too small. Voids the
    interval and the standard error."""
    AT_BOUND = 64
    """The iterate is pinned at a bound, so the value may lie beyond it. Voids nothing."""
    UNFINISHED = 128
    """A tolerance was missed or a search is not over. Voids nothing."""
    NOT_UNIQUE = 256
    """Other answers fit as well: the input does not excite every weight. Voids nothing."""
    PARTIAL = 512
    """Some of the input had failed and was left out. Voids nothing."""

    def __str__(self) -> str:
        return self.name or repr(self)
