"""Newton steps that stay inside a constraint, with the multipliers that certify them."""

import dataclasses
import reprlib

import numpy as np
import scipy

from binid._typing import BoolArray, FloatArray
from binid.linear._basis import EPS, GRAM_CONDITION, Basis, cholesky, solve_upper
from binid.linear._constraints import Ball, Box, Constraint

# Up to here a QR takes less time than the calls that would avoid it.
_FEW_WEIGHTS = 48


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


class BallRegion(Region):
    """Solves the secular equation by Moré and Sorensen's iteration."""

    def __init__(self, radius: float, free: BoolArray) -> None:
        super().__init__(free)
        self._radius, self._held = radius, int((~free).sum())

    def project(self, coef: FloatArray) -> FloatArray:
        length = float(_length(coef[: self._held]))
        if length <= self._radius:
            return coef
        return np.where(self.free, coef, coef * (self._radius / length * (1 - 2 * EPS)))

    def holds(self, coefs: FloatArray) -> BoolArray:
        lengths = _length(coefs[..., : self._held])
        return np.asarray(lengths <= self._radius * (1 + 4 * EPS))

    def support(self, directions: FloatArray) -> FloatArray:
        reach: FloatArray = self._radius * np.linalg.norm(directions[..., : self._held], axis=-1)
        return reach

    def _least_squares(
        self, model: FloatArray, target: FloatArray, coef: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        (rank, dim), held = model.shape, self._held
        if held < 2 * rank + 32:
            return self._secular(model, target, coef)
        # Weights outside the span of the rows add length and nothing else. Heavy columns go first,
        # as the heavy rows do in `_penalised`.
        order = np.argsort(-abs(model[:, :held]).max(axis=0))
        span = np.zeros((dim, rank + dim - held))
        span[order, :rank] = scipy.linalg.qr(model[:, order].T, mode="economic", pivoting=True)[0]
        span[held:, rank:] = 1
        narrow = BallRegion(self._radius, np.arange(span.shape[1]) >= rank)
        new, change, normal = narrow._secular(model @ span, target, coef @ span)
        return self.project(span @ new), span @ change, span @ normal

    def _secular(
        self, model: FloatArray, target: FloatArray, coef: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        norms, radius = np.linalg.norm(model, axis=0), self._radius
        gram = model.T @ model if len(coef) > _FEW_WEIGHTS else None
        # From a penalty too small to matter, Newton's iterates rise steadily to the root.
        penalty = least = (1e-13 * norms[norms > 0].min()) ** 2
        for _ in range(100):
            triangle, change = _penalised(model, gram, target, coef, penalty * ~self.free)
            outward = np.where(self.free, 0, coef + change)
            length = _length(outward)
            if length <= radius * (1 + 2 * EPS):
                break
            give = _length(solve_upper(triangle, outward / length, True))
            penalty += (length / radius - 1) / give**2
        # Two forms of the normal: each is the more accurate one for its own columns.
        slope = (target - model @ change) @ model
        normal = np.where(~self.free & (norms**2 < penalty), slope, penalty * outward)
        return self.project(coef + change), change, normal * (penalty > least)


def _length(vectors: FloatArray) -> FloatArray:
    """The norm of each row, even where its square would overflow or vanish."""
    lengths: FloatArray = np.hypot.reduce(vectors, axis=-1, initial=0)
    return lengths


def _penalised(
    model: FloatArray,
    gram: FloatArray | None,
    target: FloatArray,
    coef: FloatArray,
    penalties: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Minimises |model @ change − target|² + penalties·(coef + change)².

    Gives the triangular root of its Hessian, and the change. `gram` is modelᵀ model, or None.
    """
    rank, dim = model.shape
    if gram is not None:
        scales = np.sqrt(gram.diagonal() + penalties)
        scaled = gram / scales / scales[:, None]
        np.fill_diagonal(scaled, 1)
        if found := cholesky(scaled, GRAM_CONDITION):
            triangle, change = found[0] * scales, np.zeros(dim)
            # Each round gains four digits or more, up to those of a QR.
            for _ in range(4):
                pull = (target - model @ change) @ model - penalties * (coef + change)
                change += solve_upper(triangle, solve_upper(triangle, pull, True))
            return triangle, change
    stacked = np.zeros((rank + dim + 1, dim + 1), order="F")
    stacked[:rank, :dim], stacked[:rank, dim] = model, target
    np.fill_diagonal(stacked[rank:-1, :dim], np.sqrt(penalties))
    stacked[rank:-1, dim] = -np.sqrt(penalties) * coef
    # Householder's QR is accurate row by row only if the heavy rows come first.
    order = np.argsort(-abs(stacked[:, :dim]).max(axis=1))
    factored = scipy.linalg.lapack.dgeqrf(stacked[order], lwork=32 * (dim + 1))[0]
    triangle = np.asfortranarray(factored[:dim, :dim])
    return triangle, solve_upper(triangle, factored[:dim, dim])


class BoxRegion(Region):
    """An active-set method that binds and frees many weights at a time."""

    def __init__(self, low: FloatArray, high: FloatArray) -> None:
        super().__init__(np.isinf(low) & np.isinf(high))
        self._low, self._high = low, high

    def project(self, coef: FloatArray) -> FloatArray:
        return np.minimum(np.maximum(coef, self._low), self._high)

    def holds(self, coefs: FloatArray) -> BoolArray:
        return np.asarray((self.project(coefs) == coefs).all(axis=-1))

    def support(self, directions: FloatArray) -> FloatArray:
        corner = np.where(directions > 0, self._high, self._low)
        reach: FloatArray = np.vecdot(
            directions, np.where(self.free | (directions == 0), 0, corner)
        )
        return reach

    def slack(self, normal: FloatArray, coef: FloatArray) -> float:
        corner = np.where(normal > 0, self._high, np.where(normal < 0, self._low, coef))
        return float(normal @ (corner - coef))

    def _least_squares(
        self, model: FloatArray, target: FloatArray, coef: FloatArray
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        norms = np.linalg.norm(model, axis=0)
        norms[norms == 0] = 1
        low, high = (self._low - coef) * norms, (self._high - coef) * norms
        scaled = _bounded_least_squares(model / norms, target, low, high)
        change = scaled / norms
        at_low, at_high = scaled <= low, scaled >= high
        new = np.where(at_low, self._low, np.where(at_high, self._high, coef + change))
        slope = (target - model @ change) @ model
        pressing = np.where(slope > 0, at_high, at_low)
        return self.project(new), change, np.where(pressing, slope, 0)


def _bounded_least_squares(
    model: FloatArray, target: FloatArray, low: FloatArray, high: FloatArray
) -> FloatArray:
    """Minimises |model @ x − target| between `low` ≤ 0 and `high` ≥ 0. Columns have length 1."""
    x, residual = np.zeros(len(low)), target
    loose = (low < 0) & (high > 0)
    for _ in range(10 * len(x) + 10):
        # Descend to the minimum over the loose weights, binding those that meet an end.
        while loose.any():
            move = np.zeros(len(x))
            move[loose] = _shortest_solution(model[:, loose], residual)
            ends = np.where(move > 0, high, low)
            room = np.where(move != 0, (ends - x) / move, np.inf)
            if (share := room.min()) >= 1:
                x = np.clip(x + move, low, high)
                residual = target - model @ x
                break
            clipped = np.clip(x + move, low, high)
            stopped = np.where(room <= share, ends, np.clip(x + share * move, low, high))
            options = [(point, target - model @ point) for point in (stopped, clipped)]
            clip = share > 0 and options[1][1] @ options[1][1] < options[0][1] @ options[0][1]
            x, residual = options[bool(clip)]
            loose &= room > (1 if clip else share)
        slope = residual @ model
        noise = 4 * EPS * (abs(target) + abs(model) @ abs(x)) @ abs(model)
        eager = ~loose & (abs(slope) > noise) & np.where(slope > 0, x < high, x > low)
        if not eager.any():
            break
        loose |= eager
    return x


def _shortest_solution(matrix: FloatArray, target: FloatArray) -> FloatArray:
    solution: FloatArray = scipy.linalg.lstsq(
        matrix, target, 1e-14, check_finite=False, lapack_driver="gelsy"
    )[0]
    return solution


def as_region(constraint: Constraint, dim: int, intercept: bool) -> Region:
    """The region for `dim` weights, the last of which may be the intercept."""
    held = dim - intercept
    if constraint is None:
        return Region(np.ones(dim, bool))
    if isinstance(constraint, Ball):
        return BallRegion(constraint.radius, np.arange(dim) >= held)
    if not isinstance(constraint, Box):
        raise TypeError(f"constraint must be None, a Ball or a Box; got {reprlib.repr(constraint)}")
    low, high = np.full(dim, -np.inf), np.full(dim, np.inf)
    for ends, given in ((low, constraint.low), (high, constraint.high)):
        if np.shape(given) not in ((), (held,)):
            raise ValueError(
                f"constraint must have ends for {held} weights; got shape {np.shape(given)}"
            )
        ends[:held] = given
    return BoxRegion(low, high)
