"""Linear systems: regressors, losses, constraints, risk, its minimisation and LMS."""

from binid.linear._adaptive import LMS, NLMS
from binid.linear._constraints import Ball, Box
from binid.linear._lagged import Lagged
from binid.linear._losses import Huber, Pinball, Truncated
from binid.linear._minimize import RiskMinimum, minimize_risk
from binid.linear._risk import empirical_risk

__all__ = [
    "LMS",
    "NLMS",
    "Ball",
    "Box",
    "Huber",
    "Lagged",
    "Pinball",
    "RiskMinimum",
    "Truncated",
    "empirical_risk",
    "minimize_risk",
]
