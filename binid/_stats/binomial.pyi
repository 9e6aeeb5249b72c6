from numpy.typing import ArrayLike

from binid._core.types import FloatArray

def binomial_interval(
    ones: ArrayLike, trials: ArrayLike, confidence: ArrayLike
) -> tuple[FloatArray, FloatArray]: ...
