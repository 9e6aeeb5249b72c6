"""The median elimination of Csáji and Weyer."""

import decimal
import functools
import itertools
import math
from decimal import Decimal

import numpy as np

from binid._core.channels import Channels
from binid._core.state import SavedState
from binid._core.types import FloatArray, IntArray
from binid.grid._elimination_loop import EliminationLoop
from binid.grid._grid_search import COUNT_LIMIT, GridSearch, Layout, lay_out
from binid.grid._selection import Plan, Round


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

    It holds 40 bytes per threshold and channel, and refuses a plan of 2⁶⁰ observations or a
    recording shorter than its plan.

    Parameters
    ----------
    thresholds
        The thresholds that the sensor can take, in any order. Duplicates count once.
    epsilon
        The reward that may be lost against the best threshold, from 1e-12 to 1.
    delta
        The chance that the promise may fail, between 0 and 1.
    channels
        None for scalars in and out, or the count or shape of those that search side by side.
        `epsilon`, `delta` and `inverted` may then be one per channel.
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
    def _layout(levels: int) -> Layout:
        turns = sum(_round_sizes(levels)) + 1
        return lay_out(
            ("turn",), (("survivors",), turns), (("rewards",), turns), (("balances",), levels)
        )

    def _build(
        self, levels: FloatArray, indices: IntArray, promise: FloatArray, channels: Channels
    ) -> None:
        super()._build(levels, indices, promise, channels)
        sizes = np.array(_round_sizes(len(levels)), np.int64)
        promises = list(zip(*promise.reshape(2, -1).tolist(), strict=True))
        plans = {each: _repetitions(*each, len(levels)) for each in set(promises)}
        pairs = np.array([plans[each] for each in promises], np.int64)
        self._first_turns = np.array([0, *itertools.accumulate(sizes)])
        self._follow(self._first_turns, np.full((len(self._state), len(sizes)), pairs))
        shape = self._shape if promise.ndim > 1 else ()
        repetitions = pairs.T.reshape(len(sizes), *shape)
        self._plan = Plan(
            sizes=sizes, repetitions=repetitions, n=2 * (pairs @ sizes).reshape(shape)
        )

    def _start(self) -> None:
        self._entry("survivors")[:, : len(self._levels)] = np.arange(len(self._levels))
        self._entry("lacking")[:] = 2 * np.ravel(self._plan.repetitions[0])

    def _check_state(self, saved: SavedState) -> None:
        super()._check_state(saved)
        turn, levels = self._entry("turn"), self._entry("survivors")
        last = self._first_turns[-1] - (self._entry("lacking") > 0)
        saved.require((turn >= 0) & (turn <= last), "the round is out of range")
        saved.require((levels >= 0) & (levels < len(self._levels)), "a survivor is off the grid")

    def _steps_needed(self) -> int:
        return int((np.ravel(self._plan.n) - self._entry("answers")).max())

    def _rows_to_read(self) -> IntArray:
        return self._snapshot()[0]

    def _rounds(self, rows: IntArray) -> tuple[Round, ...]:
        turn = self._entry("turn", rows).reshape(self._shape)
        levels, rewards = (
            self._entry(name, rows).T.reshape(-1, *self._shape) for name in ("survivors", "rewards")
        )
        rounds, totals = [], np.cumsum(self._plan.repetitions, axis=0)
        for k, (first, end) in enumerate(itertools.pairwise(self._first_turns)):
            if not (finished := turn >= end).any():
                break
            places = np.where(finished, levels[first:end], -1)
            rounds.append(
                Round(
                    survivors=np.append(self._indices, -1).take(places),
                    thresholds=np.append(self._levels, np.nan).take(places),
                    rewards=rewards[first:end] / np.where(finished, totals[k], np.nan),
                    repetitions=self._plan.repetitions[k],
                )
            )
        return tuple(rounds)
