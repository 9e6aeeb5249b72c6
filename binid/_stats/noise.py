"""One face for the frozen and the new-style distributions of `scipy.stats`."""

import functools
import math
import reprlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy
from numpy.typing import ArrayLike

from binid._core.types import FloatArray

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

    def start(self) -> FloatArray:
        """Where the support starts, in the shape of the parameters; NaN if they are invalid."""
        with np.errstate(all="ignore"):
            return np.asarray(self.distribution.support()[0])

    @functools.cached_property
    def discrete(self) -> bool:
        """Whether the noise takes separate values only."""
        if hasattr(self.distribution, "ppf"):
            return hasattr(self.distribution, "pmf")
        # New-style distributions all have a `pmf`, which never returns for a transformed one. Their
        # density is infinite on an atom; at one quantile alone, that could be a pole.
        with np.errstate(all="ignore"):
            return all(np.isinf(self.pdf(self.ppf(share))).all() for share in (0.3, 0.6))


class _NormalNoise(Noise):
    """Spares the commonest noise SciPy's generic methods, which cost most of a small call."""

    discrete = False

    def __init__(self, noise: Any) -> None:
        given = dict(zip(("loc", "scale"), noise.args, strict=False), **noise.kwds)
        self._mean = mean = np.asarray(given.get("loc", 0), np.float64)
        self._deviation = deviation = np.asarray(given.get("scale", 1), np.float64)
        self.cdf = lambda x: scipy.special.ndtr(self._score(x))
        self.sf = lambda x: scipy.special.ndtr(-self._score(x))
        self.ppf = lambda share: mean + deviation * scipy.special.ndtri(np.asarray(share))
        self.isf = lambda share: mean - deviation * scipy.special.ndtri(np.asarray(share))

    def _score(self, x: ArrayLike) -> FloatArray:
        return (np.asarray(x, np.float64) - self._mean) / self._deviation

    def pdf(self, x: ArrayLike) -> FloatArray:
        z = self._score(x)
        return np.asarray(np.exp(z * z / -2) / math.sqrt(2 * math.pi) / self._deviation)

    def start(self) -> FloatArray:
        valid = np.isfinite(self._mean) & (self._deviation > 0) & (self._deviation < math.inf)
        return np.where(valid, -math.inf, math.nan)


def as_continuous(noise: Any) -> tuple[Noise, FloatArray]:
    """Continuous noise, and the start of its support, which has the shape of its parameters."""
    normal = type(getattr(noise, "dist", None)) is type(scipy.stats.norm)
    wrapped = _NormalNoise(noise) if normal else Noise(noise)
    start = wrapped.start()
    if np.count_nonzero(start < math.inf) < start.size:
        raise ValueError(f"noise must have valid parameters; its support starts at {start}")
    if wrapped.discrete:
        raise ValueError("noise must be continuous, so that its CDF has an inverse; got discrete")
    return wrapped, start
