"""Identify values and linear systems from one-bit observations."""

from binid._core.cpu import instruction_set, instruction_sets, use_instruction_set
from binid._core.include import get_include
from binid._core.public import publish as _publish
from binid._core.results import Estimate, History
from binid._core.status import Status
from binid._released import admit_old_pickles as _admit_old_pickles
from binid.curves._curve_fit import CurveFit
from binid.curves._curve_search import CurveSearch
from binid.curves._fit_curve import fit_curve
from binid.curves._fixed_threshold import cramer_rao, fixed_threshold
from binid.grid._median_elimination import MedianElimination
from binid.grid._ordered_search import OrderedSearch
from binid.grid._selection import Plan, Round, Selection
from binid.linear._empirical_risk import empirical_risk
from binid.linear._lagged import Lagged
from binid.linear._lms import LMS, NLMS
from binid.linear._losses import Huber, Pinball, Truncated
from binid.linear.solvers._constraints import Ball, Box
from binid.linear.solvers._minimize_risk import minimize_risk
from binid.linear.solvers._risk_minimum import RiskMinimum
from binid.sensors._recorded_sensor import RecordedSensor
from binid.sensors._sensor import Sensor
from binid.sensors._simulated_sensor import SimulatedSensor
from binid.sequential._robbins_monro import RobbinsMonro
from binid.sequential._self_tuning import SelfTuning, estimate
from binid.sequential._tracker import Tracker
from binid.systems._system_estimate import SystemEstimate
from binid.systems.online._self_tuning_regression import SelfTuningRegression
from binid.systems.periodic._fit_periodic import fit_periodic
from binid.systems.periodic._periodic_input import periodic_input
from binid.systems.periodic._periodic_sensor import PeriodicSensor
from binid.systems.recorded._between import Between
from binid.systems.recorded._binary_fit import BinaryFit
from binid.systems.recorded._fit_binary import fit_binary
from binid.systems.recorded._fit_system import fit_system

__version__ = "0.2.0"
__all__ = [
    "LMS",
    "NLMS",
    "Ball",
    "Between",
    "BinaryFit",
    "Box",
    "CurveFit",
    "CurveSearch",
    "Estimate",
    "History",
    "Huber",
    "Lagged",
    "MedianElimination",
    "OrderedSearch",
    "PeriodicSensor",
    "Pinball",
    "Plan",
    "RecordedSensor",
    "RiskMinimum",
    "RobbinsMonro",
    "Round",
    "Selection",
    "SelfTuning",
    "SelfTuningRegression",
    "Sensor",
    "SimulatedSensor",
    "Status",
    "SystemEstimate",
    "Tracker",
    "Truncated",
    "cramer_rao",
    "empirical_risk",
    "estimate",
    "fit_binary",
    "fit_curve",
    "fit_periodic",
    "fit_system",
    "fixed_threshold",
    "get_include",
    "instruction_set",
    "instruction_sets",
    "minimize_risk",
    "periodic_input",
    "use_instruction_set",
]

_publish(globals())
_admit_old_pickles()
