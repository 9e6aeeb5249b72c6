from binid._core.types import BoolArray, FloatArray, RealArray
from binid.linear._regressors import Regressors

def large_offsets(
    X: Regressors, y: RealArray, free: BoolArray
) -> tuple[int, FloatArray] | None: ...
