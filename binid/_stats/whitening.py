"""Coordinates in which the columns of a matrix are orthonormal, on their numerical rank."""

import abc
import functools
import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import scipy

from binid._core.types import BoolArray, FloatArray
from binid._stats.factors import EPS, cholesky, qr_triangle, solve_upper

# Beyond this condition number of X, XᵀX has too few digits left to refine a solution with.
GRAM_CONDITION = 1e6
# Squares and products of numbers between these sizes neither overflow nor vanish.
SMALLEST, LARGEST = 1e-120, 1e120
# NumPy's tolerance for the rank grows with the rows. This cap keeps repeated rows from lowering it.
_LOOSEST_RANK = 5e-11
# XᵀX shows the rank if no eigenvalue lies between these shares of the largest.
_VANISHING, _LARGE = 1e-12, 1e-6
# With fewer columns, or fewer rows for each, a QR is as quick as those eigenvalues.
_MANY_COLUMNS, _MANY_ROWS = 32, 8
# A weight is free if more than this share of its axis lies outside the span of the rows.
_UNSEEN = 1e-12
# How much longer in scaled units, and how much less exact, the shortest weights may be.
_SHORTEST_SIZE, _SHORTEST_ERROR = 100, 1e3


class Whitening:
    """X = Z @ `factor` and Z = X @ `inverse`, where Z has `rank` orthonormal columns.

    Attributes
    ----------
    norms
        The length of each column of X.
    condition
        An estimate of the condition number of X, after scaling its columns.
    error
        How far ZᵀZ may be from the identity.
    free
        Marks the weights that X leaves undetermined.
    """

    def __init__(
        self, factor: FloatArray, norms: FloatArray, condition: float, error: float
    ) -> None:
        self.factor, self.norms, self.condition, self.error = factor, norms, condition, error
        self.rank = len(factor)

    @functools.cached_property
    def inverse(self) -> FloatArray:
        # Unscaled, the ratio of two columns' sizes could overflow.
        inverse: FloatArray = scipy.linalg.lapack.dtrtri(self.factor / self.norms)[0]
        return inverse / self.norms[:, None]

    @functools.cached_property
    def free(self) -> BoolArray:
        return np.zeros(self.rank, bool)

    def whiten(self, sums: FloatArray) -> FloatArray:
        """From Xᵀv to Zᵀv."""
        return solve_upper(self.factor, sums, True)

    def weights(self, z: FloatArray) -> FloatArray:
        """Weights with X @ weights = Z @ z."""
        return solve_upper(self.factor, z)


class _Spectral(Whitening):
    """From singular values and vectors of X / scales, whose errors grow as condition**power."""

    def __init__(
        self,
        values: FloatArray,
        axes: FloatArray,
        norms: FloatArray,
        scales: FloatArray,
        power: int,
    ) -> None:
        axes = axes * (norms > 0)
        condition = values.max(initial=0) / values.min(initial=np.inf) or 1.0
        super().__init__(values[:, None] * axes * scales, norms, condition, EPS * condition**power)
        self.inverse = axes.T / values / scales[:, None]
        self.free = np.square(axes).sum(axis=0) < 1 - _UNSEEN
        # Prefer the shortest weights, as a pseudo-inverse does, unless wild scales spoil them.
        basis = np.linalg.qr(self.factor.T).Q
        shortest = basis @ (basis.T @ self.inverse)
        size, usual = (np.linalg.norm(inverse.T * scales) for inverse in (shortest, self.inverse))
        error = abs(self.factor @ shortest - np.eye(self.rank)).max(initial=0)
        if size <= _SHORTEST_SIZE * usual and error <= _SHORTEST_ERROR * self.error:
            self.inverse = shortest

    def whiten(self, sums: FloatArray) -> FloatArray:
        whitened: FloatArray = sums.dot(self.inverse)
        return whitened

    def weights(self, z: FloatArray) -> FloatArray:
        weights: FloatArray = self.inverse.dot(z)
        return weights


class TallMatrix(abc.ABC):
    """X, of `count` rows and `dim` columns, read in blocks. A subclass may know quicker sums.

    The columns between two of the `edges` share their rounding errors, as a signal's lags do.
    """

    count: int
    dim: int
    edges: Sequence[int] = ()

    @abc.abstractmethod
    def blocks(self) -> Iterable[FloatArray]:
        """All rows, anew at each call."""

    @abc.abstractmethod
    def require_usable(self) -> None:
        """Raise if X holds a NaN or an infinity. It is called only if XᵀX gives cause."""

    def gram(self) -> FloatArray:
        """A new XᵀX."""
        return sum((block.T @ block for block in self.blocks()), np.zeros((self.dim, self.dim)))

    def squares(self, coef: FloatArray) -> float:
        """The squared length of X @ coef."""
        return sum(float(np.square(block @ coef).sum()) for block in self.blocks())

    def triangle(self, norms: FloatArray, tolerance: float) -> FloatArray:
        """The R of X = QR, given the columns' `norms` and the `tolerance` of the rank."""
        return qr_triangle(self.blocks(), self.dim)


def shared_scales(norms: FloatArray, edges: Sequence[int]) -> FloatArray:
    """Each column's norm, or the largest of its neighbours' if it lies between two `edges`."""
    scales = norms.copy() if edges else norms
    for start, stop in itertools.pairwise(edges):
        scales[start:stop] = norms[start:stop].max()
    return scales


def find_whitening(X: TallMatrix, condition: float = GRAM_CONDITION) -> Whitening:
    """By Cholesky's factor of XᵀX up to that `condition` number of X, and by QR beyond."""
    gram = X.gram()
    norms = np.sqrt(gram.diagonal())
    tolerance = min(EPS * max(X.count, X.dim, 8), _LOOSEST_RANK)
    if all(SMALLEST < norm < LARGEST for norm in norms.tolist()):
        scales = shared_scales(norms, X.edges)
        gram /= scales
        gram /= scales[:, None]
        if found := cholesky(gram, condition):
            factor = np.multiply(found[0], scales, out=found[0])
            return Whitening(factor, norms, found[1], EPS * found[1] ** 2)
        if whitening := _by_clear_rank(X, gram, norms, scales, tolerance):
            return whitening
    else:
        X.require_usable()
    triangle = X.triangle(norms, tolerance) if X.count > X.dim else np.vstack(list(X.blocks()))
    norms = np.hypot.reduce(triangle, axis=0, initial=0)
    scales = np.where(norms > 0, norms, 1)
    _, values, axes = np.linalg.svd(triangle / scales, full_matrices=False)
    kept = values > tolerance * values[0]
    if X.count > X.dim == kept.sum():
        return Whitening(triangle, norms, values[0] / values[-1], EPS * values[0] / values[-1])
    return _Spectral(values[kept], axes[kept], norms, scales, 1)


def _by_clear_rank(
    X: TallMatrix, gram: FloatArray, norms: FloatArray, scales: FloatArray, tolerance: float
) -> Whitening | None:
    """Spares a long QR if XᵀX has only large and vanishing eigenvalues, and X bears that out."""
    if X.count < _MANY_ROWS * X.dim or X.dim < _MANY_COLUMNS:
        return None
    values, vectors = np.linalg.eigh(gram)
    kept = values > _LARGE * values[-1]
    if (values[~kept] > _VANISHING * values[-1]).any():
        return None
    # A random blend of the dropped directions is at least about as long under X as any of them.
    probes = vectors[:, ~kept] @ np.random.default_rng(0).normal(size=((~kept).sum(), 3))
    if any(X.squares(probe) > tolerance**2 * values[-1] * X.dim for probe in probes.T / scales):
        return None
    return _Spectral(np.sqrt(values[kept]), vectors.T[kept], norms, scales, 2)
