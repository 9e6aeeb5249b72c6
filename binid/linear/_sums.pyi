from typing import Self, final

import numpy as np
from numpy.typing import ArrayLike, NDArray

from binid._core.types import FloatArray, RealArray
from binid.linear._regressors import Regressors

@final
class LossSums:
    def __new__(cls, kind: str, parameter: float, lam: float) -> Self: ...
    def values(self, residuals: ArrayLike) -> FloatArray: ...
    def of_predictions(self, y: ArrayLike, predictions: ArrayLike) -> float: ...
    def of_candidates(self, X: Regressors, y: RealArray, candidates: FloatArray) -> FloatArray: ...

def huber_slopes(
    y: FloatArray,
    predictions: FloatArray,
    k: float,
    sides: NDArray[np.int8],
    last: NDArray[np.int8] | None,
) -> tuple[float, float]: ...
