"""Weights in [0, 1], squared loss, and (x, y) = (√n, √n) with probability 1/n², else (1, 0)."""

import math

import numpy as np
import pytest
from scipy import stats

from binid import Box, minimize_risk
from binid.guarantees import dominating_function, failure_probability, truncated_loss

N, EPSILON, RHO, WEIGHTS = 100_000, 0.2, math.sqrt(2), Box(0, 1)
RARE = N**-2.0


def sample(outliers):
    x, y = np.ones(N), np.zeros(N)
    x[:outliers] = y[:outliers] = math.sqrt(N)
    return x, y


def excess_risk(coef):
    def risk(g):
        return (1 - RARE) * g**2 + RARE * N * (1 - g) ** 2

    return risk(coef) - risk(RARE * N / (1 - RARE + RARE * N))


def misidentifies(outliers, loss="squared"):
    fit = minimize_risk(*sample(outliers), loss=loss, constraint=WEIGHTS)
    return excess_risk(fit.coef[0]) > EPSILON


def test_the_distribution_meets_the_theorem():
    outlier, usual = dominating_function(*sample(1), constraint=WEIGHTS)[:2]
    assert RHO - 1e-9 < math.sqrt(RARE * outlier**2 + (1 - RARE) * usual**2) <= RHO


def test_one_outlier_misleads_squared_loss_but_not_truncated_loss():
    assert misidentifies(1)
    assert not misidentifies(1, truncated_loss(EPSILON, RHO))


def test_exact_failure_probability_breaks_only_the_published_bound():
    # The fit rises with the number of outliers, so it fails exactly when there is one.
    assert [misidentifies(outliers) for outliers in (0, 1, 2, 50, N)] == [False] + [True] * 4
    exact = stats.binom.sf(0, N, RARE)
    published = failure_probability(N, EPSILON, RHO, 1, method="published")
    assert exact == pytest.approx(1.0e-5, rel=0.01)
    assert published == pytest.approx(3.6e-10, rel=0.02)
    assert published < exact < failure_probability(N, EPSILON, RHO, 1)


def test_truncated_loss_meets_its_bound():
    loss = truncated_loss(EPSILON, RHO)
    assert not any(misidentifies(outliers, loss) for outliers in range(4))
    assert stats.binom.sf(3, N, RARE) < failure_probability(N, EPSILON, RHO, 1, method="truncated")
