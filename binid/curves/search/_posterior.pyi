from typing import final

PRIOR_MARGIN: float
GRID_SHAPE: tuple[int, int]

@final
class Posterior: ...
