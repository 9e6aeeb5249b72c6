"""One face for the frozen and the new-style distributions of `scipy.stats`."""

import functools
import reprlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from binid._typing import FloatArray

Function: TypeAlias = Callable[[ArrayLike], FloatArray]


class Noise:
    """A distribution's `cdf`, `sf`, `ppf`, `isf` and `pdf`, under the frozen style's names."""

    def __init__(self, noise: Any) -> None:
        frozen = hasattr(noise, "ppf")
        if not frozen and not (hasattr(noise, "icdf") and not isinstance(noise, type)):
            raise TypeError(
                "noise must be a scipy.stats distribution, such as scipy.stats.norm(0, 2); "
                f"got {reprlib.repr(noise)}"
            )
        if getattr(noise, "numargs", 0):
            raise TypeError(f"noise must be given its parameters: {noise.name}({noise.shapes})")
        self.distribution = noise
        self.cdf: Function = noise.cdf
        self.sf: Function = noise.sf if frozen else noise.ccdf
        self.ppf: Function = noise.ppf if frozen else noise.icdf
        self.isf: Function = noise.isf if frozen else noise.iccdf

    def pdf(self, x: ArrayLike) -> FloatArray:
        """The density of continuous noise."""
        return np.asarray(self.distribution.pdf(x))

    @functools.cached_property
    def discrete(self) -> bool:
        """Whether the noise takes separate values only."""
        pmf = getattr(self.distribution, "pmf", None)
        # New-style distributions all have both methods, and their density is infinite on an atom.
        if pmf is not None and hasattr(self.distribution, "icdf"):
            return bool(np.all(pmf(self.ppf(0.5)) > 0))
        return pmf is not None
