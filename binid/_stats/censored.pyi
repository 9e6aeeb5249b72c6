from typing import Self, final

import numpy as np
from numpy.typing import NDArray

from binid._core.types import FloatArray

TWO_SIDED: int

@final
class Seen:
    def __new__(
        cls,
        link: int,
        sides: NDArray[np.int8],
        half_widths: FloatArray | None = None,
        ones: FloatArray | None = None,
        zeros: FloatArray | None = None,
    ) -> Self: ...
    @property
    def link(self) -> int: ...
    @property
    def sides(self) -> NDArray[np.int8]: ...
    @property
    def half_widths(self) -> FloatArray | None: ...
    @property
    def ones(self) -> FloatArray | None: ...
    @property
    def zeros(self) -> FloatArray | None: ...
    def terms(self, start: int, z: FloatArray, precision: float) -> FloatArray: ...
