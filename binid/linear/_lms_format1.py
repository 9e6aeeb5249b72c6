"""The states of LMS and NLMS in format 1, which packed a whole stream into one array."""

import numpy as np

from binid._core.state import SavedState, State
from binid.linear._lms_loop import Filter

_BLOCK = 16


def from_format_1(saved: SavedState) -> State:
    """The named entries. `pauses`, and the sums of the former default rule, have no use left."""
    taps = saved.integer("taps")
    padded = -(-taps // _BLOCK) * _BLOCK
    sizes = [padded, padded, _BLOCK, 8, padded + 2 * _BLOCK, _BLOCK, _BLOCK]
    arrays = np.split(saved.array("values", float, (sum(sizes),)), np.cumsum(sizes[:-1]))
    coef, block_coef, correlations, numbers, inputs, targets, adapt = arrays
    peak_energy, error_power, *_, y_energy, start_energy = numbers
    # The loudest input so far stands in for the level, so that a pause goes on being one.
    echo_level = peak_energy * (coef @ coef) / taps
    return Filter(np.zeros(1), 1, False, None).save() | {
        "n": saved.integer("n"),
        "coef": coef[::-1][:taps],
        "block_coef": block_coef[::-1][:taps],
        "inputs": inputs,
        "targets": targets,
        "adapt": adapt,
        "correlations": correlations,
        "peak_energy": peak_energy,
        "y_energy": y_energy,
        "start_energy": start_energy,
        "error_power": error_power,
        "input_level": peak_energy,
        "echo_level": echo_level,
        "plausible_error": echo_level,
    }
