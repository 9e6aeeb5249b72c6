from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from binid._core.guard import Guarded
from binid._core.types import FloatArray
from binid.linear._regressors import Regressors
from binid.sensors._source import Source
from binid.systems.online._rule import Rule

@disjoint_base
class RegressionLoop(Guarded):
    _rule: Rule
    _asked: bool
    _asked_row: FloatArray
    def _bind(self, rule: Rule, intercept: bool) -> None: ...
    def ask(self, x: ArrayLike) -> float: ...
    def tell(self, bit: ArrayLike) -> None: ...
    def _advance(self, X: Regressors, source: Source, row: int, stop: int) -> bool: ...
