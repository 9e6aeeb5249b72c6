import decimal
import math
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from binid._stats.binomial import binomial_interval


def chance_of_fewer(ones, trials, chance):
    with decimal.localcontext(prec=60):
        chance = Decimal(float(chance))
        return sum(
            math.comb(trials, k) * chance**k * (1 - chance) ** (trials - k) for k in range(ones)
        )


@pytest.mark.parametrize("confidence", [0.5, 0.95, 1 - 1e-14])
@pytest.mark.parametrize("ones", [1, 2, 5, 30, 200])
def test_limits_leave_the_stated_risk(instruction_set, confidence, ones):
    risk = Decimal((1 - confidence) / 2)
    for trials in (2 * ones + 9, 7 * ones + 9, 10**6, 2**53):
        low, high = binomial_interval(ones, trials, confidence)
        around = np.array([1 - 1e-9, 1 + 1e-9])
        below, above = (1 - chance_of_fewer(ones, trials, limit) for limit in low * around)
        assert below < risk < above
        above, below = (chance_of_fewer(ones + 1, trials, limit) for limit in high * around)
        assert below < risk < above


def test_matches_scipy_for_any_counts(instruction_set):
    rng = np.random.default_rng(0)
    trials = np.floor(10 ** rng.uniform(0.4, 7, 3001))
    ones = np.floor(trials ** rng.uniform(0, 1, len(trials))).clip(1, trials - 1)
    ones[::2] = (trials - ones)[::2]
    confidence = 1 - 10 ** rng.uniform(-12, -0.3, len(trials))
    low, high = binomial_interval(ones, trials, confidence)
    risk, zeros = (1 - confidence) / 2, trials - ones
    assert_allclose(low, special.betaincinv(ones, zeros + 1, risk), rtol=1e-8)
    assert_allclose(high, special.betainccinv(ones + 1, zeros, risk), rtol=1e-8)


def test_unanimous_bits_have_closed_forms(instruction_set):
    trials = np.array([1, 2, 50, 10**9])
    edge = 0.025 ** (1 / trials)
    assert_allclose(binomial_interval(trials, trials, 0.95), [edge, np.ones(4)], rtol=1e-12)
    expected = [np.zeros(4), -np.expm1(np.log(0.025) / trials)]
    assert_allclose(binomial_interval(0, trials, 0.95), expected, rtol=1e-12)
    assert_array_equal(binomial_interval(0, 0, 0.95), [0, 1])


def test_huge_counts_give_the_normal_interval(instruction_set):
    low, high = binomial_interval(2**51, 2**53, 0.95)
    margin = special.ndtri(0.975) * math.sqrt(3 / 16 / 2**53)
    assert_allclose([0.25 - low, high - 0.25], margin, rtol=1e-6)


def test_no_confidence_gives_the_medians():
    assert_allclose(binomial_interval(3, 9, 1e-300), special.betaincinv([3, 4], [7, 6], 0.5))
