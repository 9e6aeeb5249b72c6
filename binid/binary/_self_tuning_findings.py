"""What the state of a `SelfTuningRegression` says about its weights."""

import math
from collections.abc import Mapping

import numpy as np
import scipy

from binid._status import Status
from binid._typing import FloatArray


def smallest_equivalent(
    mean: FloatArray, factor: FloatArray, energy: FloatArray, unexcited: float
) -> FloatArray:
    """The least-norm weights, on columns of equal power, that fit the rows as `mean` does."""
    _, deviations, directions = np.linalg.svd(factor)
    free = directions[deviations > unexcited].T
    # A column that was always zero needs a size too, or rounding would set its weight.
    sizes = np.sqrt(np.where(energy > 0, energy, energy.max()))
    surplus: FloatArray = free @ np.linalg.lstsq(sizes[:, None] * free, sizes * mean)[0]
    return mean - surplus


def uneven_noise_factors(response: FloatArray, rows_per_weight: float) -> FloatArray:
    """By how much each weight's error outgrows its due, if its rows are noisier than the rest."""
    factors, probed = np.ones(response.shape[1]), response[2] > 0
    if (columns := np.count_nonzero(probed)) < 2:
        return factors
    score, slope, variance = response[:, probed]
    density, precision = 1 - score / slope, slope / variance * slope
    usual = precision @ density / precision.sum()
    scatter, degrees = precision @ (density - usual) ** 2, columns - 1
    if usual <= 0 or scatter < degrees + 2 * math.sqrt(2 * degrees) + 2:
        return factors
    # Each column's density moves towards the usual one by as much as it is in doubt.
    trust = precision / (precision + precision.sum() / (scatter - degrees))
    # A share too high costs far more than one too low, so it leans low.
    lean = 0.75 * np.sqrt(trust / precision)
    share = np.clip(1 + (trust * (density - usual) - lean) / usual, 0.1, 1)
    # The variance of stochastic approximation with this share of the right gain, after the
    # opening rows, in multiples of what the right gain gives.
    span = math.log(1 + rows_per_weight / 3)
    growth = (1 - 2 * share) * span
    factors[probed] = np.sqrt(np.exp(growth) + span * scipy.special.exprel(growth))
    return factors


def correlated_noise_factor(tallies: Mapping[str, float]) -> float:
    """By how much the batches scatter more than independent bits would, if they surely do."""
    pulled, due = tallies["pulled"], tallies["pull_due"]
    sure = pulled > 1.2 * due + 3 * math.sqrt(tallies["pull_variance"])
    return math.sqrt(pulled / due) if sure else 1.0


def diagnose(tallies: Mapping[str, float], dim: int) -> Status:
    rows = tallies["rows"]
    if rows >= 30 and tallies["ones"] in (0, rows):
        return Status.STUCK
    # In standard deviations of what bits that ignore the threshold would give.
    response = tallies["followed"] / math.sqrt(tallies["followed_norm"] or 1)
    response_at_ends = tallies["ends_followed"] / math.sqrt(tallies["ends_norm"] or 1)
    if min(response, response_at_ends) < -5:
        return Status.REVERSED
    noise_too_wide = tallies["scale"] > 2
    weight_hidden = tallies["doubts"] > 0.01 * rows * rows / 2
    # Far beyond the range the prior is wrong, and it takes many rows inside to outweigh it.
    distance = tallies["distance"] / (rows or 1)
    signal_too_wide = distance > 5 and tallies["used"] < 20 * dim * distance
    if noise_too_wide or weight_hidden or signal_too_wide:
        return Status.OUT_OF_RANGE
    if response < 4:
        return Status.UNIDENTIFIED
    if tallies["excess"] > 7 * math.sqrt(tallies["excess_variance"]):
        return Status.UNSTEADY
    return Status.OK
