from typing import Any

from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from binid._core.estimator import Estimator
from binid._core.types import FloatArray, IntArray

PROGRESS_FIELDS: tuple[str, ...]
MOST_ASKED: int

@disjoint_base
class Blocks(Estimator):
    @property
    def done(self) -> bool: ...
    @property
    def _levels(self) -> FloatArray: ...
    def ask(self) -> tuple[Any, int]: ...
    def tell(self, bits: ArrayLike) -> None: ...
    def _bind(self, rows: IntArray, levels: FloatArray, channels: int | None) -> None: ...
