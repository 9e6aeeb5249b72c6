from typing import Self, final

from binid._typing import FloatArray

__pyx_capi__: dict[str, object]

def aligned_zeros(count: int) -> FloatArray: ...

@final
class Belief:
    dim: int
    width: int
    vague: float
    cells: FloatArray
    def __new__(cls, dim: int, vague: float) -> Self: ...
    def moments(self) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray, FloatArray]: ...
