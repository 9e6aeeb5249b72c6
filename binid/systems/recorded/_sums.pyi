from binid._core.types import FloatArray
from binid._stats.censored import Seen
from binid.linear._regressors import Regressors

def add_row_sums(
    seen: Seen,
    start: int,
    X: Regressors,
    row: int,
    levels: FloatArray,
    weights: FloatArray,
    score: FloatArray,
    roots: FloatArray | None,
) -> tuple[float, int]: ...
def add_line_sums(
    seen: Seen,
    start: int,
    lines: FloatArray,
    precision: float,
    score: FloatArray,
    information: FloatArray,
) -> float: ...
def add_gram(lines: FloatArray, weights: FloatArray, gram: FloatArray) -> None: ...
