from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from binid._core.channels import Channels
from binid._core.estimator import Estimator
from binid._core.types import FloatArray, Floats
from binid.curves.search._planner import Planner

MOST_ASKED: int
CHANNEL_BYTES: int
TRIP_BYTES: int

@disjoint_base
class Trips(Estimator):
    _trials: int
    @property
    def trips(self) -> int: ...
    def _bind(
        self, rows: NDArray[np.uint8], channels: Channels, planner_for: Callable[[int], Planner]
    ) -> None: ...
    def _room_for(self, trips: int) -> int: ...
    def _grow(self, room: int) -> int: ...
    @property
    def _room(self) -> int: ...
    def _steps_taken(self) -> int: ...
    def _ask(self, trials: int) -> Floats: ...
    def _tell(self, counts: FloatArray, most_trials: int) -> None: ...
    def _tell_one(self, ones: float, trials: int) -> None: ...
