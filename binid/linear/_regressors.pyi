from typing import Any, Self, final

from numpy.typing import ArrayLike

from binid._core.types import FloatArray, RealArray

@final
class Regressors:
    samples: int
    first: int
    dim: int
    intercept: bool
    taps: int
    input_taps: Any
    delay: Any
    depth: int
    edges: tuple[int, ...]
    poles: int
    inputs: Any
    outputs: Any
    def __new__(
        cls,
        inputs: RealArray,
        intercept: bool = False,
        taps: int | tuple[int, ...] = 0,
        delay: int | tuple[int, ...] = 0,
        outputs: RealArray | None = None,
        poles: int = 0,
    ) -> Self: ...
    def over(self, inputs: RealArray, outputs: RealArray | None) -> Regressors: ...
    def signals(self) -> list[tuple[RealArray, int, int]]: ...
    def block(self, start: int, stop: int) -> FloatArray: ...
    def take(self, rows: ArrayLike) -> FloatArray: ...
    def times(self, coef: ArrayLike, start: int, stop: int) -> FloatArray: ...
    def weighted_sum(self, weights: ArrayLike, start: int, stop: int) -> FloatArray: ...
