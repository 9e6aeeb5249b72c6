"""What every solver is given, and what it hands back."""

import dataclasses
import math

import numpy as np

from binid._core.types import FloatArray
from binid.linear._dense import scaled_size
from binid.linear._factors import EPS
from binid.linear._spectra import is_long_filter
from binid.linear.solvers._basis import Basis
from binid.linear.solvers._problem import Problem
from binid.linear.solvers._region import Region


@dataclasses.dataclass(slots=True)
class Task:
    """Minimise over `region`, until the gap is within `deficiency`."""

    problem: Problem
    basis: Basis
    region: Region
    deficiency: float

    def rounding(self, coef: FloatArray) -> float:
        """The rounding error of a typical prediction."""
        X, norms = self.problem.X, self.basis.norms
        if is_long_filter(X):
            # In an FFT every weight meets every sample, even one at the record's very edge.
            norms = np.concatenate([np.full(X.taps, norms[: X.taps].max()), norms[X.taps :]])
        return EPS * scaled_size(coef, norms) / math.sqrt(self.problem.count)


@dataclasses.dataclass(slots=True)
class Solution:
    """What a solver hands back. `gap` is on the scale of the risk, a mean."""

    coef: FloatArray
    gap: float
    # The risk, if it came for free.
    risk: float | None = None
