"""The names of what `_channel.pxd` lays out, and the checks of a restored state."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from binid._core.state import SavedState
from binid.curves.search._loop import CHANNEL_BYTES, TRIP_BYTES
from binid.curves.search._posterior import GRID_SHAPE

_OPTIONS = ("low", "high", "floor", "lapse", "z", "start", "max_step", "inverted")
_PRIOR = ("origin", "span", "least_log_scale", "greatest_log_scale")
_ANSWERS = ("lowest_one", "highest_zero", "weighed_ones", "weighed_zeros")
_COUNTERS = ("trips", "absorbed", "due", "asked", "steps")
CHANNEL = np.dtype(
    [(name, "f8") for name in _OPTIONS + _PRIOR]
    + [(name, "i8") for name in _COUNTERS]
    + [(name, "f8") for name in (*_ANSWERS, "scale_centre", "scale_width")]
    + [(name, "f8", GRID_SHAPE[1]) for name in ("centres", "widths", "log_masses")]
    + [("shares", "f4", GRID_SHAPE)]
)
assert CHANNEL.itemsize == CHANNEL_BYTES
TRIP_ENTRIES = ("thresholds", "ones", "trials")
# As `_posterior.pxd` has it. A guess ends with its floor and lapse.
SUMMARY = np.dtype([("rise", "f8"), ("strays", "f8"), ("given", "f8", 7), ("raised", "f8", 7)])

Rows = NDArray[np.uint8]


def new_rows(channels: int, trips: int) -> Rows:
    """With room for so many trips."""
    return np.zeros((channels, CHANNEL_BYTES + trips * TRIP_BYTES), np.uint8)


def channels_in(rows: Rows) -> NDArray[Any]:
    """A view with a record for each channel."""
    return rows[:, :CHANNEL_BYTES].view(CHANNEL)[:, 0]


def trips_in(rows: Rows) -> NDArray[np.float64]:
    """A view: (`TRIP_ENTRIES`, trips, channels)."""
    return rows[:, CHANNEL_BYTES:].view(np.float64).reshape(len(rows), -1, len(TRIP_ENTRIES)).T


def entries_of(rows: Rows) -> dict[str, NDArray[Any]]:
    """Views of all that the rows hold, with the channels along axis 0."""
    channels = channels_in(rows)
    trips = trips_in(rows)[:, : channels["trips"].max() + 1]
    entries = {name: channels[name] for name in CHANNEL.names or ()}
    return entries | {name: x.T for name, x in zip(TRIP_ENTRIES, trips, strict=True)}


def restored_rows(saved: SavedState, count: int) -> Rows:
    """Refuses a state that the compiled loop could not follow."""
    over = saved.array("trips", np.int64, (count,))
    length = saved.array("ones", np.float64, (count, -1)).shape[1]
    saved.require(over.min() >= 0 and over.max() + 1 == length, "the trips are miscounted")
    rows = new_rows(count, length + 1)
    channels = channels_in(rows)
    channels["trips"] = over
    for name, entry in entries_of(rows).items():
        entry[:] = saved.array(name, entry.dtype, entry.shape)
    thresholds, ones, trials = trips_in(rows)
    steps, absorbed = channels["steps"], channels["absorbed"]
    saved.require((absorbed >= 0) & (absorbed <= over), "the trips are miscounted")
    saved.require((steps == 0) | (steps > 0) & (steps < channels["asked"]), "a trip is overrun")
    saved.require(np.isfinite(thresholds) & (ones >= 0) & (ones <= trials), "counts disagree")
    saved.require(channels["low"] < channels["high"], "the bounds are out of order")
    return rows
