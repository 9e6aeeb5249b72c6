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
    def scores(self) -> FloatArray: ...
    @property
    def information(self) -> FloatArray: ...
    @property
    def in_time(self) -> FloatArray: ...
    @property
    def shapes(self) -> int: ...
    @property
    def lags(self) -> int: ...
    @property
    def neighbours(self) -> float: ...
    @property
    def neighbour_squares(self) -> float: ...
    def add(
        self,
        start: int,
        z: FloatArray,
        lines: FloatArray,
        signal: FloatArray,
        given: FloatArray,
        centre: float,
        along: float,
        has_gain: bool,
    ) -> None: ...
