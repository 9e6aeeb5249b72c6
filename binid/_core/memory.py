"""Refusing, before any work, what cannot fit in memory."""

import os

_MEMORY = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def require_room(what: str, size: float, remedy: str) -> None:
    """Raise if `size` bytes exceed the machine's memory, which lazy allocation would hide."""
    if size > _MEMORY:
        raise ValueError(
            f"{what} needs {size / 1e9:.3g} GB and this machine's memory is "
            f"{_MEMORY / 1e9:.3g} GB; {remedy}"
        )
