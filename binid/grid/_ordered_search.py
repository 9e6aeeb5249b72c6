"""The search that uses the order of the thresholds."""

import numpy as np

from binid._core.state import SavedState
from binid.grid._blocks import PROGRESS_ENTRIES
from binid.grid._grid_search import GridSearch, Layout, lay_out
from binid.grid._ordered_loop import PATH_ENTRIES, PROBE_ENTRIES, OrderedLoop, path_room


class OrderedSearch(OrderedLoop, GridSearch):
    """Picks the threshold nearest the value, using that ones get likelier as the threshold rises.

    It keeps the promise of `MedianElimination` with a number of observations that grows as the
    logarithm of the number of thresholds. With F the chance of a 1, and probability 1 − `delta`,
    `(F_chosen − ½)² ≤ (F_best − ½)² + epsilon / 2`. The noise must be independent and identically
    distributed, with median zero. The search stops once its bits prove the promise; it is `OK`
    if they also look independent, and show the value to lie within the grid and the channel to be
    alive at the close. If F does not rise throughout, it finds any one place where F passes ½.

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
    >>> import numpy as np, scipy.stats
    >>> sensor = binid.SimulatedSensor(3.0, scipy.stats.norm(), rng=0)
    >>> binid.OrderedSearch(np.arange(10), epsilon=0.01, delta=0.05).run(sensor).threshold
    3.0
    """

    _kind = "OrderedSearch"

    @staticmethod
    def _layout(levels: int) -> Layout:
        return lay_out(PATH_ENTRIES, (PROBE_ENTRIES, path_room(levels)))

    def _check_state(self, saved: SavedState) -> None:
        super()._check_state(saved)
        rows, size = self._state[self._entry("lacking") > 0], len(self._levels)
        depth, active = (self._entry(name, rows)[:, np.newaxis] for name in ("depth", "active"))
        level, answers, ones = (self._entry(name, rows) for name in PROBE_ENTRIES[:3])
        place = np.arange(level.shape[1])
        counts = np.delete(rows, self._columns["response"], axis=1)[:, len(PROGRESS_ENTRIES) :]
        saved.require(counts >= 0, "a count is negative")
        saved.require((active < depth) & (depth <= len(place)), "the path is out of range")
        saved.require((level < size) & (size > 1), "a probe is off the grid")
        observed = (answers > 0) | (place == active) | (place >= depth)
        saved.require((ones <= answers) & observed, "a probe's counts disagree")
