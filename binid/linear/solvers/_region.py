"""Newton steps that stay inside a constraint, with the multipliers that certify them."""

import dataclasses

import numpy as np
import scipy

from binid._core.types import BoolArray, FloatArray, RealArray
from binid._stats.factors import EPS, length, solve_upper
from binid._stats.whitening import LARGEST, SMALLEST, Whitening
from binid.linear.solvers._in_ball import least_squares_in_ball
from binid.linear.solvers._in_box import box_support, least_squares_in_box


@dataclasses.dataclass(slots=True)
class Step:
    """The minimiser over a region of the model ½ zᵀHz − score·z, where z is a move along Z.

    Attributes
    ----------
    coef, move
        The new weights, and the z that leads there.
    normal
        The region's outward normal at `coef` that balances the model's slope, in X's coordinates.
        None if the region does not bind.
    size
        zᵀHz.
    imbalance
        Twice the duality gap that rounding leaves in the model.
    """

    coef: FloatArray
    move: FloatArray
    normal: FloatArray | None
    size: float
    imbalance: float = 0.0


def _lengths(rows: FloatArray) -> FloatArray:
    """The norm of each row, even where its square would overflow or vanish."""
    norms: FloatArray = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    extreme = ~((norms > SMALLEST) & (norms < LARGEST))
    norms[extreme] = np.hypot.reduce(rows[extreme], axis=1, initial=0)
    return norms


class Region:
    """All weights; subclasses hold them to a set. The intercept, if any, is last and free."""

    def __init__(self, free: BoolArray) -> None:
        self.free = free

    def project(self, coefs: FloatArray) -> FloatArray:
        """The nearest weights in the region, to a vector or to each row."""
        return coefs

    def holds(self, coefs: FloatArray) -> BoolArray:
        """Whether each row of `coefs` is in the region."""
        return np.ones(len(coefs), bool)

    def support(self, directions: FloatArray) -> FloatArray:
        """The largest direction·coef in the region, for each row. Free weights count as zero."""
        return np.zeros(len(directions))

    def residual_range(self, rows: FloatArray, y: RealArray) -> FloatArray:
        """The lowest and the highest y − row·coef in the region, as (2, rows)."""
        reach = self.support(rows)
        return np.array([y - reach, y + reach])

    def slack(self, normal: FloatArray, coef: FloatArray) -> float:
        """How much further than `coef` the region reaches along `normal`."""
        return 0.0

    def step(
        self,
        whitening: Whitening,
        coef: FloatArray,
        score: FloatArray,
        root: FloatArray | None = None,
    ) -> Step:
        """Newton's step from `coef`. H is rootᵀ root, or the identity."""
        target = score if root is None else solve_upper(root, score, True)
        move = target if root is None else solve_upper(root, target)
        new = coef + whitening.weights(move)
        if self._has_inside(new):
            return Step(new, move, None, float(target.dot(target)))
        model = whitening.factor if root is None else root.dot(whitening.factor)
        new, change, normal = self._least_squares(model, target, coef)
        fitted, balanced = model.dot(change), whitening.whiten(normal)
        left = target - fitted - (balanced if root is None else solve_upper(root, balanced, True))
        imbalance = float(left.dot(left)) + 2 * self.slack(normal, new)
        return Step(new, whitening.factor.dot(change), normal, float(fitted.dot(fitted)), imbalance)

    def _has_inside(self, coef: FloatArray) -> bool:
        return True

    def _least_squares(
        self, model: FloatArray, target: FloatArray, coef: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Minimises |model @ change − target|; gives coef + change, change and the normal."""
        raise NotImplementedError


class BallRegion(Region):
    """The first `held` weights have a norm of at most `radius`."""

    def __init__(self, radius: float, dim: int, held: int) -> None:
        super().__init__(np.arange(dim) >= held)
        self._radius, self._held = radius, held

    def project(self, coefs: FloatArray) -> FloatArray:
        if coefs.ndim == 2:
            return np.array([self.project(coef) for coef in coefs])
        if not self._has_inside(coefs):
            coefs = coefs.copy()
            coefs[: self._held] *= self._radius / length(coefs[: self._held]) * (1 - 2 * EPS)
        return coefs

    def holds(self, coefs: FloatArray) -> BoolArray:
        return _lengths(coefs[:, : self._held]) <= self._radius * (1 + 4 * EPS)

    def support(self, directions: FloatArray) -> FloatArray:
        return self._radius * _lengths(directions[:, : self._held])

    def slack(self, normal: FloatArray, coef: FloatArray) -> float:
        return max(self._radius * length(normal[: self._held]) - float(normal.dot(coef)), 0.0)

    def _has_inside(self, coef: FloatArray) -> bool:
        return length(coef[: self._held]) <= self._radius

    def _least_squares(
        self, model: FloatArray, target: FloatArray, coef: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        (rank, dim), held = model.shape, self._held
        if held < 2 * rank + 32:
            change, normal = least_squares_in_ball(model, target, coef, held, self._radius)
            return self.project(coef + change), change, normal
        # Weights outside the span of the rows add length and nothing else. Heavy columns go first,
        # which keeps the QR accurate for each.
        order = np.argsort(-abs(model[:, :held]).max(axis=0))
        basis = np.zeros((dim, rank + dim - held))
        basis[order, :rank] = scipy.linalg.qr(model[:, order].T, mode="economic", pivoting=True)[0]
        basis[held:, rank:] = 1
        start = coef @ basis
        change, normal = least_squares_in_ball(model @ basis, target, start, rank, self._radius)
        return self.project(basis @ (start + change)), basis @ change, basis @ normal


class BoxRegion(Region):
    """Each weight lies between its `low` and its `high`."""

    def __init__(self, low: FloatArray, high: FloatArray) -> None:
        super().__init__(np.isinf(low) & np.isinf(high))
        self._low, self._high = low, high

    def project(self, coefs: FloatArray) -> FloatArray:
        return np.minimum(np.maximum(coefs, self._low), self._high)

    def holds(self, coefs: FloatArray) -> BoolArray:
        return np.asarray((self.project(coefs) == coefs).all(axis=1))

    def support(self, directions: FloatArray) -> FloatArray:
        return box_support(directions, self._low, self._high)

    def residual_range(self, rows: FloatArray, y: RealArray) -> FloatArray:
        return np.array([y - self.support(rows), y + box_support(rows, -self._high, -self._low)])

    def slack(self, normal: FloatArray, coef: FloatArray) -> float:
        return float(box_support(normal[None], self._low - coef, self._high - coef)[0])

    def _has_inside(self, coef: FloatArray) -> bool:
        return not np.count_nonzero(self.project(coef) != coef)

    def _least_squares(
        self, model: FloatArray, target: FloatArray, coef: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        return least_squares_in_box(model, target, coef, self._low, self._high)
