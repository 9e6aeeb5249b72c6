"""Runs on a Dask cluster, on process pools and in a forked child equal runs on one thread."""

import concurrent.futures
import copy
import dataclasses
import multiprocessing

import distributed
import numpy as np
import pytest
from scipy import stats

import binid

CHANNELS = 37
VALUES = np.linspace(-1, 1, CHANNELS)
GRID = np.linspace(-2, 2, 8)

# Each with the steps of its run, if it takes any.
ESTIMATORS = {
    "RobbinsMonro": (lambda: binid.RobbinsMonro(0.0, gain=3, channels=CHANNELS, record=7), [500]),
    "SelfTuning": (lambda: binid.SelfTuning((-5, 5), channels=CHANNELS, record=7, rng=1), [500]),
    "MedianElimination": (
        lambda: binid.MedianElimination(GRID, epsilon=0.9, delta=0.5, channels=CHANNELS),
        [],
    ),
    "OrderedSearch": (
        lambda: binid.OrderedSearch(GRID, epsilon=0.05, delta=0.05, channels=CHANNELS),
        [],
    ),
}
SENSORS = {
    "simulated": lambda: binid.SimulatedSensor(VALUES, stats.laplace(), rng=0),
    "recorded": lambda: binid.RecordedSensor(
        np.random.default_rng(0).normal(VALUES, size=(12_000, CHANNELS)).astype(np.float32)
    ),
}

# Python warns of a fork beside any thread, such as those of BLAS or of pytest-xdist.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
needs_fork = pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork"
)


def outcome(estimator_name, sensor_name, workers):
    """All that a run leaves behind: its result, the state, and the sensor's next bits."""
    make, steps = ESTIMATORS[estimator_name]
    estimator, sensor = make(), SENSORS[sensor_name]()
    result = estimator.run(sensor, *steps, workers=workers)
    if steps:  # a second run starts between two recorded steps
        result = estimator.run(sensor, *steps, workers=workers)
    following = None if sensor.remaining == 0 else sensor(VALUES)
    return dataclasses.asdict(result), estimator.state(), following


@pytest.fixture(scope="module")
def client():
    with distributed.Client(
        n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as client:
        yield client


@pytest.fixture(scope="module", params=["dask", "spawn", pytest.param("fork", marks=needs_fork)])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client").get_executor()
    else:
        context = multiprocessing.get_context(request.param)
        with concurrent.futures.ProcessPoolExecutor(2, context) as pool:
            yield pool


class Counted(concurrent.futures.Executor):
    def __init__(self, executor):
        self.executor, self.tasks = executor, []

    def submit(self, *task):
        self.tasks.append(copy.deepcopy(task))
        return self.executor.submit(*task)


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_executor_equals_one_thread(executor, estimator, sensor):
    np.testing.assert_equal(outcome(estimator, sensor, executor), outcome(estimator, sensor, 1))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_work_goes_to_the_executor(estimator):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        outcome(estimator, "simulated", counted := Counted(pool))
    assert len(counted.tasks) > 1


def test_risk_on_an_executor_equals_one_thread(executor):
    rng = np.random.default_rng(0)
    X, y, coef = rng.normal(size=(50_000, 5)), rng.normal(size=50_000), rng.normal(size=(20, 5))
    np.testing.assert_allclose(
        binid.empirical_risk(X, y, coef, workers=executor),
        binid.empirical_risk(X, y, coef),
        rtol=1e-13,
    )


def test_failed_run_on_an_executor_changes_nothing(executor):
    signal = np.zeros((100, CHANNELS))
    estimator, sensor = binid.RobbinsMonro(0.0, channels=CHANNELS), binid.RecordedSensor(signal)
    before = estimator.state()
    signal[50, -1] = np.nan
    with pytest.raises(ValueError, match=r"(?i)nan"):
        estimator.run(sensor, 100, workers=executor)
    np.testing.assert_equal(estimator.state(), before)
    assert sensor.remaining == 100


@needs_fork
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_threads_work_in_a_child_forked_after_threads_ran(estimator):
    expected = outcome(estimator, "simulated", 2)

    def compare():
        np.testing.assert_equal(outcome(estimator, "simulated", 2), expected)

    child = multiprocessing.get_context("fork").Process(target=compare, daemon=True)
    child.start()
    child.join(timeout=60)
    assert child.exitcode == 0


class Gated(concurrent.futures.Executor):
    """Calls `after_first` once it has passed on its first task."""

    def __init__(self, executor, after_first):
        self.executor, self.after_first, self.futures = executor, after_first, []

    def submit(self, *task):
        if len(self.futures) == 1:
            self.after_first()
        self.futures.append(self.executor.submit(*task))
        return self.futures[-1]


def test_cancelling_a_run_on_dask_spares_an_identical_one(client):
    def interrupt():
        raise KeyboardInterrupt

    def cancel_a_twin():
        with pytest.raises(KeyboardInterrupt):
            outcome("RobbinsMonro", "simulated", twin := Gated(client.get_executor(), interrupt))
        assert twin.futures[0].cancelled()
        gate.set()

    # Every thread of the cluster waits, so that both runs' first tasks are still in its queue.
    gate, waiting = distributed.Event(), distributed.Queue()
    blockers = client.map(
        lambda index: (waiting.put(index), gate.wait(60)), range(sum(client.nthreads().values()))
    )
    for _ in blockers:
        waiting.get(timeout=60)
    survivor = outcome("RobbinsMonro", "simulated", Gated(client.get_executor(), cancel_a_twin))
    np.testing.assert_equal(survivor, outcome("RobbinsMonro", "simulated", 1))
