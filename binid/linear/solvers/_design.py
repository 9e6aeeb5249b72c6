"""The rows of a fit in orthonormal coordinates."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from binid._core.ranges import blocks
from binid._core.types import FloatArray
from binid.linear._products import plain_gram
from binid.linear._regressors import Regressors
from binid.linear._rows import Rows, built_length, summed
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
        self._rows, self._passes = X.dot(task.whitening.inverse), task.problem.passes
        self._products = Regressors(self._rows)
        self._blocks = [slice(*ends) for ends in blocks(0, len(X), built_length(self._products))]

    def residuals(self, coef: FloatArray) -> FloatArray:
        return self._residuals - self.times(self._factor.dot(coef - self._coef))

    def times(self, z: FloatArray) -> FloatArray:
        return self._products.times(z, 0, len(self._rows))

    def weighted_sum(self, weights: FloatArray) -> FloatArray:
        return self._products.weighted_sum(weights, 0, len(self._rows))

    def gram(self, weights: FloatArray) -> FloatArray:
        rows = self._rows
        return summed(self._passes.map(lambda at: plain_gram(rows[at], weights[at]), self._blocks))


class StreamedDesign:
    """All rows, read anew for each product."""

    def __init__(self, task: Task) -> None:
        self._task, self._problem, self._whitening = task, task.problem, task.whitening

    def residuals(self, coef: FloatArray) -> FloatArray:
        return self._problem.per_row(lambda rows: rows.residuals(coef))

    def times(self, z: FloatArray) -> FloatArray:
        coef = self._whitening.weights(z)
        return self._problem.per_row(lambda rows: rows.times(coef))

    def weighted_sum(self, weights: FloatArray) -> FloatArray:
        return self._whitening.whiten(self._problem.weighted_sum(weights))

    def gram(self, weights: FloatArray) -> FloatArray:
        return self._task.gram(lambda rows: rows.weighted(weights[rows.place]))


def whole_design(task: Task, coef: FloatArray) -> Design:
    """All rows: in memory if they are few, and else streamed."""
    problem, streamed = task.problem, StreamedDesign(task)
    if problem.count * problem.dim > HELD_NUMBERS // 4:
        return streamed
    return HeldDesign(task, np.concatenate(list(problem.blocks())), streamed.residuals(coef), coef)


def row_lengths(task: Task) -> NDArray[np.float32]:
    """The length of each row of Z: the root of its leverage."""
    lengths, inverse = np.empty(task.problem.count, np.float32), task.whitening.inverse

    def measure(rows: Rows) -> None:
        for within, block in rows.blocks():
            columns = inverse.T @ block.T
            lengths[rows.place][within] = np.sqrt(np.einsum("ij,ij->j", columns, columns))

    list(task.problem.map(measure))
    return lengths
