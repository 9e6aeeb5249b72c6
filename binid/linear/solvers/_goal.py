"""What every solver is given, and what it hands back."""

import dataclasses
import math

from binid._core.types import FloatArray
from binid._stats.factors import EPS
from binid._stats.whitening import Whitening, shared_scales
from binid.linear._long_filters import is_long_filter
from binid.linear.solvers._problem import WILD, Problem
from binid.linear.solvers._region import Region

# Ties can stall an interior-point method short of rounding, by up to this share of the risk.
STALL = 1e-9


@dataclasses.dataclass
class Goal:
    """Minimise over `region`, until the gap is within `deficiency`."""

    problem: Problem
    whitening: Whitening
    region: Region
    deficiency: float
    # A size of residual that is known to matter, such as Huber's k.
    unit: float = math.inf

    @property
    def tolerance(self) -> float:
        """The share of the risk that an interior-point method may fail to account for."""
        return max(STALL, 16 * EPS * self.whitening.condition)

    @property
    def level(self) -> float:
        """The typical size of a y that matters."""
        return min(WILD * self.unit, self.problem.level)

    def tame(self, size: float, coef: FloatArray) -> float:
        """The `size` of a residual, unless it dwarfs both the predictions and the `level` of y."""
        return min(size, WILD * max(self.level, self.rounding(coef) / EPS))

    def rounding(self, coef: FloatArray) -> float:
        """The rounding error of a typical prediction."""
        problem, norms = self.problem, self.whitening.norms
        if is_long_filter(problem.X):
            # In an FFT every weight meets every sample, even one at the record's very edge.
            norms = shared_scales(norms, problem.edges)
        return EPS * float(abs(coef).dot(norms)) / math.sqrt(problem.count)


@dataclasses.dataclass(slots=True)
class Solution:
    """What a solver hands back. `gap` is on the scale of the risk, a mean."""

    coef: FloatArray
    gap: float
    # The risk, if it came for free.
    risk: float | None = None
    # How far the dual variables behind `gap` are from feasible: the length of their sum along Z.
    imbalance: float = 0.0
    # The loss of a typical row, if the solver needed it.
    typical: float = math.inf
    # The rounding error of the start's predictions, if the residuals were updated from those.
    inherited: float = 0.0
