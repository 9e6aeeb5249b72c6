"""The result of `simulate_failure`."""

import dataclasses

from binid._core.results import Result
from binid._core.types import FloatArray, Floats, Ints


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Simulation(Result):
    """How often a fit misidentified the system.

    Attributes
    ----------
    value
        `failures` / `trials`.
    low, high
        An exact binomial interval at level `confidence`. `high` counts undecided trials as
        failures, so it holds however they fall.
    failures
        Trials with a member of the solution set whose excess risk is above ε.
    undecided
        Trials where none was found and none was ruled out. They set `Status.UNFINISHED`.
    excess
        The largest excess risk found in each trial; (trials,), followed by the shape of n.
    status
        Also holds the flags of every fit.
    """

    _summary = ("value", "low", "high", "failures", "undecided", "trials", "status")
    _columns = ("value", "low", "high", "failures", "undecided", "trials", "confidence")

    value: Floats
    low: Floats
    high: Floats
    failures: Ints
    undecided: Ints
    trials: int
    confidence: float
    excess: FloatArray
