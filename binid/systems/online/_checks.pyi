from typing import Self, final

from binid._core.types import FloatArray
from binid.systems.online._batch_means import BatchMeans

@final
class Checks:
    blocks: BatchMeans
    places: dict[str, int]
    previous: FloatArray
    def __new__(cls, width: int, centre: float) -> Self: ...
    def largest_change(self, dim: int) -> float: ...
    def persistence(self, dim: int) -> float: ...
    def standard_scores(self) -> tuple[FloatArray, FloatArray]: ...
