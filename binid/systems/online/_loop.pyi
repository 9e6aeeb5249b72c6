from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from binid._core.estimator import Estimator
from binid._core.types import FloatArray
from binid.linear._regressors import Regressors
from binid.systems.online._rule import Rule

@disjoint_base
class RegressionLoop(Estimator):
    _rule: Rule
    _asked: bool
    _asked_row: FloatArray
    _line: FloatArray
    _line_cursor: int
    def _bind(self, rule: Rule, intercept: bool) -> None: ...
    def ask(self, x: ArrayLike) -> float: ...
    def tell(self, bit: ArrayLike) -> None: ...
    def _feed(self, X: Regressors | None) -> None: ...
