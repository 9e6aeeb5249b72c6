"""The named entries of a state of format 1, which packed them into one row per channel."""

import numpy as np

from binid._core.state import SavedState, State

_PROGRESS = (
    "level lacking block_answers block_ones block_rewards unpaired answers ones inverted choice "
    "low high reversed"
)


def from_format_1(kind: str, saved: SavedState) -> State:
    """The entries of format 2, for a search of this `kind`."""
    rows = saved.array("rows", np.int64, (-1, -1))
    size = len(saved.array("levels", np.float64, (-1,)))
    ordered = kind == "OrderedSearch"
    names = f"{_PROGRESS} {'depth active opened spent' if ordered else 'turn'}".split()
    table = rows[:, len(names) :]
    saved.require(table.shape[1] >= (8 if ordered else size + 2), "the rows are too short")
    state: State = dict(zip(names, rows.T, strict=False))
    if ordered:
        for place, name in enumerate(("levels", "answers", "ones", "shares")):
            state[f"probe_{name}"] = table[:, place::4]
        for name in "probe_earlier_answers", "probe_earlier_ones":
            state[name] = np.zeros_like(state["probe_levels"])
        state |= dict.fromkeys(("edge", "responded", "response"), np.zeros(len(rows)))
        ends = 2 * state["probe_ones"][:, :2] - state["probe_answers"][:, :2]
    else:
        turns = (table.shape[1] - size) // 2
        state["survivors"], state["rewards"], ends = np.hsplit(table, [turns, 2 * turns])
        state["balances"] = ends
    # A finished search keeps the verdict that it had.
    done = state["lacking"] == 0
    state["above_bottom"] = done & ((ends[:, 0] <= 0) | (state["low"] >= 0))
    state["below_top"] = done & ((ends[:, -1] >= 0) | (state["high"] < size))
    state["unsteadiness"] = np.zeros(len(rows))
    state["epsilon"], state["delta"] = saved.array("promise", np.float64, (2, -1))
    return state
