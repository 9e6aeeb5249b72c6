"""The old place of these names, until their last importer has moved."""

from binid._stats.factors import qr_triangle, upper_factor

__all__ = ["qr_triangle", "upper_factor"]
