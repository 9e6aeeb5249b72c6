from numpy.typing import ArrayLike

from binid._typing import FloatArray

def binomial_interval(
    ones: ArrayLike, trials: ArrayLike, confidence: ArrayLike
) -> tuple[FloatArray, FloatArray]: ...
