from typing_extensions import disjoint_base

from binid._typing import RealArray
from binid.sensors._noise_table import NoiseTable
from binid.sensors._source import BuiltIn

CELL_COUNT: int

@disjoint_base
class Simulator(BuiltIn):
    def __init__(
        self,
        value: RealArray,
        scale: RealArray,
        table: NoiseTable,
        key: int,
        channels: int | None,
        steps: int | None,
    ) -> None: ...
