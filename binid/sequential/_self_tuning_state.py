"""The name of each number in a channel's `tuner`, as csrc/self_tuning/kernels.h lays them out."""

import math

# A name that repeats is an array. Format 1 held these columns, after the common ones.
_FORMAT_1 = (
    "low high resolution tolerance confidence quantile floor lapse stream "
    "link_floor link_rise link_shift target least_scale guessing value error scale reach "
    "block_start block_end opened widest_scale steepness steepness_variance at_rounding "
    "offset streak "
    + "probe_asked probe_applied probe_chance probe_density probe_trials probe_ones " * 2
    + "end_trials end_ones " * 2
    + "trials ones line_weight line_position line_probit line_spread line_slope "
    + "pending_residuals " * 4
    + "pending_trials pending_ones " * 2
    + "last_residual mean_residual "
    + "excess_memory " * 8
    + "".join(
        f"{test}_{total} " * 4
        for test in ("fast", "early", "late")
        for total in ("products", "expected", "observed")
    )
    + "cell_edges " * 33
    + "log_wealth " * 32
    + "cells log_goal "
    + "".join(f"filter_{name} " * 16 for name in ("weights", "means", "variances"))
    + "top_scale"
).split()
# The columns that follow, and what stands in for them in an older state.
DEFAULTS = {
    "lowest_asks": -math.inf,
    "highest_asks": math.inf,
    "epoch_end": 0,
    "last_asked": 0,
    "last_applied": 0,
    "last_count": -math.inf,
    "promptness": 0,
    "revived": 0,
    "residual_sum": 0,
    "residual_variance": 0,
}
_ADDED = [name for name in DEFAULTS for _ in range(2 if name.endswith("asks") else 1)]


def _places(names: list[str]) -> dict[str, int | slice]:
    columns: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        columns.setdefault(name, []).append(column)
    return {
        name: slice(at[0], at[-1] + 1, at[1] - at[0]) if at[1:] else at[0]
        for name, at in columns.items()
    }


RECORD = _places(_FORMAT_1 + _ADDED)
FORMAT_1 = _places(["threshold", "count", "inverted", "finished", *_FORMAT_1])
