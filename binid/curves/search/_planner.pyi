from typing import Self, final

from binid._core.types import FloatArray
from binid._stats.links import Link

@final
class Planner:
    def __new__(
        cls, link: Link, log: bool, levels: FloatArray, axis_levels: FloatArray, trials: float
    ) -> Self: ...
