from typing_extensions import disjoint_base

from binid._core.types import BoolArray, RealArray
from binid.sensors._source import BuiltIn

@disjoint_base
class Replay(BuiltIn):
    _whole_shape: tuple[int, ...]
    def __init__(self, signal: RealArray, mask: BoolArray | None) -> None: ...
