"""How many samples identify a system: worst-case bounds, an exact law and simulation."""

from binid.guarantees._gaussian import gaussian_sample_size
from binid.guarantees._worst_case import (
    accuracy,
    convergence_rate,
    failure_probability,
    growth_bound,
    sample_complexity,
    xi,
)

__all__ = [
    "accuracy",
    "convergence_rate",
    "failure_probability",
    "gaussian_sample_size",
    "growth_bound",
    "sample_complexity",
    "xi",
]
