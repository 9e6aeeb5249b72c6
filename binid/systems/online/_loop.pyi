from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from binid._core.estimator import Estimator
from binid.sensors._source import Source
from binid.systems.online._reader import RowReader
from binid.systems.online._rule import Rule

@disjoint_base
class GivenBits(Source):
    def __init__(self, thresholds: ArrayLike, bits: ArrayLike) -> None: ...

@disjoint_base
class RegressionLoop(Estimator):
    _rule: Rule
    _asked: bool
    _reader: RowReader
    _line_cursor: int
    def _bind(self, rule: Rule, intercept: bool) -> None: ...
    def ask(self, x: ArrayLike) -> float: ...
    def tell(self, bit: ArrayLike, *, threshold: float | None = None) -> None: ...
