from collections.abc import Mapping
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from binid._guard import Guarded
from binid._typing import FloatArray, IntArray, RealArray
from binid.sensors._source import Source

GROUP: int
COMMON: dict[str, int]

_T = TypeVar("_T")

def own_methods(cls: type[_T]) -> type[_T]: ...

@disjoint_base
class Stepper(Guarded):
    _ticks: int
    _tiled: bool
    @property
    def _cells(self) -> FloatArray: ...
    @property
    def channels(self) -> int | None: ...
    def _bind(self, cells: FloatArray, channels: int | None) -> None: ...
    def _fill(self, field: int, values: RealArray) -> None: ...
    def _findings(self) -> tuple[FloatArray, IntArray, int]: ...
    def _keep_in(
        self,
        every: int,
        thresholds: FloatArray,
        bits: NDArray[np.int8],
        values: FloatArray,
        low: FloatArray | None,
        high: FloatArray | None,
    ) -> None: ...
    def _snapshot(self) -> tuple[FloatArray, int]: ...
    def _begin(self, source: Source, schedules: Mapping[str, RealArray]) -> None: ...
    def _commit(self, source: Source, pieces: list[tuple[int, int]], taken: IntArray) -> None: ...
    def _run_piece(
        self, source: Source, channel: int, lanes: int, steps: int, taken: IntArray, piece: int
    ) -> None: ...
