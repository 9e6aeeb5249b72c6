from typing_extensions import disjoint_base

from binid._core.channels import Channels
from binid._core.types import RealArray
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
        channels: Channels,
        steps: int | None,
    ) -> None: ...
