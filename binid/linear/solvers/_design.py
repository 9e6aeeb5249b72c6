"""The rows of a fit in orthonormal coordinates."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from binid._core.ranges import split
from binid._core.types import FloatArray
from binid.linear._products import plain_gram
from binid.linear._regressors import Regressors
from binid.linear._rows import Rows, summed, summed_parts
from binid.linear.solvers._goal import Goal

# Rows are held in memory up to this many numbers, in blocks of so many. Smaller blocks stay in the
# cache and are shared more evenly, but make threads wait for the GIL.
HELD_NUMBERS, _HELD_BLOCK = 2**23, 2**19
# Up to this condition number a Gram matrix is whitened after its sum: cheaper, but it squares that.
_WHITENED_LATE = 100

T = TypeVar("T")
# Some rows of X, and their residuals.
Block: TypeAlias = tuple[FloatArray, FloatArray]


class Design:
    """Z, the orthonormal form of X. Its blocks hold X, so their sums are whitened afterwards."""

    def __init__(self, goal: Goal) -> None:
        self.goal, self.count = goal, goal.problem.count
        self._early = goal.whitening.condition >= _WHITENED_LATE

    def map(self, function: Callable[[Rows], T]) -> Iterator[T]:
        """One pass: `function` of each block."""
        return self.goal.problem.map(function)

    def at(self, coef: FloatArray) -> FloatArray:
        """The weights that give the blocks the residuals of `coef`."""
        return coef

    def along(self, z: FloatArray) -> FloatArray:
        """The weights that make the blocks predict Z @ z."""
        return self.goal.whitening.weights(z)

    def whiten(self, sums: FloatArray) -> FloatArray:
        """From a sum of the blocks' rows, or of their `gram`, to that of Z."""
        whitening = self.goal.whitening
        if sums.ndim == 1:
            return whitening.whiten(sums)
        return sums if self._early else whitening.inverse.T.dot(sums).dot(whitening.inverse)

    def gram(self, block: FloatArray, weights: FloatArray | None = None) -> FloatArray:
        """The term of some rows in Zᵀ diag(weights) Z."""
        return plain_gram(block @ self.goal.whitening.inverse if self._early else block, weights)

    def score(self, slopes_of: Callable[[Rows], FloatArray]) -> FloatArray:
        """Zᵀ slopes."""
        return self.whiten(summed(self.map(lambda rows: rows.weighted_sum(slopes_of(rows)))))

    def system(self, model: Callable[[Rows], Sequence[FloatArray]]) -> Sequence[FloatArray]:
        """Zᵀ slopes and Zᵀ diag(weights) Z, of the slopes and weights that `model` gives."""

        def of_block(rows: Rows) -> tuple[FloatArray, FloatArray]:
            slopes, weights = model(rows)
            grams = (self.gram(block, weights[within]) for within, block in rows.blocks())
            return rows.weighted_sum(slopes), summed(grams)

        return [self.whiten(sums) for sums in summed_parts(self.map(of_block))]


class HeldDesign(Design):
    """Rows that are whitened once and kept. Their residuals at `coef` stand for y."""

    def __init__(self, goal: Goal, blocks: Sequence[Block], coef: FloatArray) -> None:
        starts = np.cumsum([0, *(len(residuals) for _, residuals in blocks)]).tolist()
        self.goal, self.count, self._coef, self._early = goal, starts[-1], coef, False
        inverse = goal.whitening.inverse

        def join(some: slice) -> Rows:
            X, residuals = map(np.concatenate, zip(*blocks[some], strict=True))
            return Rows(Regressors(X.dot(inverse)), residuals, starts[some.start])

        groups = split(len(blocks), self.count * len(coef) // _HELD_BLOCK + 1)
        self._blocks = [rows for rows in goal.problem.passes.map(join, groups) if rows.count]

    def map(self, function: Callable[[Rows], T]) -> Iterator[T]:
        return self.goal.problem.passes.map(function, self._blocks)

    def at(self, coef: FloatArray) -> FloatArray:
        return self.goal.whitening.factor @ (coef - self._coef)

    def along(self, z: FloatArray) -> FloatArray:
        return z

    def whiten(self, sums: FloatArray) -> FloatArray:
        return sums


def whole_design(goal: Goal, coef: FloatArray) -> Design:
    """All rows: in memory if they are few, and else read anew for each pass."""
    if goal.problem.count * goal.problem.dim > HELD_NUMBERS // 4:
        return Design(goal)
    blocks = [(rows.take(np.arange(rows.count)), rows.residuals(coef)) for rows in goal.problem]
    return HeldDesign(goal, blocks, coef)


def row_lengths(goal: Goal) -> NDArray[np.float32]:
    """The length of each row of Z: the root of its leverage."""
    lengths, inverse = np.empty(goal.problem.count, np.float32), goal.whitening.inverse

    def measure(rows: Rows) -> None:
        for within, block in rows.blocks():
            columns = inverse.T @ block.T
            lengths[rows.place][within] = np.sqrt(np.einsum("ij,ij->j", columns, columns))

    list(goal.problem.map(measure))
    return lengths
