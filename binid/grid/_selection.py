"""What the searches of a grid return."""

import dataclasses
from typing import ClassVar

from binid._core.results import Frozen, Result
from binid._core.status import HIGH, LOW, VALUE, Role, Status
from binid._core.types import FloatArray, Floats, IntArray, Ints

# An index outlives its threshold: for a value off the grid, it tells the side.
_INDEX = Role(int(Status.REVERSED), -1)

CAUSES = {
    Status.AT_BOUND: (
        "the value may lie just beyond an end of the grid: extend the grid, or lower epsilon"
    ),
    Status.UNIDENTIFIED: (
        "the bits do not show that they follow the threshold: finish the search, check the "
        "channel, widen the grid, or lower epsilon"
    ),
}


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Plan(Frozen):
    """The cost of median elimination, known before any sampling.

    Attributes
    ----------
    sizes
        How many thresholds take part in each round.
    repetitions
        The pairs of observations that each of them gets in that round: (rounds,), or
        (rounds, *channels) where `epsilon` or `delta` is one per channel.
    n
        The observations of one channel, in all.
    """

    _summary = ("sizes", "repetitions", "n")

    sizes: IntArray
    repetitions: IntArray
    n: Ints


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Round(Frozen):
    """One round of median elimination. Each array is (size, *channels).

    A channel that has not finished the round has survivors of −1, and NaN for the rest.

    Attributes
    ----------
    survivors, thresholds
        Those that took part, from the lowest up: their indices in the caller's order, and their
        values. The half with the higher rewards is in the next round.
    rewards
        The mean reward of each, over this round and those before it.
    repetitions
        The pairs of observations that each got in this round.
    """

    _summary = ("thresholds", "rewards", "repetitions")

    survivors: IntArray
    thresholds: FloatArray
    rewards: FloatArray
    repetitions: Ints


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Selection(Result):
    """One threshold per channel, chosen from a grid.

    Attributes
    ----------
    threshold
        The choice; NaN where the status voids the value.
    index
        Its place in the caller's order, the first of any duplicates. For a value off the grid it
        is that of the nearest end, and it is −1 before any choice and for reversed wiring.
    low, high
        The nearest thresholds that are proven, at 1 − δ, to lie below and above the value; ±inf
        where none is.
    n
        The observations used.
    rounds
        The finished rounds of median elimination; none for the ordered search.
    """

    _summary = ("index", "threshold", "low", "high", "n", "status")
    _roles: ClassVar = {"index": _INDEX, "threshold": VALUE, "low": LOW, "high": HIGH}
    _columns = ("index", "threshold", "low", "high", "n")

    index: Ints
    threshold: Floats
    low: Floats
    high: Floats
    n: Ints
    rounds: tuple[Round, ...] = ()
