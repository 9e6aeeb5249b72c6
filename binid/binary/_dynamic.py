"""Dynamic systems seen through one comparator with an adjustable threshold."""

from binid.binary._excitation import PeriodicSensor, periodic_input
from binid.binary._periodic import fit_periodic
from binid.binary._self_tuning_regression import SelfTuningRegression
from binid.binary._system import SystemEstimate

__all__ = [
    "PeriodicSensor",
    "SelfTuningRegression",
    "SystemEstimate",
    "fit_periodic",
    "periodic_input",
]
