import numpy as np
from numpy.typing import NDArray

from binid._core.types import FloatArray

def plain_gram(block: FloatArray, weights: FloatArray | None = None) -> FloatArray: ...
def cross_spectrum(
    leading: NDArray[np.complex128], lagging: NDArray[np.complex128]
) -> NDArray[np.complex128]: ...
