from typing import final

import numpy as np
from numpy.typing import NDArray

from binid._core.types import FloatArray
from binid._stats.links import Link

PRIOR_MARGIN: float
GRID_SHAPE: tuple[int, int]

@final
class Posterior: ...

def summaries_of(rows: NDArray[np.uint8], link: Link, in_log: bool) -> FloatArray: ...
