from collections.abc import Callable
from typing import Any

from scipy import LowLevelCallable
from typing_extensions import disjoint_base

from binid.sensors._source import Source

FORMS: dict[str, int]

@disjoint_base
class LowLevelSource(Source):
    def __init__(self, sensor: LowLevelCallable, channels: int | None) -> None: ...

@disjoint_base
class PythonSource(Source):
    def __init__(self, sensor: Callable[[Any], Any], channels: int | None) -> None: ...
