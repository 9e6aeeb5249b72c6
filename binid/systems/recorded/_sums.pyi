import numpy as np
from numpy.typing import NDArray

from binid._core.types import FloatArray
from binid.linear._regressors import Regressors

def add_bit_sums(
    X: Regressors,
    start: int,
    thresholds: FloatArray,
    signs: NDArray[np.int8],
    logistic: bool,
    weights: FloatArray,
    score: FloatArray,
    roots: FloatArray | None,
) -> tuple[float, int]: ...
