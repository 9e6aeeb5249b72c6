from typing import Any

from numpy.typing import ArrayLike
from typing_extensions import disjoint_base

from binid._typing import RealArray
from binid.constant._stepper import Stepper

FIELD_COUNT: int
FIELDS: dict[str, int]

@disjoint_base
class RobbinsMonroLoop(Stepper):
    def _plan(self, step: RealArray | None = None, quantile: RealArray | None = None) -> None: ...
    def ask(self) -> Any: ...
    def tell(
        self,
        bit: ArrayLike,
        *,
        threshold: ArrayLike | None = None,
        step: ArrayLike | None = None,
        quantile: ArrayLike | None = None,
    ) -> None: ...
