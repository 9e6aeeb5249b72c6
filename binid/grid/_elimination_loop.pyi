from typing_extensions import disjoint_base

from binid._core.types import IntArray
from binid.grid._blocks import Blocks

@disjoint_base
class EliminationLoop(Blocks):
    def _follow(self, first_turns: IntArray, repetitions: IntArray) -> None: ...
