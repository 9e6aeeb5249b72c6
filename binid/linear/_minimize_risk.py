"""The old place of these names, until their last importer has moved."""

from binid.linear.solvers._minimize_risk import RiskMinimum, minimize_risk

__all__ = ["RiskMinimum", "minimize_risk"]
