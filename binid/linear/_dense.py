"""The old place of these names, until their last importer has moved."""

from binid._stats.factors import length

__all__ = ["length"]
