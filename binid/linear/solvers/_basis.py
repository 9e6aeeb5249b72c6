"""Coordinates in which the columns of X are orthonormal, on their numerical rank."""

import functools
from collections.abc import Iterable

import numpy as np
import scipy

from binid._core.types import FloatArray, Floats
from binid.linear._dense import equilibrate, solve_upper
from binid.linear._factors import EPS, GRAM_CONDITION, cholesky, qr_triangle
from binid.linear._gram import gram_matrix, lagged_gram
from binid.linear._inputs import require_finite_data
from binid.linear._precise import precise_factor
from binid.linear._products import plain_gram
from binid.linear.solvers._problem import Problem

# Squares and products of numbers between these sizes neither overflow nor vanish.
SMALLEST, LARGEST = 1e-120, 1e120


class Basis:
    """X = Z @ factor, where Z has `rank` orthonormal columns.

    Attributes
    ----------
    norms
        The length of each column of X.
    condition
        An estimate of the condition number of X, after scaling its columns.
    error
        How far ZᵀZ may be from the identity.
    """

    def __init__(
        self,
        factor: FloatArray,
        norms: FloatArray,
        condition: float,
        error: float,
        inverse: FloatArray | None = None,
    ) -> None:
        self.factor, self.norms, self.condition, self.error = factor, norms, condition, error
        self.rank, self._triangular = len(factor), inverse is None
        if inverse is not None:
            self.inverse = inverse

    @functools.cached_property
    def inverse(self) -> FloatArray:
        """Z = X @ inverse."""
        inverse: FloatArray = scipy.linalg.lapack.dtrtri(self.factor)[0]
        return inverse

    def whiten(self, sums: FloatArray) -> FloatArray:
        """From Xᵀv to Zᵀv."""
        return solve_upper(self.factor, sums, True) if self._triangular else sums.dot(self.inverse)

    def weights(self, z: FloatArray) -> FloatArray:
        """Weights with X @ weights = Z @ z."""
        return solve_upper(self.factor, z) if self._triangular else self.inverse.dot(z)

    def gram(self, parts: Iterable[tuple[FloatArray, Floats]]) -> FloatArray:
        """Zᵀ diag(w) Z, from blocks of X and their w."""
        # Changing coordinates after the sum is cheaper, but squares the condition number.
        afterwards = self.condition < 100
        size = len(self.norms) if afterwards else self.rank
        total = np.zeros((size, size))
        for block, weights in parts:
            columns = block if afterwards else block @ self.inverse
            if isinstance(weights, float):
                total += weights * plain_gram(columns)
            elif weights.min() >= 0:
                total += plain_gram(columns * np.sqrt(weights)[:, None])
            else:
                total += (columns.T * weights) @ columns
        return self.inverse.T.dot(total).dot(self.inverse) if afterwards else total


def find_basis(problem: Problem) -> Basis:
    """By Cholesky's factor of XᵀX where that is accurate enough, and by QR elsewhere."""
    X = problem.X
    gram = gram_matrix(X, problem.sections())
    # The lags of one signal share their rounding errors, so they must share a scale.
    norms, scales = equilibrate(gram, (X.taps, X.taps + X.poles))
    if not all(SMALLEST < norm < LARGEST for norm in norms.tolist()):
        _require_usable_columns(problem)
    if found := cholesky(gram, GRAM_CONDITION):
        factor, condition = found
        factor *= scales
        return Basis(factor, norms, condition, EPS * condition**2)
    # NumPy's rule for the rank, capped so that repeating the rows cannot lower it.
    tolerance = min(EPS * max(problem.count, problem.dim, 8), 5e-11)
    if basis := _by_clear_rank(problem, gram, scales, tolerance):
        return basis
    return _from_triangle(problem, _triangle(problem, norms / scales, tolerance), tolerance)


def _require_usable_columns(problem: Problem) -> None:
    require_finite_data(problem.X, problem.y)
    sizes = np.zeros(problem.dim)
    for block in problem.blocks():
        np.maximum(sizes, abs(block).max(axis=0), out=sizes)
    require_usable_size("X", sizes)


def require_usable_size(name: str, sizes: FloatArray) -> None:
    """Refuse columns whose squares would overflow or vanish."""
    if (unusable := (sizes > LARGEST) | ((sizes > 0) & (sizes < SMALLEST))).any():
        raise ValueError(
            f"{name} must be rescaled, so that the largest entry of each column is between"
            f" {SMALLEST:g} and {LARGEST:g}; got {sizes[unusable][0]:g}"
        )


def _by_clear_rank(
    problem: Problem, gram: FloatArray, scales: FloatArray, tolerance: float
) -> Basis | None:
    """Spares the QR if XᵀX has only large and vanishing eigenvalues, and X bears that out."""
    if problem.count < 8 * problem.dim or problem.dim < 32:
        return None
    values, vectors = np.linalg.eigh(gram)
    kept = values > 1e-6 * values[-1]
    if not kept.any() or (values[~kept] > 1e-12 * values[-1]).any():
        return None
    # A random blend of the dropped directions is at least about as long under X as any of them.
    probes = vectors[:, ~kept] @ np.random.default_rng(0).normal(size=((~kept).sum(), 3))
    for probe in probes.T / scales:
        if sum(np.square(rows.times(probe)).sum() for _, rows in problem) > (
            tolerance**2 * values[-1] * len(gram)
        ):
            return None
    return _truncated(
        np.sqrt(values[kept]), vectors.T[kept], np.sqrt(abs(gram.diagonal())) * scales, scales, 2
    )


def _triangle(problem: Problem, shares: FloatArray, tolerance: float) -> FloatArray:
    """The R of X = QR. `shares` is the norm of each column over the largest among its lags."""
    if problem.count <= problem.dim:
        return np.vstack(list(problem.blocks()))
    # The QR takes n × dim² steps. A precise XᵀX of lags takes n × dim, and its factor dim³.
    if problem.X.taps >= 8 and problem.count >= max(4 * problem.dim, 1024) and shares.min() > 0.5:
        # This damping moves the least singular value that counts no more than the QR's rounding.
        gram = lagged_gram(problem.X, problem.sections(), precise=True)
        if (triangle := precise_factor(gram, EPS * tolerance)) is not None:
            return triangle
    return qr_triangle(problem.blocks(), problem.dim)


def _from_triangle(problem: Problem, triangle: FloatArray, tolerance: float) -> Basis:
    norms = np.linalg.norm(triangle, axis=0)
    scales = np.where(norms > 0, norms, 1)
    _, values, directions = np.linalg.svd(triangle / scales, full_matrices=False)
    kept = values > tolerance * values[0]
    if problem.count > problem.dim == kept.sum():
        condition = values[0] / values[-1]
        return Basis(triangle, norms, condition, EPS * condition)
    return _truncated(values[kept], directions[kept], norms, scales, 1)


def _truncated(
    values: FloatArray, directions: FloatArray, norms: FloatArray, scales: FloatArray, power: int
) -> Basis:
    """From singular values and vectors of X / scales, whose errors grow as condition**power."""
    directions = directions * (norms > 0)
    factor = values[:, None] * directions * scales
    inverse = directions.T / values / scales[:, None]
    condition = values.max(initial=0) / values.min(initial=np.inf) or 1.0
    error = EPS * condition**power
    # Prefer the shortest weights, as a pseudo-inverse does, unless wild scales make them inexact.
    span = np.linalg.qr(factor.T).Q
    shortest = span @ (span.T @ inverse)
    if np.linalg.norm(shortest.T * scales) <= 100 * np.linalg.norm(inverse.T * scales) and (
        np.allclose(factor @ shortest, np.eye(len(values)), rtol=0, atol=1e3 * error)
    ):
        inverse = shortest
    return Basis(factor, norms, condition, error, inverse)
