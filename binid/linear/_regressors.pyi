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
    delay: int
    poles: int
    inputs: Any
    outputs: Any
    def __new__(
        cls,
        inputs: RealArray,
        intercept: bool = False,
        taps: int = 0,
        delay: int = 0,
        outputs: RealArray | None = None,
        poles: int = 0,
    ) -> Self: ...
    def block(self, start: int, stop: int) -> FloatArray: ...
    def take(self, rows: ArrayLike) -> FloatArray: ...
    def times(self, coef: ArrayLike, start: int, stop: int) -> FloatArray: ...
    def weighted_sum(self, weights: ArrayLike, start: int, stop: int) -> FloatArray: ...
    def sweep(
        self, y: RealArray, coef: FloatArray, with_sums: bool
    ) -> tuple[float, FloatArray]: ...
