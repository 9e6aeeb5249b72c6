import math

import numpy as np
import pytest
from scipy import stats

from binid.guarantees import gaussian_sample_size


def test_eight_weights_need_27_rows():
    n = gaussian_sample_size(0.01, 0.05, 0.1**2, 8)
    assert (n, type(n)) == (27, int)


def test_count_is_the_first_that_passes_the_f_law():
    rng = np.random.default_rng(0)
    epsilon, beta = 10 ** rng.uniform(-5, 3, 2000), 0.99 * 10 ** rng.uniform(-12, 0, 2000)
    dim = np.rint(2 ** rng.uniform(0, 12, 2000))
    freedom = gaussian_sample_size(epsilon, beta, 2.0, dim) - dim + 1

    def tail(freedom):
        return stats.f.sf(epsilon / 2.0 * freedom / dim, dim, freedom)

    assert np.all(tail(freedom) <= beta)
    assert np.all((freedom == 1) | (tail(freedom - 1) > beta))


def test_extreme_ratios():
    assert gaussian_sample_size(1.0, 0.05, [0.0, -0.0, 1e-300], 8).tolist() == [8, 8, 8]
    epsilon = np.geomspace(1e-300, 1e-10, 300)
    limit = stats.chi2.isf(0.05, 8) / epsilon
    np.testing.assert_allclose(gaussian_sample_size(epsilon, 0.05, 1, 8), limit, rtol=1e-9)
    assert gaussian_sample_size(1e-300, 0.05, 1e300, 8) == math.inf


@pytest.mark.parametrize("name", ["epsilon", "beta", "noise_variance", "dim"])
def test_errors_name_the_argument(name):
    arguments = {"epsilon": 0.1, "beta": 0.05, "noise_variance": 1, "dim": 2}
    with pytest.raises(ValueError, match=f"{name} must be in"):
        gaussian_sample_size(**arguments | {name: -1})


def test_threads_share_out_a_grid():
    epsilon, dims = np.geomspace(0.01, 1, 400), np.array([[1], [4], [30]])
    rows = [gaussian_sample_size(epsilon, 0.05, 1, dim) for dim in dims]
    np.testing.assert_array_equal(gaussian_sample_size(epsilon, 0.05, 1, dims, workers=2), rows)
