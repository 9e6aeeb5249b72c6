from typing import Self, final

from binid._core.types import FloatArray
from binid.systems.online._scatter import Scatter

__pyx_capi__: dict[str, object]

@final
class Belief:
    scatter: Scatter
    def __new__(cls, dim: int, vague: float) -> Self: ...
    @property
    def cells(self) -> FloatArray: ...
