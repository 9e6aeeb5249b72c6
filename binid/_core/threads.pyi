from collections.abc import Callable
from typing import Any, TypeVar

_T = TypeVar("_T")

def in_threads(
    function: Callable[..., _T],
    tasks: list[Any],
    threads: int,
    report: Callable[[int], object] | None = None,
) -> list[_T]: ...
