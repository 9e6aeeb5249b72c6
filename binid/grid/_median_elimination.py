"""The median elimination of Csáji and Weyer."""

import decimal
import functools
import itertools
import math
from decimal import Decimal

import numpy as np

from binid._core.state import SavedState
from binid._core.types import FloatArray, IntArray
from binid.grid._blocks import PROGRESS_FIELDS
from binid.grid._elimination_loop import EliminationLoop
from binid.grid._grid_search import COUNT_LIMIT, GridSearch, progress_of
from binid.grid._selection import Plan, Round

# After its progress, a row holds the seat being observed, the level and the summed reward of each
# seat, and a balance per level. Each round has a seat per survivor, and the winner has the last.
_SEAT = len(PROGRESS_FIELDS)


def _round_sizes(levels: int) -> list[int]:
    """How many thresholds are in each round, when the better half, rounded up, goes on."""
    return [-(-levels // 2**k) for k in range((levels - 1).bit_length())]


@functools.lru_cache
def _repetitions(epsilon: float, delta: float, levels: int) -> tuple[int, ...]:
    """The pairs per threshold in round k: ⌈4/ε_k² ln(3/δ_k)⌉, ε_k = (¾)^k ε/4, δ_k = δ/2^(k+1)."""
    sizes = _round_sizes(levels)
    # Doubles would round some of the larger counts to the wrong side.
    with decimal.localcontext(decimal.Context(prec=34)):
        first, rise = (6 / Decimal(delta)).ln(), Decimal(2).ln()
        pairs = [
            math.ceil(4 / (Decimal("0.75") ** k * Decimal(epsilon) / 4) ** 2 * (first + k * rise))
            for k in range(len(sizes))
        ]
    if (n := 2 * sum(map(math.prod, zip(sizes, pairs, strict=True)))) >= COUNT_LIMIT:
        raise ValueError(
            f"epsilon must be large enough for a plan of under 2**60 observations; got {epsilon!r}"
            f", which needs {n:.3g}. OrderedSearch needs far fewer"
        )
    return tuple(pairs)


class MedianElimination(EliminationLoop, GridSearch):
    """Picks the threshold nearest the value by halving the field, round after round.

    This is the algorithm of Csáji and Weyer. A pair of bits earns a reward of 1 if they differ,
    their eq. (32). With probability 1 − `delta`, the chosen threshold's mean reward is within
    `epsilon` of the best. The noise must be independent and identically distributed.
    `OrderedSearch` keeps the same promise with far fewer observations.

    Parameters
    ----------
    thresholds
        The thresholds that the sensor can take, in any order. Duplicates count once.
    epsilon
        The reward that may be lost against the best threshold, from 1e-12 to 1.
    delta
        The chance that the promise may fail, between 0 and 1.
    channels
        None for scalars in and out, or how many search side by side. `epsilon`, `delta` and
        `inverted` may then be one per channel.
    inverted
        Whether the sensor gives 1 for a signal above the threshold.

    Examples
    --------
    >>> import numpy as np
    >>> binid.MedianElimination(np.linspace(0, 2, 32), epsilon=0.1, delta=0.05).plan.n
    9863128
    """

    _kind = "MedianElimination"

    @property
    def plan(self) -> Plan:
        """The rounds and the observations that the search takes, whatever the bits."""
        return self._plan

    @staticmethod
    def _row_size(levels: int) -> int:
        return _SEAT + 1 + 2 * (sum(_round_sizes(levels)) + 1) + levels

    def _prepare(self, epsilons: FloatArray, deltas: FloatArray) -> None:
        sizes = _round_sizes(len(self._levels))
        promises = list(zip(*self._promise.reshape(2, -1).tolist(), strict=True))
        plans = {promise: _repetitions(*promise, len(self._levels)) for promise in set(promises)}
        repetitions = np.array([plans[promise] for promise in promises], np.int64)
        self._first_seats = np.array([0, *itertools.accumulate(sizes)])
        pairs = np.full((len(deltas), len(sizes)), repetitions)
        self._follow(self._first_seats, pairs, deltas)
        shown = repetitions.T if self._promise.ndim > 1 else repetitions[0]
        field = np.array(sizes, np.int64)
        self._plan = Plan(sizes=field, repetitions=shown, n=2 * field @ shown)

    def _seats(self, rows: IntArray) -> tuple[IntArray, IntArray]:
        """The level and the summed reward of every seat, each (channels, seats)."""
        seats, table = self._first_seats[-1] + 1, rows[:, _SEAT + 1 :]
        return table[:, :seats], table[:, seats : 2 * seats]

    def _start(self) -> None:
        self._seats(self._state)[0][:, : len(self._levels)] = np.arange(len(self._levels))
        progress_of(self._state)["lacking"][:] = 2 * self._plan.repetitions[0]

    def _end_balances(self, rows: IntArray) -> IntArray:
        return rows[:, [-len(self._levels), -1]]

    def _check_rows(self, saved: SavedState) -> None:
        seat, levels = self._state[:, _SEAT], self._seats(self._state)[0]
        last = self._first_seats[-1] - (progress_of(self._state)["lacking"] > 0)
        saved.require((seat >= 0) & (seat <= last), "the round is out of range")
        saved.require((levels >= 0) & (levels < len(self._levels)), "a survivor is off the grid")

    def _steps_needed(self) -> int:
        return int((self._plan.n - progress_of(self._state)["answers"]).max())

    def _rounds(self, rows: IntArray) -> tuple[Round, ...]:
        (levels, rewards), rounds = self._seats(rows), []
        shape = (-1,) if self.channels is None else (-1, self.channels)
        totals = np.cumsum(self._plan.repetitions, axis=0)
        for k, (pairs, total) in enumerate(zip(self._plan.repetitions, totals, strict=True)):
            seats = slice(*self._first_seats[k : k + 2])
            finished = rows[:, _SEAT] >= seats.stop
            if not finished.any():
                break
            field = levels[:, seats].T
            rounds.append(
                Round(
                    survivors=np.where(finished, self._indices[field], -1).reshape(shape),
                    thresholds=np.where(finished, self._levels[field], np.nan).reshape(shape),
                    rewards=np.where(finished, rewards[:, seats].T / total, np.nan).reshape(shape),
                    repetitions=pairs,
                )
            )
        return tuple(rounds)
