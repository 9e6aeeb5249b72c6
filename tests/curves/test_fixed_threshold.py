import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from binid import Status, cramer_rao, fixed_threshold
from binid._stats.binomial import binomial_interval

NOISES = [stats.norm(0, 2), stats.laplace(1, 2), stats.uniform(-10, 20), stats.gamma(3)]


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("ones", [1, 17, 39])
def test_is_the_inverse_cdf_of_the_share_and_of_its_exact_interval(noise, ones):
    found = fixed_threshold(3.0, ones, 40, noise=noise, confidence=0.9)
    low, high = stats.binomtest(ones, 40).proportion_ci(0.9)
    assert_allclose([found.value, found.low, found.high], 3 - noise.ppf([ones / 40, high, low]))
    assert_allclose(binomial_interval(ones, 40, 0.9), [low, high])
    assert found.stderr**2 == pytest.approx(cramer_rao(3.0, found.value, 40, noise=noise))
    assert (type(found.value), found.n, found.status) == (float, 40, Status.OK)


@pytest.mark.parametrize("noise", NOISES)
def test_attains_the_cramer_rao_bound(noise):
    value, trials = 1 - noise.ppf(0.7), 5000
    ones = np.random.default_rng(0).binomial(trials, 0.7, 100_000)
    error = fixed_threshold(1, ones, trials, noise=noise).value - value
    assert np.mean(error**2) == pytest.approx(cramer_rao(1, value, trials, noise=noise), rel=0.02)


@pytest.mark.parametrize("noise", NOISES)
def test_interval_covers_for_every_value(noise):
    ones = np.arange(26)
    found = fixed_threshold(0, ones, 25, noise=noise)
    values = np.linspace(-15, 15, 601)[:, None]
    chance = stats.binom.pmf(ones, 25, noise.cdf(-values))
    assert np.sum(chance * ((found.low <= values) & (values <= found.high)), axis=1).min() >= 0.95


def test_agreeing_bits_bound_one_side_even_for_bounded_noise():
    found = fixed_threshold(0, [0, 100, 0], [100, 100, 0], noise=stats.uniform(-1, 2))
    edge = 2 * 0.025**0.01 - 1
    assert np.isnan([found.value, found.stderr]).all()
    assert_allclose([found.low, found.high], [[edge, -np.inf, -np.inf], [np.inf, -edge, np.inf]])
    assert_array_equal(found.status, [Status.STUCK, Status.STUCK, Status.UNIDENTIFIED])


@pytest.mark.parametrize("most", [3, 10**4, 10**10])
@pytest.mark.parametrize("varied", ["nothing", "scale", "confidence"])
def test_channels_equal_single_calls(most, varied):
    rng = np.random.default_rng(most)
    trials = rng.integers(0, most, 9000, endpoint=True)
    ones = rng.binomial(trials, 0.4)
    scale = rng.uniform(1, 2, 9000) if varied == "scale" else 1.5
    confidence = rng.uniform(0.5, 1, 9000) if varied == "confidence" else 0.9
    found = fixed_threshold(
        [[0], [5]], ones, trials, noise=stats.norm(0, scale), confidence=confidence
    )
    for i, (k, n, s, c) in list(enumerate(np.broadcast(ones, trials, scale, confidence)))[::499]:
        single = fixed_threshold(5, k, n, noise=stats.norm(0, s), confidence=c)
        for name in ("value", "low", "high", "stderr", "n", "status"):
            assert_allclose(getattr(found, name)[1, i], getattr(single, name), rtol=1e-13)


def test_other_forms_of_the_same_data():
    plain = fixed_threshold(1, [30, 200, 0], [250, 250, 0], noise=stats.norm(0, 2))
    masked = np.ma.masked_invalid([30, 200, np.nan])
    zeros, trials = np.uint8([220, 50, 0]), np.array([250, 250, 0], ">f4")
    for found in (
        fixed_threshold(1, masked, 250, noise=stats.Normal(mu=0, sigma=2)),
        fixed_threshold(1, zeros, trials, noise=stats.norm(0, 2), inverted=True),
        pickle.loads(pickle.dumps(plain)),
    ):
        assert_allclose([found.value, found.low, found.n], [plain.value, plain.low, plain.n])
    assert fixed_threshold(1, [], 5, noise=stats.norm()).value.shape == (0,)


def test_cramer_rao_values():
    assert cramer_rao(0, 0, 1000, noise=stats.norm()) == pytest.approx(np.pi / 2000)
    assert cramer_rao(30, 0, 1, noise=stats.norm()) == pytest.approx(2.26e194, rel=0.01)
    bounds = cramer_rao([0, 2, 0], 0, [4, 4, 0], noise=stats.uniform(-1, 2))
    assert_allclose(bounds, [0.25, np.inf, np.inf])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ones": 11}, "ones must be whole numbers from 0 to trials; got 11"),
        ({"ones": [1, 0.5]}, "0.5 at index 1"),
        ({"ones": np.r_[np.ones(10**5), np.nan]}, "nan at index 100000"),
        ({"trials": -1}, "trials must"),
        ({"threshold": np.inf}, "threshold must be finite"),
        ({"confidence": 95}, "confidence must"),
        ({"ones": [1, 2], "threshold": [1, 2, 3]}, "must broadcast"),
        ({"noise": stats.poisson(3)}, "noise must be continuous"),
        ({"noise": stats.norm(0, -1)}, "noise must have valid parameters"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(ValueError, match=message):
        fixed_threshold(**{"threshold": 0, "ones": 3, "trials": 10, "noise": stats.norm()} | change)


@pytest.mark.parametrize("rare", [1, 999, 1000, 1001])
@pytest.mark.parametrize("trials", [10**9, 10**15])
def test_rare_bits_of_either_kind_match_the_poisson_limits(rare, trials):
    counts = np.array([rare, stats.gamma.isf(0.025, rare + 1), stats.gamma.ppf(0.025, rare)])
    found = fixed_threshold(0, [rare, trials - rare], trials, noise=stats.cauchy())
    expected = 1 / np.tan(np.pi * counts / trials)
    assert_allclose([found.value[0], found.low[0], found.high[0]], expected, rtol=1e-6)
    assert_allclose([found.value[1], found.high[1], found.low[1]], -expected, rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_standard_error_in_any_unit(unit):
    plain, scaled = (fixed_threshold(0, 3, 10, noise=stats.norm(0, s)) for s in (1, unit))
    assert scaled.stderr / unit == pytest.approx(plain.stderr)


def test_a_pole_of_the_density_gives_no_warning():
    assert fixed_threshold(0, 5, 10, noise=stats.dgamma(0.5)).stderr == 0


def test_parameters_of_the_noise_broadcast_beyond_the_counts():
    found = fixed_threshold(0, [1, 9, 10], 10, noise=stats.t([[2], [3], [4]]))
    assert_allclose(found.value[:, 1], -stats.t.ppf(0.9, [2, 3, 4]))
    assert_array_equal(found.status, [[0, 0, Status.STUCK]] * 3)


@pytest.mark.parametrize("noise", ["shared", "frozen", "new"])
def test_tasks_and_workers_change_no_number(noise):
    rng, shape = np.random.default_rng(0), (3, 50_000)
    ones, scale = np.ma.masked_equal(rng.integers(0, 41, shape), 7), rng.uniform(1, 2, shape[1])
    make = {
        "shared": lambda _: stats.laplace(),
        "frozen": lambda scale: stats.logistic(1, scale=scale),
        "new": lambda scale: stats.Normal(sigma=scale),
    }[noise]
    levels = np.arange(3.0)[:, None]
    whole = fixed_threshold(levels, ones, 40, noise=make(scale), inverted=True, workers=2)
    end = fixed_threshold(2, ones[2, -99:], 40, noise=make(scale[-99:]), inverted=True)
    for name in "value", "low", "high", "stderr", "n", "status":
        np.testing.assert_array_equal(getattr(whole, name)[2, -99:], getattr(end, name))
    ones[2, 5] = 41
    with pytest.raises(ValueError, match=r"got 41 at index \(2, 5\)"):
        fixed_threshold(levels, ones, 40, noise=make(scale), workers=2)
