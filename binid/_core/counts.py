"""Checks of k-of-n counts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from binid._core.checks import or_masked, require
from binid._core.ranges import BLOCK
from binid._core.types import BoolArray, RealArray


def _require_throughout(
    name: str, rule: str, holds: Callable[..., Any], mask: BoolArray | None, *arrays: RealArray
) -> None:
    """`require` for `holds(*arrays)` where not masked, with no large temporary if it is met."""
    operands = (np.asarray(mask is not None and mask), *arrays)
    if np.broadcast(*operands).size > BLOCK:
        blocks = np.nditer(operands, ["external_loop", "buffered", "zerosize_ok"], buffersize=BLOCK)
        if all(np.all(holds(*block[1:]) | block[0]) for block in blocks):
            return
    met = holds(*arrays)
    if np.count_nonzero(met) < met.size:
        require(name, arrays[0], met | operands[0], rule)


def _is_count(count: RealArray, most: RealArray) -> Any:
    inside = (count >= 0) & (count <= most)
    return inside & (np.trunc(count) == count) if count.dtype.kind == "f" else inside


def check_counts(ones: RealArray, trials: RealArray, mask: BoolArray | None) -> None:
    """Whole numbers with 0 ≤ ones ≤ trials, where `ones` is not masked. The arrays broadcast."""
    most = np.asarray(2.0**53)
    _require_throughout("trials", "whole numbers in [0, 2**53]", _is_count, None, trials, most)
    rule = or_masked("whole numbers from 0 to trials", ones)
    _require_throughout("ones", rule, _is_count, mask, ones, trials)
