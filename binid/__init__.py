"""Identify values and linear systems from one-bit observations."""

from binid._cpu import instruction_set, instruction_sets, use_instruction_set
from binid._include import get_include
from binid._results import Estimate, History
from binid._status import Status
from binid.binary._curve import CurveFit, fit_curve
from binid.binary._periodic import fit_periodic
from binid.binary._periodic_input import PeriodicSensor, periodic_input
from binid.binary._regression import BinaryFit, fit_binary
from binid.binary._self_tuning_regression import SelfTuningRegression
from binid.binary._system import SystemEstimate
from binid.constant._fixed_threshold import cramer_rao, fixed_threshold
from binid.constant._robbins_monro import RobbinsMonro
from binid.constant._self_tuning import SelfTuning, estimate
from binid.grid._median_elimination import MedianElimination
from binid.grid._ordered_search import OrderedSearch
from binid.grid._selection import Plan, Round, Selection
from binid.linear._adaptive import LMS, NLMS
from binid.linear._constraints import Ball, Box
from binid.linear._lagged import Lagged
from binid.linear._losses import Huber, Pinball, Truncated
from binid.linear._minimize import RiskMinimum, minimize_risk
from binid.linear._risk import empirical_risk
from binid.sensors._recorded import RecordedSensor
from binid.sensors._simulated import SimulatedSensor

__all__ = [
    "LMS",
    "NLMS",
    "Ball",
    "BinaryFit",
    "Box",
    "CurveFit",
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
    "SimulatedSensor",
    "Status",
    "SystemEstimate",
    "Truncated",
    "cramer_rao",
    "empirical_risk",
    "estimate",
    "fit_binary",
    "fit_curve",
    "fit_periodic",
    "fixed_threshold",
    "get_include",
    "instruction_set",
    "instruction_sets",
    "minimize_risk",
    "periodic_input",
    "use_instruction_set",
]
