from binid._core.types import FloatArray, RealArray
from binid.linear._regressors import Regressors

def tiny_fit(X: Regressors, y: RealArray) -> tuple[FloatArray, float, float, float] | None: ...
