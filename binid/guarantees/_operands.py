"""Arguments that broadcast: their checks, the loop over them, and counts as results."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from binid._core.checks import Ends, as_float, as_floats, common_shape, require
from binid._core.ranges import blocks
from binid._core.types import FloatArray, Floats, IntArray
from binid._core.workers import map_tasks

Counts: TypeAlias = int | float | IntArray | FloatArray

# Problems in a task: more spare the overhead, and fewer answer Ctrl-C sooner.
_BLOCK = 2**13


def as_operand(
    name: str, value: Any, low: float, high: float = math.inf, ends: Ends = "()"
) -> Floats:
    """A float, or a float64 array with at least one axis, between `low` and `high`."""
    if isinstance(value, float) or (type(value) is int and abs(value) < 2**1023):
        return as_float(name, float(value), low, high, ends)
    array = as_floats(name, value, low, high, ends)
    return array if array.ndim else float(array)


def as_whole(name: str, value: Any, most: float = math.inf) -> Floats:
    """Whole numbers from 1 to below `most`, as an operand."""
    operand = as_operand(name, value, 1, most, "[)")
    whole = operand.is_integer() if isinstance(operand, float) else np.floor(operand) == operand
    require(name, operand, whole, "a whole number")
    return operand


def as_size(n: Any) -> Floats:
    """Numbers of rows, which need not be whole."""
    return as_operand("n", n, 1, math.inf, "[)")


def as_rho_and_delta(rho: Any, deficiency: Any) -> dict[str, Floats]:
    """ρ and δ."""
    return {
        "rho": as_operand("rho", rho, 0),
        "deficiency": as_operand("deficiency", deficiency, 0, math.inf, "[)"),
    }


def as_target(epsilon: Any, rho: Any, deficiency: Any) -> dict[str, Floats]:
    """ε, ρ and δ within the theorem's range, 0 < ε − δ ≤ 2ρ."""
    operands = {"epsilon": as_operand("epsilon", epsilon, 0), **as_rho_and_delta(rho, deficiency)}
    epsilon, rho, deficiency = operands.values()
    if not type(epsilon) is type(rho) is type(deficiency) is float:
        common_shape(**operands)
    margin = epsilon - deficiency
    require("deficiency", deficiency, margin > 0, "below epsilon")
    require("epsilon - deficiency", margin, margin / 2 <= rho, "at most 2 * rho")
    return operands


def as_plan(epsilon: Any, beta: Any, noise_variance: Any, dim: Any) -> dict[str, Floats]:
    """ε, β, σ² and the number of weights of a least-squares fit."""
    return {
        "epsilon": as_operand("epsilon", epsilon, 0),
        "beta": as_operand("beta", beta, 0, 1),
        "noise_variance": as_operand("noise_variance", noise_variance, 0, math.inf, "[)") + 0.0,
        "dim": as_whole("dim", dim, 1e12),
    }


def elementwise(
    formula: Callable[..., Any], operands: dict[str, Floats], block: int = _BLOCK, threads: int = 1
) -> Floats:
    """`formula` of floats, or of contiguous blocks of the broadcast operands."""
    if np.ndarray not in map(type, operands.values()):
        return float(formula(*operands.values()))
    common_shape(**operands)
    flags: Any = [["readonly", "contig", "aligned"]] * len(operands) + [["writeonly", "allocate"]]
    modes: Any = ["external_loop", "buffered", "delay_bufalloc", "ranged", "zerosize_ok"]
    whole: Any = np.nditer([*operands.values(), None], modes, flags, buffersize=block)

    def fill(start: int, stop: int) -> None:
        with whole.copy() as part:
            part.iterrange = start, stop
            for *inputs, out in part:
                out[...] = formula(*inputs)

    map_tasks(fill, blocks(0, whole.itersize, block), threads)
    return whole.operands[-1]


def as_counts(counts: float | FloatArray) -> Counts:
    """Integers, unless that would wrap: a scalar inf and an array past int64 stay floats."""
    if isinstance(counts, float):
        return int(counts) if counts < math.inf else counts
    return counts.astype(np.int64) if counts.max(initial=0) < 2.0**63 else counts
