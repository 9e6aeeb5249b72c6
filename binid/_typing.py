"""Names for the array types that signatures share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.int64]
BoolArray: TypeAlias = NDArray[np.bool_]
# Any real type, in any layout.
RealArray: TypeAlias = NDArray[Any]

# A plain number for one channel, an array for many.
Floats: TypeAlias = float | FloatArray
Ints: TypeAlias = int | IntArray
