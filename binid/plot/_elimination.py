"""The rounds of median elimination."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import EngFormatter

from binid.grid._selection import Selection
from binid.plot._arguments import Channel, channel_index, require_type
from binid.plot._drawing import labelled_axes

# The share of the gap to its nearest neighbour that a threshold's bar fills.
_BAR_HEIGHT = 0.75


def elimination(selection: Selection, *, channel: Channel = None, ax: Axes | None = None) -> Axes:
    """A bar for each threshold that lasts as long as it does in median elimination.

    The chosen one is dark. This is the chart of Figure 2 of Csáji and Weyer.

    Parameters
    ----------
    selection
        From `MedianElimination`, after at least one round.
    channel
        Which to draw, if the search has several.
    ax
        The axes to draw on.
    """
    require_type("selection", selection, Selection)
    index = channel_index(np.shape(selection.index), channel)
    rounds = [played for played in selection.rounds if played.survivors[:, *index][0] >= 0]
    if not rounds:
        raise ValueError("selection must hold a finished round of MedianElimination; it has none")
    indices, levels = rounds[0].survivors[:, *index], rounds[0].thresholds[:, *index]
    lengths = np.zeros(len(levels))
    for played in rounds:
        pairs = np.broadcast_to(played.repetitions, np.shape(selection.index))[index]
        lengths += pairs * np.isin(indices, played.survivors[:, *index])
    chosen = indices == np.asarray(selection.index)[index]
    gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
    heights = _BAR_HEIGHT * np.minimum(gaps[:-1], gaps[1:])
    corners = np.stack(
        [np.outer(lengths, [0, 1, 1, 0]), np.outer(heights, [-0.5, -0.5, 0.5, 0.5])], axis=-1
    )
    corners[..., 1] += levels[:, np.newaxis]

    ax = labelled_axes(ax, "pairs of observations at each threshold", "threshold")
    for label, shade, bars in ("others", "0.72", ~chosen), ("chosen", "0.25", chosen):
        # The outline keeps a bar of a fine grid visible.
        outlined = PolyCollection(list(corners[bars]), color=shade, linewidth=0.5, label=label)
        outlined.sticky_edges.x[:] = [0]
        ax.add_collection(outlined)
    ax.autoscale_view()
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))  # counts written in full run together
    ax.legend()
    return ax
