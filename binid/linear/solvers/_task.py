"""What every solver is given, and what it hands back."""

import dataclasses
import functools
import math
from collections.abc import Iterable

import numpy as np

from binid._core.types import FloatArray, Floats
from binid._stats.factors import EPS
from binid._stats.whitening import Whitening, shared_scales
from binid.linear._products import plain_gram
from binid.linear._spectra import is_long_filter
from binid.linear.solvers._problem import Problem
from binid.linear.solvers._region import Region

# Ties can stall an interior-point method short of rounding, by up to this share of the risk.
STALL = 1e-9
# What is this many times its like is wild, and must not set the scale to which a fit is exact.
WILD = 1e3


def typical_size(values: FloatArray) -> float:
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
        targets = (rows.y[rows.y != 0] for _, rows in self.problem)
        sizes = [min(typical_size(y), WILD * abs(y).min()) for y in targets if len(y)]
        return min([WILD * self.unit, *sizes])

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

    def gram(self, blocks: Iterable[tuple[FloatArray, Floats]]) -> FloatArray:
        """Zᵀ diag(w) Z, from blocks of X and their w."""
        # Changing coordinates after the sum is cheaper, but squares the condition number.
        inverse, afterwards = self.whitening.inverse, self.whitening.condition < 100
        total = np.zeros((inverse.shape[0 if afterwards else 1],) * 2)
        for block, weights in blocks:
            columns = block if afterwards else block @ inverse
            if isinstance(weights, float):
                total += weights * plain_gram(columns)
            else:
                total += plain_gram(columns, weights)
        return inverse.T.dot(total).dot(inverse) if afterwards else total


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
