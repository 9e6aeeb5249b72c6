"""Coordinates in which the columns of X are uncorrelated and of unit size."""

import dataclasses
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

from binid._core.ranges import BLOCK, blocks
from binid._core.types import BoolArray, FloatArray
from binid.linear._factors import qr_triangle, upper_factor
from binid.linear._inputs import require_finite_rows
from binid.linear._regressors import Regressors

# Stretches of samples, each as (start, stop).
Stretches: TypeAlias = list[tuple[int, int]]

# A Gram matrix of a larger condition number has lost too many digits.
_WORST_CONDITION = 1e8


def block_height(X: Regressors) -> int:
    """Rows that fit the cache, yet enough to keep a matrix product at speed."""
    return max(BLOCK // X.dim, 256)


def pieces_of(rows: Stretches, height: int) -> Iterator[tuple[int, int]]:
    """`rows` in pieces of at most `height`."""
    return (piece for start, stop in rows for piece in blocks(start, stop, height))


@dataclasses.dataclass(frozen=True)
class Whitening:
    """X @ `matrix` is white on `rows`.

    `sizes` is the RMS of each column on those `count` rows. Sums of the raw rows lose a factor of
    about `condition` to cancellation. `free` marks the weights that the data leave undetermined.
    """

    matrix: FloatArray
    rows: Stretches
    count: int
    sizes: FloatArray
    condition: float
    free: BoolArray


def _answered_blocks(
    X: Regressors, signs: NDArray[np.int8], rows: Stretches
) -> Iterator[FloatArray]:
    for start, stop in pieces_of(rows, block_height(X)):
        block = X.block(start, stop)
        yield block if signs[start:stop].all() else block[signs[start:stop] != 0]


def _from_gram(X: Regressors, signs: NDArray[np.int8], rows: Stretches) -> Whitening | None:
    gram, count = np.zeros((X.dim, X.dim)), 0
    for block in _answered_blocks(X, signs, rows):
        gram += block.T @ block
        count += len(block)
    lengths = np.sqrt(gram.diagonal())
    if not np.all((lengths > 1e-100) & (lengths < 1e100)):
        return None
    if (factor := upper_factor(gram / lengths / lengths[:, np.newaxis])) is None:
        return None
    inverse = scipy.linalg.lapack.dtrtri(factor)[0]
    condition = float(np.vdot(inverse, inverse))
    if not condition < _WORST_CONDITION:
        return None
    sizes = lengths / np.sqrt(count)
    return Whitening(
        inverse / sizes[:, np.newaxis], rows, count, sizes, condition, np.zeros(X.dim, bool)
    )


def _from_qr(X: Regressors, signs: NDArray[np.int8], rows: Stretches) -> Whitening:
    require_finite_rows(X)
    count = sum(int(np.count_nonzero(signs[start:stop])) for start, stop in rows)
    factor = qr_triangle(_answered_blocks(X, signs, rows), X.dim) / np.sqrt(count)
    sizes = np.hypot.reduce(factor, axis=0)
    sizes[sizes == 0] = 1
    _, singular, directions = np.linalg.svd(factor / sizes)
    kept = singular > singular[0] * np.finfo(float).eps * min(count + X.dim, 1e4)
    matrix = directions[kept].T / singular[kept] / sizes[:, np.newaxis]
    free = np.any(np.abs(directions[~kept]) > 1e-6, axis=0)
    return Whitening(matrix, rows, count, sizes, np.inf, free)


def find_whitening(X: Regressors, signs: NDArray[np.int8], sample: Stretches | None) -> Whitening:
    """The quickest that is accurate, on the rows whose sign is not 0; a `sample` often suffices."""
    everything = [(X.first, X.samples)]
    return (
        (_from_gram(X, signs, sample) if sample else None)
        or _from_gram(X, signs, everything)
        or _from_qr(X, signs, everything)
    )
