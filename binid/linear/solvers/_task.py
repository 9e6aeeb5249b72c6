"""What every solver is given, and what it hands back."""

import dataclasses
import functools
import math

from binid._core.types import FloatArray, RealArray
from binid._stats.factors import EPS
from binid._stats.whitening import Whitening, shared_scales
from binid.linear._rows import Rows
from binid.linear._spectra import is_long_filter
from binid.linear.solvers._problem import Problem
from binid.linear.solvers._region import Region

# Ties can stall an interior-point method short of rounding, by up to this share of the risk.
STALL = 1e-9
# What is this many times its like is wild, and must not set the scale to which a fit is exact.
WILD = 1e3


def typical_size(values: RealArray) -> float:
    """The median size of a few evenly spaced values, or 0 if there are none."""
    sizes = abs(values[:: len(values) // 64 + 1])
    sizes.sort()
    return sizes.item(len(sizes) // 2) if len(sizes) else 0.0


@dataclasses.dataclass
class Task:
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

    @functools.cached_property
    def level(self) -> float:
        """The typical size of a y that is neither zero nor wild, even if most are one of those."""

        def of_block(rows: Rows) -> float:
            y = rows.y[rows.y != 0]
            return min(typical_size(y), WILD * abs(y).min()) if len(y) else math.inf

        return min(WILD * self.unit, *self.problem.map(of_block))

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
