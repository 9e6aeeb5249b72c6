"""Dynamic systems seen through one comparator with an adjustable threshold."""

from binid.binary._self_tuning_regression import SelfTuningRegression
from binid.binary._system import SystemEstimate

__all__ = ["SelfTuningRegression", "SystemEstimate"]
