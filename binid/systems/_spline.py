"""The static curves of Hammerstein and Wiener systems."""

from typing import NamedTuple, Self, TypeAlias

import numpy as np

from binid._core.ranges import BLOCK, blocks
from binid._core.types import FloatArray

# Layouts of the knots, as the share of the samples that each outer knot leaves beyond it. The first
# suits curves that saturate, and the second those that go on bending.
TAILS = 0.03, 0.001

# The fields of a `Spline` that was fitted to (x − centre) / unit, its weights, that centre and that
# unit. Tuples keep private names out of a result's pickle.
Curve: TypeAlias = tuple[tuple[FloatArray, ...], FloatArray, float, float]


class Spline(NamedTuple):
    """Natural cubic splines, less a straight line each. A curve is the identity plus a blend.

    Spline j bends from 0 to a slope of 3 between knots j and j + 2.
    """

    knots: FloatArray
    differences: FloatArray
    levels: FloatArray
    slopes: FloatArray

    @classmethod
    def over(cls, x: FloatArray, count: int, tail: float, anchor: float | None) -> Self:
        """`count` splines that are orthogonal to x and to 1, or to x and 0 at an `anchor`.

        x must take at least `count` + 2 values.
        """
        spots = np.linspace(tail, 1 - tail, count + 2)
        knots = np.quantile(np.unique(x), spots)
        # Knots go halfway between where the samples are and where the range is.
        knots = (knots + np.linspace(knots[0], knots[-1], count + 2)) / 2
        differences = np.diff(np.eye(count + 2), axis=0) / np.diff(knots)[:, None]
        differences = np.diff(differences, axis=0) / (knots[2:] - knots[:-2])[:, None]
        nothing = np.zeros(count)
        raw = cls(knots, differences, nothing, nothing)
        bases, centred = raw.basis(x), x - x.mean()
        slopes = bases @ centred / (centred @ centred)
        if anchor is None:
            levels = bases.mean(axis=1) - slopes * x.mean()
        else:
            levels = raw.basis(np.array([anchor]))[:, 0] - slopes * anchor
        return cls(knots, differences, levels, slopes)

    def _reaches(self, x: FloatArray) -> FloatArray:
        reaches: FloatArray = np.maximum(np.minimum(x, self.knots[-1]) - self.knots[:, None], 0)
        return reaches

    def basis(self, x: FloatArray) -> FloatArray:
        """Each spline at x, as a row."""
        reaches = self._reaches(x)
        bases: FloatArray = self.differences @ (reaches * reaches * reaches)
        bases += 3 * np.maximum(x - self.knots[-1], 0)
        bases -= self.levels[:, None] + self.slopes[:, None] * x
        return bases

    def slope(self, x: FloatArray, weights: FloatArray) -> FloatArray:
        """The curve's derivative at x, with these weights."""
        bends = 3 * (weights @ self.differences) @ self._reaches(x) ** 2
        slope: FloatArray = 1 + bends - weights @ self.slopes
        return slope


def along(curve: Curve, x: FloatArray) -> FloatArray:
    """The curve at x."""
    (spline, weights, centre, unit), bent = curve, x.flatten()
    for start, stop in blocks(0, x.size, BLOCK // len(weights)):
        part = bent[start:stop]
        part += unit * (weights @ Spline(*spline).basis((part - centre) / unit))
    return bent.reshape(x.shape)[()]
