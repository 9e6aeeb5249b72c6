"""Refusing, before any work, what cannot fit in memory."""

import os


def require_room(what: str, size: float, remedy: str) -> None:
    """Raise if `size` bytes exceed the machine's memory, which lazy allocation would hide."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if size > memory:
        raise ValueError(
            f"{what} needs {size / 1e9:.3g} GB and this machine's memory is "
            f"{memory / 1e9:.3g} GB; {remedy}"
        )
