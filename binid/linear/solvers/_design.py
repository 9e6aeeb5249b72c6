"""The rows of a fit in orthonormal coordinates."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from binid._core.types import FloatArray
from binid.linear._products import plain_gram
from binid.linear._regressors import Regressors
from binid.linear.solvers._task import Task

# Rows are held in memory up to this many numbers.
HELD_NUMBERS = 2**23


class Design(Protocol):
    """Some rows of Z, the orthonormal form of X."""

    def residuals(self, coef: FloatArray) -> FloatArray:
        """y − X @ coef."""

    def times(self, z: FloatArray) -> FloatArray:
        """Z @ z."""

    def weighted_sum(self, weights: FloatArray) -> FloatArray:
        """weights @ Z."""

    def gram(self, weights: FloatArray) -> FloatArray:
        """Zᵀ diag(weights) Z."""


class HeldDesign:
    """Rows in memory. Their `residuals` at `coef` stand for y."""

    def __init__(self, task: Task, X: FloatArray, residuals: FloatArray, coef: FloatArray) -> None:
        self._residuals, self._coef, self._factor = residuals, coef, task.whitening.factor
        self._rows = X.dot(task.whitening.inverse)
        self._products = Regressors(self._rows)

    def residuals(self, coef: FloatArray) -> FloatArray:
        return self._residuals - self.times(self._factor.dot(coef - self._coef))

    def times(self, z: FloatArray) -> FloatArray:
        return self._products.times(z, 0, len(self._rows))

    def weighted_sum(self, weights: FloatArray) -> FloatArray:
        return self._products.weighted_sum(weights, 0, len(self._rows))

    def gram(self, weights: FloatArray) -> FloatArray:
        return plain_gram(self._rows, weights)


class StreamedDesign:
    """All rows, read anew for each product."""

    def __init__(self, task: Task) -> None:
        self._task, self._problem, self._whitening = task, task.problem, task.whitening

    def residuals(self, coef: FloatArray) -> FloatArray:
        return np.concatenate([rows.residuals(coef) for _, rows in self._problem])

    def times(self, z: FloatArray) -> FloatArray:
        coef = self._whitening.weights(z)
        return np.concatenate([rows.times(coef) for _, rows in self._problem])

    def weighted_sum(self, weights: FloatArray) -> FloatArray:
        sums = [rows.weighted_sum(weights[place]) for place, rows in self._problem]
        return self._whitening.whiten(np.sum(sums, axis=0))

    def gram(self, weights: FloatArray) -> FloatArray:
        return self._task.gram(self._weighted_blocks(weights))

    def _weighted_blocks(self, weights: FloatArray) -> Iterator[tuple[FloatArray, FloatArray]]:
        for place, rows in self._problem:
            yield from ((block, weights[place][within]) for within, block in rows.blocks())


def whole_design(task: Task, coef: FloatArray) -> Design:
    """All rows: in memory if they are few, and else streamed."""
    problem, streamed = task.problem, StreamedDesign(task)
    if problem.count * problem.dim > HELD_NUMBERS // 4:
        return streamed
    return HeldDesign(task, np.concatenate(list(problem.blocks())), streamed.residuals(coef), coef)


def row_lengths(task: Task) -> NDArray[np.float32]:
    """The length of each row of Z: the root of its leverage."""
    lengths = np.empty(task.problem.count, np.float32)
    for place, rows in task.problem:
        for within, block in rows.blocks():
            columns = task.whitening.inverse.T @ block.T
            lengths[place][within] = np.sqrt(np.einsum("ij,ij->j", columns, columns))
    return lengths
