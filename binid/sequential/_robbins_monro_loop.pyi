from typing import Any

from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from binid._core.types import RealArray
from binid.sequential._stepper import Stepper

FIELD_COUNT: int
RECENT_BITS: int
FIELDS: dict[str, int]

@disjoint_base
class RobbinsMonroLoop(Stepper):
    def _begin(self, source: Any, schedules: dict[str, RealArray]) -> None: ...
    def _end(self) -> None: ...
    def tell(
        self,
        bit: ArrayLike,
        *,
        threshold: ArrayLike | None = None,
        step: ArrayLike | None = None,
        quantile: ArrayLike | None = None,
    ) -> None: ...
