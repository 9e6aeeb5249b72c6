from typing_extensions import disjoint_base

from binid._core.types import FloatArray
from binid.grid._blocks import Blocks

def path_room(levels: int) -> int: ...

@disjoint_base
class OrderedLoop(Blocks):
    def _prepare(self, epsilons: FloatArray, deltas: FloatArray) -> None: ...
    def _start(self) -> None: ...
