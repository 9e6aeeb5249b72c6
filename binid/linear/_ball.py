"""Least squares inside a ball."""

import numpy as np
import scipy

from binid._typing import BoolArray, FloatArray
from binid.linear._basis import GRAM_CONDITION
from binid.linear._factors import EPS, cholesky, solve_upper
from binid.linear._region import Region

# Up to here a QR takes less time than the calls that would avoid it.
_FEW_WEIGHTS = 48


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
