"""Refusing, before any work, what cannot fit in memory."""

import numpy as np

# Less than this is not tried, so that small calls pay nothing.
_LEAST_TRIED = 2**28


def require_room(what: str, size: float, remedy: str) -> None:
    """Raise unless `size` bytes can be allocated.

    They are tried as one block, since a system that allocates lazily would grant each of several.
    No page is touched, so it takes microseconds.
    """
    if size < _LEAST_TRIED:
        return
    try:
        np.empty(int(size), np.uint8)
    except (MemoryError, OverflowError, ValueError):
        raise ValueError(
            f"{what} needs {size / 1e9:.3g} GB, more memory than can be allocated; {remedy}"
        ) from None
