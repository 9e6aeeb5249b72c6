"""The search that uses the order of the thresholds."""

import numpy as np

from binid._core.state import SavedState
from binid._core.types import IntArray
from binid.grid._blocks import PROGRESS_FIELDS
from binid.grid._grid_search import GridSearch, progress_of
from binid.grid._ordered_loop import OrderedLoop, path_room

# After its progress, a row holds the depth, the active probe, the probes so far and what is left of
# δ. Then come the level, the answers, the ones and the share of δ of each probe on its path.
_PATH_START = len(PROGRESS_FIELDS) + 4
_PROBE_SIZE = 4


class OrderedSearch(OrderedLoop, GridSearch):
    """Picks the threshold nearest the value, using that ones get likelier as the threshold rises.

    It keeps the promise of `MedianElimination` with a number of observations that grows as the
    logarithm of the number of thresholds. With F the chance of a 1, and probability 1 − `delta`,
    `(F_chosen − ½)² ≤ (F_best − ½)² + epsilon / 2`. The noise must be independent and identically
    distributed, with median zero. The search stops as soon as its bits prove the promise.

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
    >>> import numpy as np, scipy.stats
    >>> sensor = binid.SimulatedSensor(3.0, scipy.stats.norm(), rng=0)
    >>> binid.OrderedSearch(np.arange(10), epsilon=0.01, delta=0.05).run(sensor).threshold
    3.0
    """

    _kind = "OrderedSearch"

    @staticmethod
    def _row_size(levels: int) -> int:
        return _PATH_START + _PROBE_SIZE * path_room(levels)

    def _end_balances(self, rows: IntArray) -> IntArray:
        ends = rows[:, _PATH_START : _PATH_START + 2 * _PROBE_SIZE].reshape(-1, 2, _PROBE_SIZE)
        return 2 * ends[..., 2] - ends[..., 1]

    def _check_rows(self, saved: SavedState) -> None:
        rows = self._state[progress_of(self._state)["lacking"] > 0]
        depth, active = rows[:, len(PROGRESS_FIELDS) : len(PROGRESS_FIELDS) + 2].T[..., None]
        level, answers, ones = (rows[:, _PATH_START + i :: _PROBE_SIZE] for i in range(3))
        place = np.arange(level.shape[1])
        saved.require(rows[:, len(PROGRESS_FIELDS) :] >= 0, "a count is negative")
        saved.require((active < depth) & (depth <= len(place)), "the path is out of range")
        saved.require(
            (level < len(self._levels)) & (len(self._levels) > 1), "a probe is off the grid"
        )
        saved.require(
            (ones <= answers) & ((answers > 0) | (place == active) | (place >= depth)),
            "a probe's counts disagree",
        )
