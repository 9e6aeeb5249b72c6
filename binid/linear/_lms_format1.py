"""The states of LMS and NLMS in format 1, which packed a whole stream into one array."""

import numpy as np

from binid._core.state import SavedState, State
from binid.linear._lms_loop import Filter


def from_format_1(saved: SavedState) -> State:
    """The named entries. `pauses`, and the sums of the former default rule, have no use left."""
    taps, block = saved.integer("taps"), 16
    padded = -(-taps // block) * block
    sizes = {"coef": padded, "block_coef": padded, "correlations": block, "sums": 8}
    sizes |= {"inputs": padded + 2 * block, "targets": block, "adapt": block}
    *cuts, size = np.cumsum(list(sizes.values())).tolist()
    arrays = np.split(saved.array("values", float, (size,)), cuts)
    old: State = dict(zip(sizes, arrays, strict=True))
    old["coef"], old["block_coef"] = old["coef"][::-1][:taps], old["block_coef"][::-1][:taps]
    old["peak_energy"], old["error_power"], *_, old["y_energy"], old["start_energy"] = old["sums"]
    # The loudest input so far stands in for the level, so that a pause goes on being one.
    old["input_level"] = old["peak_energy"]
    old["echo_level"] = old["plausible_error"] = old["peak_energy"] * np.mean(old["coef"] ** 2)
    return Filter(np.zeros(1), 1, False, None).save() | old | {"n": saved.integer("n")}
