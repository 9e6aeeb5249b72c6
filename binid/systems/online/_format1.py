"""The states of release 0.1, which packed the posterior and the batch means into two arrays."""

import numpy as np

from binid._core.state import SavedState, State

_RENAMED = {
    "scale_score": "score",
    "scale_information": "information",
    "dispersion_sum": "pulled",
    "dispersion_weight": "pull_due",
    "dispersion_variance": "pull_variance",
}


def from_format_1(saved: SavedState) -> State:
    """The entries of format 2 that format 1 lacks."""
    dim = saved.array("asked_row", float, (-1,)).size + bool(saved.integer("intercept"))
    width, rows = -(-dim // 8) * 8, saved.integer("scatter_rows", 0)
    cells = saved.array("belief", float, ((14 + 2 * width) * width,)).reshape(-1, width)[:, :dim]
    entries: State = {new: saved.number(old) for new, old in _RENAMED.items()}
    vectors = dict(zip(("units", "mean", "anchor", "energy"), cells, strict=False))
    vectors |= {"response": cells[4:7], "draws": cells[7:13], "factor": cells[13:][:dim]}
    vectors |= {"gradient": cells[13 + width], "gram": cells[14 + width :][:dim]}
    size = (dim + 128) * dim + width
    kept = saved.array("scatter", float, (size,), 0) if dim <= 512 else np.zeros(size)
    information, sums = kept[: dim * dim], kept[dim * dim : -width].reshape(-1, dim)
    saved.require(rows >= 0, "a count is negative")
    closed = rows // (8 << (rows // 1024).bit_length())
    sums[closed:], sums[closed] = 0, kept[-width:][:dim]
    merged = {"merged": np.reshape(information, (dim, dim)), "block_sums": sums, "block_rows": rows}
    entries |= {"drift": 0, "known_scale": 0, "banked": saved.number("rows") == 0, "given": 0}
    entries["responded"] = 0
    entries |= {"last_bit": 0, "streak": 0, "deafness": 0, "recent_power": 0, "usual_power": 0}
    entries["line_delay"] = [saved.integer("line_delay")]
    entries["line_taps"] = [saved.integer("dim") - saved.integer("line_poles")]
    return entries | vectors | merged
