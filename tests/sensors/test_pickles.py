"""Built-in sensors in pickles, and on executors."""

import concurrent.futures
import pickle

import numpy as np
import pytest
from numpy.testing import assert_equal
from scipy import stats

import binid


class Scaled(binid.RecordedSensor):
    def __init__(self, codes, volts_per_code=0.01):
        super().__init__(codes * volts_per_code)
        self.label = "scaled"


class Labelled(binid.SimulatedSensor):
    def __init__(self, label):
        super().__init__(0.1, stats.norm(), channels=20, rng=0)
        self.label = label


CODES = np.random.default_rng(0).integers(-100, 100, (200, 20))
MAKERS = {
    "recorded": lambda: binid.RecordedSensor(CODES),
    "subclass": lambda: Scaled(CODES),
    "simulated": lambda: binid.SimulatedSensor(0.1, stats.t(3), channels=20, rng=0),
    "discrete": lambda: binid.SimulatedSensor(-1, stats.poisson(1), channels=20, rng=0),
    "new-style": lambda: binid.SimulatedSensor(0.1, stats.Normal(), channels=20, rng=0),
    "simulated subclass": lambda: Labelled("rig"),
    # SciPy cannot pickle the next three.
    "made": lambda: binid.SimulatedSensor(
        0.1, stats.make_distribution(stats.laplace)(), channels=20, rng=0
    ),
    "exp": lambda: binid.SimulatedSensor(-1, stats.exp(stats.Normal()), channels=20, rng=0),
    "inverse": lambda: binid.SimulatedSensor(-0.5, 1 / stats.Uniform(a=1, b=2), channels=20, rng=0),
    "transformed": lambda: binid.SimulatedSensor(
        0.1, 2 * stats.truncate(stats.Normal(), -1, 2) - 1, channels=20, rng=0
    ),
}
each_sensor = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


@each_sensor
@pytest.mark.parametrize("protocol", [0, pickle.HIGHEST_PROTOCOL])
def test_a_pickle_goes_on_and_names_no_private_module(make, protocol):
    sensor = make()
    sensor.sample(0.3, 7)
    pickled = pickle.dumps(sensor, protocol)
    assert b"binid." not in pickled
    opened = pickle.loads(pickled)
    assert type(opened) is type(sensor)
    assert getattr(opened, "label", None) == getattr(sensor, "label", None)
    assert_equal(opened.sample(0.3, 100), sensor.sample(0.3, 100))


@each_sensor
def test_an_executor_reads_the_same_samples(make):
    with concurrent.futures.ThreadPoolExecutor(2) as executor:
        shared = binid.RobbinsMonro(0, channels=20).run(make(), 200, workers=executor)
    assert_equal(shared.value, binid.RobbinsMonro(0, channels=20).run(make(), 200).value)
