from typing_extensions import disjoint_base

from binid._typing import BoolArray, RealArray
from binid.sensors._source import BuiltIn

@disjoint_base
class Replay(BuiltIn):
    def __init__(self, signal: RealArray, mask: BoolArray | None) -> None: ...
