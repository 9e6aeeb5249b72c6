"""The growing arrays behind `Estimate.history`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from binid._checks import as_count
from binid._memory import require_room
from binid._results import History


class Recorder:
    """Rows of (thresholds, bits, values) and, for an estimator with `intervals`, (low, high)."""

    def __init__(self, record: bool | int, channels: int | None, intervals: bool) -> None:
        self.every = as_count(
            "record", int(record) if isinstance(record, bool | np.bool_) else record
        )
        self._channels = channels
        names = ["thresholds", "bits", "values"] + ["low", "high"] * intervals
        self.arrays: dict[str, NDArray[Any]] = {
            name: np.empty((0, channels or 1), np.int8 if name == "bits" else np.float64)
            for name in names
        }

    def rows(self, ticks: int) -> int:
        """How many rows that many steps fill."""
        return ticks // self.every if self.every else 0

    def require_room(self, ticks: int) -> None:
        """Refuse a history that cannot fit."""
        row_size = sum(array.itemsize * array.shape[1] for array in self.arrays.values())
        remedy = "keep every k-th step with a larger record=k"
        require_room(f"record={self.every} over {ticks} steps", self.rows(ticks) * row_size, remedy)

    def grow(self, ticks: int, more: int) -> None:
        """Make room for `more` steps after `ticks`."""
        kept, needed = self.rows(ticks), self.rows(ticks + more)
        if needed <= len(self.arrays["bits"]):
            return
        self.require_room(ticks + more)
        grown = {}
        for name, array in self.arrays.items():
            grown[name] = np.empty((max(needed, 2 * kept), array.shape[1]), array.dtype)
            grown[name][:kept] = array[:kept]
        self.arrays = grown

    def filled(self, ticks: int) -> dict[str, NDArray[Any]]:
        """Views of the rows so far, which are never written again."""
        return {name: array[: self.rows(ticks)] for name, array in self.arrays.items()}

    def history(self, ticks: int) -> History | None:
        """The rows so far, in the user's shape."""
        if not self.every:
            return None
        arrays = self.filled(ticks)
        for name, end in (("low", -np.inf), ("high", np.inf)):
            arrays.setdefault(name, np.broadcast_to(end, arrays["bits"].shape))
        columns = 0 if self._channels is None else slice(None)
        return History(every=self.every, **{name: a[:, columns] for name, a in arrays.items()})
