from typing import Any

from binid._core.types import FloatArray
from binid._stats.censored import Seen
from binid.linear._regressors import Regressors

def row_sums(
    seen: Seen,
    X: Regressors,
    levels: FloatArray,
    weights: FloatArray,
    with_information: bool,
    stretches: list[tuple[int, int]],
) -> tuple[Any, ...]: ...
def add_line_sums(
    seen: Seen,
    start: int,
    residual: FloatArray,
    lines: FloatArray,
    precision: float,
    score: FloatArray,
    information: FloatArray,
) -> float: ...
