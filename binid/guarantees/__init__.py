"""How many rows a linear fit will need, and how good it provably is."""

from binid._core.public import publish as _publish
from binid.guarantees._accuracy import accuracy
from binid.guarantees._confidence_region import ConfidenceRegion, confidence_region
from binid.guarantees._convergence_rate import convergence_rate
from binid.guarantees._dominating_function import dominating_function
from binid.guarantees._failure_probability import failure_probability
from binid.guarantees._gaussian_sample_size import gaussian_sample_size
from binid.guarantees._growth_bound import growth_bound
from binid.guarantees._least_squares_sample_size import least_squares_sample_size
from binid.guarantees._moment import moment
from binid.guarantees._sample_complexity import sample_complexity
from binid.guarantees._simulate_failure import simulate_failure
from binid.guarantees._simulation import Simulation
from binid.guarantees._truncated_loss import truncated_loss
from binid.guarantees._xi import xi

__all__ = [
    "ConfidenceRegion",
    "Simulation",
    "accuracy",
    "confidence_region",
    "convergence_rate",
    "dominating_function",
    "failure_probability",
    "gaussian_sample_size",
    "growth_bound",
    "least_squares_sample_size",
    "moment",
    "sample_complexity",
    "simulate_failure",
    "truncated_loss",
    "xi",
]

_publish(globals())
