import math

import numpy as np
import pytest
from scipy import stats

from binid.guarantees import gaussian_sample_size, least_squares_sample_size


def bound(n, epsilon, variance, dim, kurtosis):
    """The manual's bound at its best η, on a fine grid."""
    eta = 1 / (1 + np.exp(np.linspace(-16, 16, 100_001)))
    spectrum = dim * np.exp(-n * eta**2 / (2 * kurtosis * dim))
    return np.min(spectrum + variance * dim / (n * epsilon * (1 - eta)))


def test_count_is_the_first_that_the_bound_proves():
    rng = np.random.default_rng(0)
    for _ in range(60):
        epsilon, beta = 10 ** rng.uniform(-2, 4), 0.99 * 10 ** rng.uniform(-3, 0)
        dim, kurtosis = int(2 ** rng.uniform(0, 7)), 10 ** rng.uniform(0, 2)
        n = least_squares_sample_size(epsilon, beta, 2, dim, kurtosis=kurtosis)
        assert bound(n, epsilon, 2, dim, kurtosis) <= beta * (1 + 1e-6)
        assert bound(n - 1, epsilon, 2, dim, kurtosis) > beta


def test_it_broadcasts_and_never_undercuts_the_gaussian_law():
    assert repr(least_squares_sample_size(0.01, 0.05, 0.1**2, 8)) == "658"
    problem = np.geomspace(1e-4, 1e4, 9)[:, None, None], [[1e-6], [0.05], [0.9]], 1, [1, 8, 300]
    sizes = least_squares_sample_size(*problem)
    assert (sizes.shape, sizes.dtype) == ((9, 3, 3), np.int64)
    assert np.all(sizes >= gaussian_sample_size(*problem))


def test_rare_outliers_nearly_attain_it():
    # Rows of ±1, and noise of variance 1 in outliers of which one is just enough to fail.
    rng, dim, epsilon, beta, trials = np.random.default_rng(0), 2, 0.002, 0.1, 3000
    n = least_squares_sample_size(epsilon, beta, 1, dim, kurtosis=2)
    size = 1.02 * n * math.sqrt(epsilon / dim)
    failures = 0
    for outliers in filter(None, rng.binomial(n, size**-2, trials)):
        X = rng.choice([-1.0, 1.0], (n, dim))
        error = np.linalg.solve(X.T @ X, rng.choice([-size, size], outliers) @ X[:outliers])
        failures += error @ error > epsilon
    interval = stats.binomtest(failures, trials).proportion_ci(0.99)
    assert 0.65 * beta < interval.low < interval.high < beta


def test_extreme_ratios():
    noiseless = math.ceil(2 * 3 * 8 * math.log(8 / 0.05))
    sizes = least_squares_sample_size(1, 0.05, [0.0, -0.0, 1e-320, 1e-30], 8)
    assert sizes.tolist() == [noiseless] * 4
    assert least_squares_sample_size(1e-200, 0.05, 1, 8) == pytest.approx(8e200 / 0.05)
    assert least_squares_sample_size(1e-300, 0.05, 1e300, 8) == math.inf
    assert least_squares_sample_size(1, 0.05, 1, 8, kurtosis=1e308) == math.inf


def test_an_excess_kurtosis_is_refused():
    with pytest.raises(ValueError, match=r"kurtosis must be in \[1"):
        least_squares_sample_size(0.1, 0.05, 1, 2, kurtosis=0)
