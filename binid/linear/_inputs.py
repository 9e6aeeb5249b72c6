"""From a user's X to `Regressors`, and the checks that every linear model makes of its data."""

import reprlib
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from binid._core.checks import as_flag, as_real, require_finite, require_same_index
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


def require_aligned(X: RegressorsLike, **others: Any) -> None:
    """Refuse pandas objects with different indexes, also among the signals of a `Lagged`."""
    require_same_index(**dict(X._labelled) if isinstance(X, Lagged) else {"X": X}, **others)


def column_names(X: RegressorsLike) -> tuple[str, ...]:
    """Those of a data frame, also if it is the input of a `Lagged`; none for other data."""
    table: Any = dict(X._labelled).get("u") if isinstance(X, Lagged) else X
    return tuple(map(str, table.columns)) if hasattr(table, "columns") else ()


def require_same_order(name: str, labels: Iterable[Any], expected: tuple[str, ...]) -> None:
    """Refuse the `expected` column names in another order: weights are paired by position."""
    if (names := tuple(map(str, labels))) != expected and sorted(names) == sorted(expected):
        raise ValueError(
            f"{name} must have its labels in the order {reprlib.repr(expected)}, since weights and"
            f" columns are paired by position; got {reprlib.repr(names)}"
        )


def row_ranges(X: Regressors, doubles: int = BLOCK) -> Iterator[tuple[int, int]]:
    """The complete rows, as (start, stop) of blocks that hold about `doubles` numbers."""
    return blocks(X.first, X.samples, doubles // X.dim)


def require_finite_rows(X: Regressors, start: int = 0, stop: int | None = None) -> None:
    """Raise for the first NaN or infinity in the complete rows of a range, with its position."""
    start, stop = max(start, X.first), X.samples if stop is None else stop
    if not X.taps:
        require_finite("X", X.inputs.array, start, stop)
    inputs = len(X.edges) - 1 - bool(X.poles)
    for index, (signal, lags, delay) in enumerate(X.signals()):
        name = "output" if index == inputs else "u" if inputs == 1 else f"u[:, {index}]"
        require_finite(name, signal, start - delay - lags + 1, stop - delay)


def require_finite_data(
    X: Regressors, y: RealArray, start: int = 0, stop: int | None = None
) -> None:
    """Raise for the first NaN or infinity in those rows or their targets."""
    require_finite_rows(X, start, stop)
    require_finite("y", y, max(start, X.first), stop)
