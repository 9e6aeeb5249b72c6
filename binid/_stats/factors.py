"""Triangular factors of dense matrices, and solving with them."""

from collections.abc import Iterable

import numpy as np
import scipy

from binid._core.ranges import blocks
from binid._core.types import FloatArray

EPS = float(np.finfo(np.float64).eps)
# One call of LAPACK for more rows than this would keep Ctrl-C waiting, so those go in strips.
_MOST_AT_ONCE, _STRIP = 1536, 128
# The columns that a QR reflects together, at most. Within them it works one column at a time.
_PANEL = 32


def length(vector: FloatArray) -> float:
    """The norm, even where its square would overflow or vanish."""
    norm: float = scipy.linalg.blas.dnrm2(vector) if len(vector) else 0.0
    return norm


def one_norm(symmetric: FloatArray) -> float:
    """The greatest sum of a column's sizes, without a copy."""
    # scipy.linalg.norm warns under NumPy 2.6, and the stub of dlange lacks its arguments.
    return float(scipy.linalg.lapack.dlange("1", symmetric.T))  # type: ignore[call-arg]


def solve_upper(triangle: FloatArray, vector: FloatArray, transposed: bool = False) -> FloatArray:
    """Solves with an upper triangle, or its transpose. Fortran order spares a copy."""
    solution: FloatArray = scipy.linalg.blas.dtrsv(triangle, vector, 1, 0, 0, transposed)
    return solution


def upper_factor(matrix: FloatArray) -> FloatArray | None:
    """Cholesky's factor, if there is one."""
    if len(matrix) <= _MOST_AT_ONCE:
        whole, failed = scipy.linalg.lapack.dpotrf(matrix.T)
        return None if failed else whole
    factor = np.zeros(matrix.shape, order="F")
    for start, stop in blocks(0, len(matrix), _STRIP):
        strip = matrix[start:stop, start:] - factor[:start, start:stop].T @ factor[:start, start:]
        if (corner := upper_factor(strip[:, : stop - start])) is None:
            return None
        factor[start:stop, start:stop] = corner
        factor[start:stop, stop:] = scipy.linalg.blas.dtrsm(
            1, corner, strip[:, stop - start :], trans_a=1
        )
    return factor


def cholesky(matrix: FloatArray, condition: float) -> tuple[FloatArray, float] | None:
    """The upper factor of a symmetric matrix and its condition, unless worse than `condition`."""
    if (factor := upper_factor(matrix)) is None:
        return None
    reciprocal = scipy.linalg.lapack.dpocon(factor, one_norm(matrix))[0]
    return (factor, reciprocal**-0.5) if reciprocal * condition**2 > 1 else None


def block_triangle(block: FloatArray) -> FloatArray:
    """The R of one block, by the only routine for which SciPy lets other threads run."""
    dim = block.shape[1]
    packed: FloatArray = scipy.linalg.lapack.dgeqrf(block, _PANEL * dim)[0]
    return np.triu(packed[:dim])


def qr_triangle(blocks: Iterable[FloatArray], dim: int) -> FloatArray:
    """The R of the QR factorisation of the blocks, stacked."""
    triangle = np.zeros((dim, dim), order="F")
    panel = min(dim // 4 + 1, _PANEL)
    for block in filter(len, blocks):
        triangle = scipy.linalg.lapack.dtpqrt(0, panel, triangle, block, overwrite_a=1)[0]
    return triangle
