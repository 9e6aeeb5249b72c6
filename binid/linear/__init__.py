"""Linear systems: regressors, losses, constraints, risk, its minimisation and LMS."""

from binid.linear._constraints import Ball, Box
from binid.linear._lagged import Lagged
from binid.linear._losses import Huber, Pinball, Truncated
from binid.linear._risk import empirical_risk

__all__ = ["Ball", "Box", "Huber", "Lagged", "Pinball", "Truncated", "empirical_risk"]
