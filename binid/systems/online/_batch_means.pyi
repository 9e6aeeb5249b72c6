from typing import Self, final

from binid._core.types import FloatArray

__pyx_capi__: dict[str, object]

@final
class BatchMeans:
    sums: FloatArray
    rows: int
    def __new__(cls, width: int, blocks: int) -> Self: ...
    def resume(self, rows: int) -> None: ...
