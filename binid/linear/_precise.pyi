from binid._core.types import FloatArray, RealArray
from binid.linear._regressors import Regressors

def add_precise_sums(
    X: Regressors, y: RealArray, coef: FloatArray | None, sums: FloatArray
) -> float: ...
def extend_diagonals(
    first_rows: FloatArray, run_ends: FloatArray, edges: list[int], precise: bool
) -> FloatArray: ...
def precise_factor(gram: FloatArray, damping: float) -> FloatArray | None: ...
