from typing import Self, final

from binid._core.types import FloatArray
from binid._stats.censored import Seen

@final
class ProbeSums:
    def __new__(
        cls,
        seen: Seen,
        precision: float,
        edges: list[int],
        weights: int,
        covariates: int,
        lags: int,
    ) -> Self: ...
    @property
    def totals(self) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]: ...
    @property
    def shapes(self) -> int: ...
    @property
    def lags(self) -> int: ...
    @property
    def has_trend(self) -> bool: ...
    def fresh(self) -> Self: ...
    def add(
        self, start: int, z: FloatArray, lines: FloatArray, signal: FloatArray, given: FloatArray
    ) -> None: ...
