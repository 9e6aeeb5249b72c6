from typing import Self, final

from binid._core.types import FloatArray

@final
class Barrier:
    slopes: FloatArray
    weights: FloatArray
    def __new__(
        cls,
        residuals: FloatArray,
        shares: FloatArray,
        low: float,
        high: float,
        curvature: float,
        level: float,
    ) -> Self: ...
    def advance(self, slope_length: float, multiplier_length: float) -> tuple[float, ...]: ...
    def aim(self, centre: float, corrected: bool) -> FloatArray: ...
    def shift(self, changes: FloatArray) -> FloatArray: ...
    def follow(self, changes: FloatArray) -> tuple[float, ...]: ...
