from typing import Self, final

from binid._core.types import FloatArray
from binid.systems.online._batch_means import BatchMeans

__pyx_capi__: dict[str, object]

@final
class Posterior:
    batch_means: BatchMeans
    def __new__(cls, dim: int, vague: float) -> Self: ...
    def arrays(self) -> dict[str, FloatArray]: ...
