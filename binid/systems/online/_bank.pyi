from typing import Self, final

from binid._core.types import FloatArray
from binid.systems.online._posterior import Posterior

@final
class Bank:
    def __new__(
        cls, posterior: Posterior, centre: float, scale: float, drift: bool, intercept: bool
    ) -> Self: ...
    def arrays(self) -> dict[str, FloatArray]: ...
