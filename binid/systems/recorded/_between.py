"""What was seen of each sample of a signal."""

import dataclasses
import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from binid._core.checks import (
    NO_ANSWER,
    as_bits,
    as_floats,
    as_real,
    as_signal,
    or_masked,
    require,
    require_same_index,
    split_mask,
)
from binid._core.types import FloatArray, RealArray
from binid.systems.recorded._rows import finite_where_unanswered


def _as_samples(name: str, array: RealArray, others: dict[str, RealArray]) -> RealArray:
    """One value per sample, or one for all if another argument tells their number."""
    lengths = [len(other) for other in others.values() if other.ndim]
    if array.ndim or not lengths:
        return as_signal(name, array, lengths[0] if lengths else None)
    return np.broadcast_to(array, lengths[0])


@dataclasses.dataclass(frozen=True, init=False, repr=False, eq=False)
class Between:
    """What was seen of each sample of a signal: `low` < signal ≤ `high`.

    Equal ends are an exact value. An infinite end leaves that side open, as with a bit or a clipped
    sample. A masked end is infinite too, so a sample with two is not used.

    Parameters
    ----------
    low, high
        One entry per sample; one of the two may be a single number.

    Examples
    --------
    >>> y = np.array([0.2, 1.0, -0.4])  # from a converter that clips at 1
    >>> binid.Between(y, np.where(y < 1, y, np.inf)).high
    array([ 0.2,  inf, -0.4])
    """

    low: FloatArray
    high: FloatArray

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        require_same_index(low=low, high=high)
        ends = {}
        for name, given, open_end in ("low", low, -math.inf), ("high", high, math.inf):
            array, mask = split_mask(name, given)
            end = np.where(False if mask is None else mask, open_end, array.astype(np.float64))
            usable = end < math.inf if name == "low" else end > -math.inf
            require(name, end, usable, f"finite or {open_end} (mask what is missing)")
            ends[name] = end
        lows, highs = (_as_samples(name, end, ends) for name, end in ends.items())
        require("low", lows, lows <= highs, "at most high")
        self._hold(lows, highs, low, high)

    def _hold(self, low: FloatArray, high: FloatArray, *sources: Any) -> Self:
        low.flags.writeable = high.flags.writeable = False
        # A pandas index, to be compared with the input's.
        labelled = next((given.notna() for given in sources if hasattr(given, "iloc")), None)
        vars(self).update(low=low, high=high, _labelled=labelled)
        return self

    @classmethod
    def from_bits(cls, threshold: ArrayLike, bits: ArrayLike) -> Self:
        """From a comparator: each of `bits` is 1 if the signal was at most its `threshold`.

        Masked bits are not used. `threshold` is one level, or one per sample.
        """
        require_same_index(threshold=threshold, bits=bits)
        codes = as_signal("bits", as_bits("bits", bits))
        levels = _as_samples("threshold", as_real("threshold", threshold), {"bits": codes})
        levels = as_floats("threshold", finite_where_unanswered(levels, codes != NO_ANSWER))
        # A masked bit, −1, picks the last entry, which leaves both sides open.
        low = levels - np.array([0, math.inf, math.inf]).take(codes)
        high = levels + np.array([math.inf, 0, math.inf]).take(codes)
        return cls.__new__(cls)._hold(low, high, threshold, bits)

    @classmethod
    def from_codes(cls, codes: ArrayLike, edges: ArrayLike) -> Self:
        """From a quantiser, whose `codes` are `numpy.searchsorted(edges, signal)`.

        `edges` rise strictly. Code 0 is at most the first, and code `len(edges)` is above the last.
        Masked codes are not used.
        """
        steps = as_signal("edges", np.atleast_1d(as_floats("edges", edges)))
        if not len(steps):
            raise ValueError("edges must hold at least one level; got none")
        require("edges", steps, np.diff(steps, prepend=-math.inf) > 0, "strictly increasing")
        given, mask = split_mask("codes", codes)
        given, missing = as_signal("codes", given), False if mask is None else mask.ravel()
        valid = (given >= 0) & (given <= np.float64(len(steps))) & (np.trunc(given) == given)
        rule = or_masked(f"whole numbers from 0 to {len(steps)}, the number of edges", given)
        require("codes", given, valid | missing, rule)
        places = np.where(missing, np.intp(-1), given).astype(np.intp)
        low = np.r_[-math.inf, steps, -math.inf].take(places)
        high = np.r_[steps, math.inf, math.inf].take(places)
        return cls.__new__(cls)._hold(low, high, codes)

    def __len__(self) -> int:
        return len(self.low)

    def __repr__(self) -> str:
        return f"Between({len(self)} samples)"
