"""From a user's X to `Regressors`, and the checks that every linear model makes of its data."""

from collections.abc import Iterator
from typing import TypeAlias

from numpy.typing import ArrayLike

from binid._core.checks import as_flag, as_real, require_finite
from binid._core.ranges import BLOCK, blocks
from binid._core.types import RealArray
from binid.linear._lagged import Lagged
from binid.linear._regressors import Regressors

RegressorsLike: TypeAlias = ArrayLike | Lagged


def as_regressors(X: RegressorsLike, intercept: bool = False) -> Regressors:
    """An array or `Lagged` with at least one complete row, not copied and not scanned."""
    intercept = as_flag("intercept", intercept)
    if isinstance(X, Lagged):
        if X.first == X.shape[0]:
            raise ValueError(f"X must have enough samples for one complete row; got {X!r}")
        return Regressors(X.u, intercept, X.taps, X.delay, X.output, X.poles)
    array = as_real("X", X)
    if array.ndim not in (1, 2) or array.size == 0:
        raise ValueError(
            f"X must be Lagged, or a non-empty (n,) or (n, dim) array; got shape {array.shape}"
        )
    return Regressors(array, intercept)


def row_spans(X: Regressors, doubles: int = BLOCK) -> Iterator[tuple[int, int]]:
    """The complete rows, as (start, stop) of blocks that hold about `doubles` numbers."""
    return blocks(X.first, X.samples, doubles // X.dim)


def require_finite_rows(X: Regressors) -> None:
    """Raise for the first NaN or infinity in a complete row, with its position."""
    if not X.taps:
        require_finite("X", X.inputs.array)
        return
    require_finite("u", X.inputs.array, X.first - X.delay - X.taps + 1, X.samples - X.delay)
    if X.poles:
        require_finite("output", X.outputs.array, X.first - X.poles, X.samples - 1)


def require_finite_data(X: Regressors, y: RealArray) -> None:
    """Raise for the first NaN or infinity in a complete row or its target."""
    require_finite_rows(X)
    require_finite("y", y, X.first)
