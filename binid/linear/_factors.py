"""Triangular factors of dense matrices, and solving with them."""

from collections.abc import Iterable

import numpy as np
import scipy

from binid._core.ranges import blocks
from binid._core.types import FloatArray
from binid.linear._dense import one_norm

EPS = float(np.finfo(np.float64).eps)
# Beyond this condition number of X, XᵀX has too few digits left to refine a solution with.
GRAM_CONDITION = 1e6


def upper_factor(matrix: FloatArray) -> FloatArray | None:
    """Cholesky's factor, if there is one. A large one is found in strips, to let Ctrl-C in."""
    if len(matrix) <= 1536:
        whole, failed = scipy.linalg.lapack.dpotrf(matrix.T)
        return None if failed else whole
    factor = np.zeros(matrix.shape, order="F")
    for start, stop in blocks(0, len(matrix), 128):
        strip = matrix[start:stop, start:] - factor[:start, start:stop].T @ factor[:start, start:]
        if (corner := upper_factor(strip[:, : stop - start])) is None:
            return None
        factor[start:stop, start:stop] = corner
        factor[start:stop, stop:] = scipy.linalg.blas.dtrsm(
            1, corner, strip[:, stop - start :], trans_a=1
        )
    return factor


def qr_triangle(blocks: Iterable[FloatArray], dim: int) -> FloatArray:
    """The R of the QR factorisation of the blocks, stacked."""
    triangle = np.zeros((dim, dim), order="F")
    for block in filter(len, blocks):
        triangle = scipy.linalg.lapack.dtpqrt(0, min(dim, 32), triangle, block, overwrite_a=1)[0]
    return triangle


def cholesky(matrix: FloatArray, condition: float) -> tuple[FloatArray, float] | None:
    """The upper factor of a symmetric matrix and its condition, unless worse than `condition`."""
    if (factor := upper_factor(matrix)) is None:
        return None
    reciprocal = scipy.linalg.lapack.dpocon(factor, one_norm(matrix))[0]
    return (factor, reciprocal**-0.5) if reciprocal * condition**2 > 1 else None
