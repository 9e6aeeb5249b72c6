from typing import Any, TypeVar

from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from binid._core.channels import Channels
from binid._core.estimator import Estimator
from binid._core.types import FloatArray, IntArray, RealArray

GROUP: int
COMMON: dict[str, int]

_T = TypeVar("_T")

def own_methods(cls: type[_T]) -> type[_T]: ...

@disjoint_base
class Stepper(Estimator):
    _threads: int
    def _bind(self, state: FloatArray, channels: Channels) -> None: ...
    def _fill(self, columns: dict[int, RealArray]) -> None: ...
    def _columns(self, fields: int) -> tuple[list[FloatArray], FloatArray, int]: ...
    def _findings(self) -> tuple[FloatArray, IntArray, int]: ...
    def ask(self) -> Any: ...
    def tell(self, bit: ArrayLike, *, threshold: ArrayLike | None = None) -> None: ...
