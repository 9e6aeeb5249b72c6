"""Names for the array types that signatures share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray: TypeAlias = NDArray[np.float64]
IntArray: TypeAlias = NDArray[np.int64]
BoolArray: TypeAlias = NDArray[np.bool_]
# Any real type, in any layout.
RealArray: TypeAlias = NDArray[Any]

# A plain value for one channel and an array for many. Only the caller knows which, and a union
# would make a type checker refuse every use of either.
Floats: TypeAlias = Any
Ints: TypeAlias = Any
Bools: TypeAlias = Any
Strings: TypeAlias = Any
Statuses: TypeAlias = Any
