from typing import Self, final

from binid._core.types import FloatArray
from binid._stats.censored import Seen

@final
class Transfer:
    def __new__(
        cls,
        weights: FloatArray,
        taps: tuple[int, ...],
        delays: tuple[int, ...],
        poles: int,
        onset: int,
        height: int,
    ) -> Self: ...
    def advance(
        self, inputs: FloatArray, lines: FloatArray, guide: FloatArray | None = None
    ) -> FloatArray: ...
    def sums(
        self, seen: Seen, inputs: FloatArray, levels: FloatArray, start: int, first: int, stop: int
    ) -> tuple[float, FloatArray, FloatArray]: ...

def margin_slope(feedback: FloatArray) -> FloatArray | None: ...
