from typing import Self, final

from binid._core.types import FloatArray
from binid.linear._regressors import Regressors

@final
class RowReader:
    asked: FloatArray
    origin: FloatArray
    line: FloatArray
    def __new__(cls, dim: int, width: int, intercept: bool) -> Self: ...
    def feed(self, X: Regressors | None) -> None: ...
