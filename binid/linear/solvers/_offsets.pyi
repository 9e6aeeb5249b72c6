from binid._core.types import BoolArray, FloatArray, IntArray, RealArray
from binid.linear._regressors import Regressors

def large_offsets(
    X: Regressors, y: RealArray, index: IntArray | None, free: BoolArray
) -> tuple[int, FloatArray] | None: ...
