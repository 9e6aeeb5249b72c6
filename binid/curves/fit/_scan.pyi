from typing import Self, final

import numpy as np

from binid._core.types import RealArray
from binid._stats.links import Link

DETAILS: np.dtype[np.void]

@final
class Scan:
    channels: int
    def __new__(
        cls,
        thresholds: RealArray,
        ones: RealArray,
        trials: RealArray,
        floors: RealArray,
        lapses: RealArray,
        link: Link,
    ) -> Self: ...
