"""How many samples identify a system: worst-case bounds, an exact law and simulation."""

from binid._core.public import publish as _publish
from binid.guarantees._gaussian import gaussian_sample_size
from binid.guarantees._moment import dominating_function, moment, truncated_loss
from binid.guarantees._simulation import Simulation, simulate_failure
from binid.guarantees._worst_case import (
    accuracy,
    convergence_rate,
    failure_probability,
    growth_bound,
    sample_complexity,
    xi,
)

__all__ = [
    "Simulation",
    "accuracy",
    "convergence_rate",
    "dominating_function",
    "failure_probability",
    "gaussian_sample_size",
    "growth_bound",
    "moment",
    "sample_complexity",
    "simulate_failure",
    "truncated_loss",
    "xi",
]

_publish(globals())
