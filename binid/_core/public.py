"""Public names belong to their public module, wherever their file is."""

from typing import Any


def publish(namespace: dict[str, Any]) -> None:
    """Make `namespace` the module of its `__all__`, so that no pickle names a private path."""
    for name in namespace["__all__"]:
        namespace[name].__module__ = namespace["__name__"]
