from typing import Self, final

from binid._typing import FloatArray, RealArray

@final
class Filter:
    state_size: int
    def __new__(
        cls, taps: int, step: float, normalized: bool, regularization: float | None
    ) -> Self: ...
    def start(self, coef: FloatArray) -> FloatArray: ...
    def coef(self, state: FloatArray) -> FloatArray: ...
    def advance(
        self, state: FloatArray, seen: int, u: RealArray, y: RealArray, adapt: RealArray
    ) -> tuple[FloatArray, FloatArray, int]: ...
