from collections.abc import Callable
from typing import Any

from scipy import LowLevelCallable
from typing_extensions import disjoint_base

from binid._core.channels import Channels
from binid.sensors._source import Source

FORMS: dict[str, int]

@disjoint_base
class LowLevelSource(Source):
    def __init__(self, sensor: LowLevelCallable, channels: Channels) -> None: ...

@disjoint_base
class PythonSource(Source):
    def __init__(self, sensor: Callable[[Any], Any], channels: Channels) -> None: ...
