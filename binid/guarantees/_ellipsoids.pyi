from typing import final

from binid._core.types import FloatArray

@final
class Ellipsoids:
    def __init__(
        self, grams: FloatArray, scores: FloatArray, floors: FloatArray, kept: float, threads: int
    ) -> None: ...
    def extents(self, directions: FloatArray, place: int) -> tuple[FloatArray, float]: ...
    def reach_of(self, draw: int) -> float: ...
