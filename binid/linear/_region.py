"""Newton steps that stay inside a constraint, with the multipliers that certify them."""

import dataclasses

import numpy as np

from binid._typing import BoolArray, FloatArray
from binid.linear._basis import Basis
from binid.linear._factors import solve_upper


@dataclasses.dataclass(frozen=True)
class Step:
    """The minimiser over a region of the model ½ zᵀHz − pull·z, where z is a move along Z.

    Attributes
    ----------
    coef, move
        The new weights, and the z that leads there.
    normal
        The region's outward normal at `coef` that balances the model's slope, in X's coordinates.
    size
        zᵀHz.
    imbalance
        Twice the duality gap that rounding leaves in the model.
    """

    coef: FloatArray
    move: FloatArray
    normal: FloatArray
    size: float
    imbalance: float = 0.0


class Region:
    """All weights; subclasses hold them to a set. The intercept, if any, is last and free."""

    def __init__(self, free: BoolArray) -> None:
        self.free = free

    def project(self, coef: FloatArray) -> FloatArray:
        """The nearest weights in the region."""
        return coef

    def holds(self, coefs: FloatArray) -> BoolArray:
        """Whether each row of `coefs` is in the region."""
        return np.ones(coefs.shape[:-1], bool)

    def support(self, directions: FloatArray) -> FloatArray:
        """The largest direction·coef in the region, for each row. Free weights count as zero."""
        return np.zeros(directions.shape[:-1])

    def slack(self, normal: FloatArray, coef: FloatArray) -> float:
        """How much further than `coef` the region reaches along `normal`."""
        return max(float(self.support(normal) - normal @ coef), 0.0)

    def step(
        self, basis: Basis, coef: FloatArray, pull: FloatArray, root: FloatArray | None = None
    ) -> Step:
        """Newton's step from `coef`. H is rootᵀ root, or the identity."""
        target = pull if root is None else solve_upper(root, pull, True)
        move = target if root is None else solve_upper(root, target)
        new = coef + basis.weights(move)
        if (inside := self.project(new)) is new or np.array_equal(inside, new):
            return Step(new, move, np.zeros(len(coef)), float(target @ target))
        model = basis.factor if root is None else root @ basis.factor
        new, change, normal = self._least_squares(model, target, coef)
        fitted, balanced = model @ change, basis.whiten(normal)
        left = target - fitted - (balanced if root is None else solve_upper(root, balanced, True))
        imbalance = float(left @ left) + 2 * self.slack(normal, new)
        return Step(new, basis.factor @ change, normal, float(fitted @ fitted), imbalance)

    def _least_squares(
        self, model: FloatArray, target: FloatArray, coef: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Minimises |model @ change − target|; gives coef + change, change and the normal."""
        raise NotImplementedError
