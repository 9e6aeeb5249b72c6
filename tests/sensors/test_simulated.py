import pickle

import numpy as np
import pytest
from scipy import stats

import binid
from binid.sensors._noise_table import table_for

NOISES = {
    "normal": stats.norm(0.3, 2),
    "cauchy": stats.cauchy(),
    "uniform": stats.uniform(-1, 2),
    "arcsine": stats.beta(0.5, 0.5),
    "unfrozen": stats.laplace,
    "histogram": stats.rv_histogram(([1, 0, 5, 2], [0, 1, 2, 2.5, 7]), density=False),
    "poisson": stats.poisson(3, loc=-3),
    "wide-discrete": stats.randint(0, 5000),
    "heavy-discrete": stats.geom(1e-3),
    "atoms": stats.rv_discrete(values=([-0.5, 0.1, 2.0], [0.2, 0.5, 0.3])),
    "new-normal": stats.Normal(mu=1, sigma=0.1),
    "new-mixture": stats.Mixture([stats.Normal(mu=-3), stats.Normal(mu=3)]),
}


def quantile(noise, q):
    return float(noise.ppf(q) if hasattr(noise, "ppf") else noise.icdf(q))


@pytest.mark.parametrize(
    "noise", [*NOISES.values(), stats.exp(stats.Normal())], ids=[*NOISES, "table alone"]
)
def test_bits_follow_the_cdf_into_the_tails(noise):
    sensor, count = binid.SimulatedSensor(0.0, noise, rng=1), 4_000_000
    for q in (1e-5, 3e-4, 0.01, 0.3004, 0.5, 0.9, 1 - 3e-4, 1 - 1e-5):
        threshold = quantile(noise, q)
        ones = np.count_nonzero(sensor.sample(threshold, count))
        assert stats.binomtest(ones, count, float(noise.cdf(threshold))).pvalue > 1e-4, q


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_the_table_is_as_close_to_the_cdf_as_it_claims(noise):
    table = table_for(noise)
    starts, widths = table.knots[1:-2], np.diff(table.knots[1:-1])
    points = starts + widths * np.random.default_rng(0).random(len(starts))
    line = table.cdf[1:-2] + table.rise[1:-2] * (points - starts) / widths
    exact = noise.cdf(points)
    assert np.all(np.abs(line - exact) <= table.slack[1:-2] + 1e-12)


def test_a_threshold_on_an_atom_includes_it():
    sensor = binid.SimulatedSensor(0.1, stats.bernoulli(0.3), scale=0.2, rng=0)
    assert sensor.sample(0.1 + 0.2, 100_000).all()
    assert sensor.sample(0.1, 100_000).mean() == pytest.approx(0.7, abs=0.01)
    assert not sensor.sample(np.nextafter(0.1, 0), 100_000).any()


@pytest.mark.parametrize("exponent", [1.5, 3])
def test_a_tail_where_scipy_finds_no_quantile(exponent):
    sensor = binid.SimulatedSensor(0.0, stats.zipf(exponent), rng=0)
    for threshold in (1.0, 2.5, 30.0):
        ones = np.count_nonzero(sensor.sample(threshold, 20_000))
        assert stats.binomtest(ones, 20_000, stats.zipf.cdf(threshold, exponent)).pvalue > 1e-3


def test_no_noise():
    sensor = binid.SimulatedSensor(1.0, stats.cauchy(), scale=0, rng=0)
    assert sensor.sample(1.0, 50_000).all()
    assert not sensor.sample(np.nextafter(1, 0), 50_000).any()


def test_channels_and_steps_are_independent():
    bits = binid.SimulatedSensor(np.zeros(64), stats.norm(), rng=2).sample(0.0, 40_000)
    signs = 2.0 * bits - 1
    scores = [(signs.T @ signs)[np.triu_indices(64, 1)]]
    scores += [np.sum(signs[lag:] * signs[:-lag], axis=0) for lag in range(1, 17)]
    assert stats.kstest(np.concatenate(scores) / 200, "norm").pvalue > 1e-3


@pytest.mark.parametrize("channels", [1, 3, 300])
def test_every_way_of_reading_gives_the_same_bits(instruction_set, channels):
    def make(value):
        return binid.SimulatedSensor(value, stats.t(3), scale=0.5, rng=3)

    value = np.linspace(-1, 1, channels)
    single, pieces = make(value), make(value)
    expected = np.array([single(0.1) for _ in range(700)])
    assert np.array_equal(np.concatenate([pieces.sample(0.1, k) for k in (1, 6, 693)]), expected)
    assert np.array_equal(make(np.tile(value, (700, 1))).sample(0.1, 700).ravel(), expected.ravel())
    # A channel's stream does not depend on how many others there are.
    assert np.array_equal(make(value[0]).sample(0.1, 700), expected[:, 0])


def test_value_and_scale_may_vary_in_time():
    value = np.repeat([0.0, 1.0], 50_000)[:, None]
    scale = np.tile([[1.0, 2.0], [0.5, 4.0]], (50_000, 1)).astype(np.float32)
    sensor = binid.SimulatedSensor(value, stats.norm(), scale=scale, rng=0)
    bits = sensor.sample(0.7, 100_000).reshape(2, -1, 2, 2)
    expected = stats.norm.cdf((0.7 - value) / scale).reshape(2, -1, 2, 2)
    np.testing.assert_allclose(bits.mean(axis=1), expected.mean(axis=1), atol=0.012)
    with pytest.raises(ValueError, match="0 steps left"):
        sensor(0.0)


def test_a_pickled_sensor_goes_on_where_it_was():
    sensor = binid.SimulatedSensor([0.0, 1.0], stats.laplace(), rng=0)
    sensor.sample(0.5, 37)
    copy = pickle.loads(pickle.dumps(sensor))
    assert np.array_equal(copy.sample(0.5, 100), sensor.sample(0.5, 100))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"value": np.nan}, "value must be finite"),
        ({"value": [[0, 1], [np.inf, 1]]}, r"index \(1, 0\)"),
        ({"scale": -1}, "scale must be in"),
        ({"value": [0, 1], "scale": [1, 1, 1]}, "must broadcast"),
        ({"noise": "normal"}, "scipy.stats distribution"),
        ({"noise": stats.t}, "its parameters"),
        ({"noise": stats.norm(0, -1)}, "valid scalar parameters"),
        ({"noise": stats.norm(0, [1, 2])}, "valid scalar parameters"),
        ({"rng": "seed"}, "rng must be"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        binid.SimulatedSensor(**{"value": 0.0, "noise": stats.norm()} | arguments)
