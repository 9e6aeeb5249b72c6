"""The growing arrays behind `Estimate.history`: a row for each kept step, a column per channel."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from binid._core.checks import as_count
from binid._core.memory import require_room
from binid._core.results import History

Kept: TypeAlias = dict[str, NDArray[Any]]


def as_every(record: Any) -> int:
    """Which steps `record` keeps: every k-th, or none for 0."""
    return as_count("record", int(record) if isinstance(record, bool | np.bool_) else record)


def no_rows(channels: int, intervals: bool) -> Kept:
    """Thresholds, bits and values, and for an estimator with `intervals` their ends."""
    names = ["thresholds", "bits", "values"] + ["low", "high"] * intervals
    return {name: np.empty((0, channels), np.int8 if name == "bits" else float) for name in names}


def grown(rows: Kept, kept: int, needed: int, every: int) -> Kept:
    """The first `kept` rows, with room for `needed`."""
    size = needed * sum(array.itemsize * array.shape[1] for array in rows.values())
    remedy = "keep every k-th step with a larger record=k"
    require_room(f"record={every} over {needed * every} steps", size, remedy)
    larger = {}
    for name, array in rows.items():
        larger[name] = np.empty((max(needed, 2 * kept), array.shape[1]), array.dtype)
        larger[name][:kept] = array[:kept]
    return larger


def as_history(rows: Kept, every: int, channels: tuple[int, ...]) -> History:
    """The filled rows, which are never written again, in the user's shape."""
    shape = len(rows["bits"]), *channels
    unproven = {"low": np.broadcast_to(-np.inf, shape), "high": np.broadcast_to(np.inf, shape)}
    return History(every=every, **unproven | {name: a.reshape(shape) for name, a in rows.items()})
