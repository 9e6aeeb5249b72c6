from typing import final

from binid._core.types import RealArray

@final
class Matrix:
    @property
    def array(self) -> RealArray: ...

def first_outside(array: RealArray, low: float, high: float) -> tuple[int, ...] | None: ...
