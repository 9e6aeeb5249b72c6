from binid._core.status import Status
from binid._core.types import FloatArray
from binid.systems.online._rule import Rule

def conclude(
    running: Rule, origin: FloatArray | None
) -> tuple[Status, FloatArray, FloatArray, FloatArray, bool, float]: ...
