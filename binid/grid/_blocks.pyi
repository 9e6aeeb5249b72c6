from typing import Any

from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from binid._core.channels import Channels
from binid._core.estimator import Estimator
from binid._core.types import FloatArray, IntArray

PROGRESS_ENTRIES: tuple[str, ...]
MOST_ASKED: int

@disjoint_base
class Blocks(Estimator):
    @property
    def done(self) -> bool: ...
    @property
    def _levels(self) -> FloatArray: ...
    @property
    def _indices(self) -> IntArray: ...
    def ask(self) -> tuple[Any, int]: ...
    def tell(self, bits: ArrayLike) -> None: ...
    def _bind(
        self,
        rows: IntArray,
        levels: FloatArray,
        indices: IntArray,
        epsilons: FloatArray,
        deltas: FloatArray,
        channels: Channels,
    ) -> None: ...
    def _choose(self, rows: IntArray) -> tuple[FloatArray, IntArray]: ...
