"""The old place of these names, until their last importer has moved."""

from binid.linear.solvers._constraints import Ball, Box, Constraint, as_region

__all__ = ["Ball", "Box", "Constraint", "as_region"]
