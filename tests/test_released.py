"""What release 0.1.1 computed and what its users stored, against this version.

tests/released holds threshold sequences, and pickles beside what their objects showed then.
`python tests/test_released.py sequences|pickles [NAME...]` writes them with the binid at hand.
Write a sequence anew only for a change that the changelog announces, and a pickle never.
"""

import dataclasses
import functools
import gzip
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import scipy.stats
from numpy.testing import assert_allclose, assert_equal

import binid
import binid.guarantees

FOLDER = Path(__file__).parent / "released"
# NumPy keeps this generator's stream fixed.
U, NOISE, DITHER = np.random.RandomState(1).standard_normal((3, 6000))
VALUES, COEF, GRID = np.linspace(0.1, 0.9, 9), np.array([0.5, -0.3, 0.2]), np.linspace(0, 1, 8)
SIGNAL = VALUES + 0.1 * NOISE[:5400].reshape(-1, 9)
GAPPED = np.ma.masked_where(DITHER[:5400].reshape(-1, 9) > 1.5, SIGNAL)
X = binid.Lagged(U, 3)
Y = X @ COEF + 0.1 * NOISE
SLOW_NOISE = 0.05 * scipy.signal.lfilter([1], [1, -0.9], NOISE)
HUM = np.r_[U[:2000], 0.01 * np.sin(np.arange(4000) / 25)]


def simulated(noise=scipy.stats.laplace, value=VALUES):
    return binid.SimulatedSensor(value, noise(), scale=0.1, rng=3)


def each_run(make):
    """The histories of an estimator on each kind of sensor, on many channels and on one."""
    recorded = binid.RecordedSensor(SIGNAL)
    sensors = simulated(), binid.RecordedSensor(GAPPED), lambda level: recorded(level)
    runs = [make(9).run(sensor, 600) for sensor in sensors]
    runs.append(make(None).run(simulated(value=0.3), 6000))
    return np.concatenate([run.history.thresholds.ravel()[::7] for run in runs])


def search_sequence(kind):
    search, sensor, asked = kind(GRID, epsilon=0.1, delta=0.1, channels=9), simulated(), []
    while not search.done:
        levels, count = search.ask()
        asked.append([*levels, count])
        search.tell(sensor.sample(levels, count))
    run = kind(GRID, epsilon=0.1, delta=0.1, channels=9).run(simulated())
    return np.r_[np.ravel(asked), run.index, run.n]


def regression_sequence():
    estimator, asked = binid.SelfTuningRegression(3, (-3, 3), intercept=True, rng=0), []
    # Rounded, since the last bit of NumPy's normals depends on the system's logarithm.
    for row, y in zip(np.asarray(X).astype(np.float32), Y, strict=True):
        asked.append(estimator.ask(row))
        estimator.tell(y <= asked[-1])
    return np.array(asked[:400] + asked[400::10])


SEQUENCES = {
    "RobbinsMonro": lambda: each_run(
        lambda k: binid.RobbinsMonro(0.5, gain=0.6, bounds=(0.15, 1), channels=k, record=True)
    ),
    "RobbinsMonro-tracking": lambda: each_run(
        lambda k: binid.RobbinsMonro(0, gain=0.02, power=0, quantile=0.3, channels=k, record=True)
    ),
    "SelfTuning": lambda: each_run(
        lambda k: binid.SelfTuning((0, 1), channels=k, record=True, rng=0)
    ),
    "SelfTuning-codes": lambda: each_run(
        lambda k: binid.SelfTuning(
            (0, 1), quantile=0.8, resolution=0.01, tolerance=0.08, channels=k, record=True, rng=0
        )
    ),
    "Tracker": lambda: each_run(lambda k: binid.Tracker((0, 1), channels=k, record=True, rng=0)),
    "MedianElimination": lambda: search_sequence(binid.MedianElimination),
    "OrderedSearch": lambda: search_sequence(binid.OrderedSearch),
    "SelfTuningRegression": regression_sequence,
    "LMS": lambda: binid.LMS(3, step=0.05).update(U, Y)[::10],
    "NLMS": lambda: binid.NLMS(3).update(U, Y)[::10],
    "NLMS-regularized": lambda: binid.NLMS(3, regularization=0.1).update(U, Y)[::10],
}


def used(thing, method, *arguments):
    getattr(thing, method)(*arguments)
    return thing


def tuner():
    return used(binid.SelfTuning((0, 1), channels=9, record=50, rng=0), "run", simulated(), 300)


def regression(noise=0.1 * NOISE):
    estimator = binid.SelfTuningRegression(3, (-3, 3), intercept=True, rng=0)
    return used(estimator, "run", X, binid.RecordedSensor(X @ COEF + noise))


def search(kind):
    return kind(GRID, epsilon=0.1, delta=0.1, channels=9)


def scan(**options):
    ones = np.sum(SIGNAL[:40, None] <= GRID[:, None], axis=0)
    return binid.fit_curve(GRID, ones * (np.arange(9) != 4), 40, **options)


def study():
    def draw(n, rng):
        return rng.normal(size=(n, 1)), rng.normal(size=n)

    return binid.guarantees.simulate_failure(
        draw, lambda coef: 1 + coef @ coef, [5, 9], 0.1, best_risk=1, trials=20, rng=0
    )


OBJECTS = {
    "RobbinsMonro": lambda: used(
        binid.RobbinsMonro(0.5, bounds=(0, 1), channels=9, record=50), "run", simulated(), 300
    ),
    "RobbinsMonro-scalar": lambda: used(binid.RobbinsMonro(0.5), "run", simulated(value=0.3), 300),
    "SelfTuning": tuner,
    "SelfTuning-opening": lambda: used(
        binid.SelfTuning((0, 1), rng=0), "run", simulated(value=0.3), 20
    ),
    "MedianElimination": lambda: used(search(binid.MedianElimination), "tell", SIGNAL[:5] <= 0),
    "OrderedSearch": lambda: used(search(binid.OrderedSearch), "run", binid.RecordedSensor(SIGNAL)),
    "SelfTuningRegression": regression,
    "SelfTuningRegression-scatter": lambda: regression(SLOW_NOISE),
    "LMS": lambda: used(binid.LMS(3, step=0.05), "update", U[:1001], Y[:1001]),
    "NLMS": lambda: used(binid.NLMS(3), "update", U[:1001], Y[:1001]),
    "NLMS-pauses": lambda: used(binid.NLMS(3), "update", HUM, binid.Lagged(HUM, 3) @ COEF),
    "SimulatedSensor": lambda: used(simulated(), "sample", 0.5, 7),
    "SimulatedSensor-drift": lambda: used(simulated(scipy.stats.norm, SIGNAL), "sample", 0.5, 7),
    "SimulatedSensor-discrete": lambda: simulated(functools.partial(scipy.stats.poisson, 2), 0.3),
    "RecordedSensor": lambda: used(binid.RecordedSensor(GAPPED), "sample", 0.5, 7),
    "PeriodicSensor": lambda: binid.PeriodicSensor(np.less_equal, binid.periodic_input(3)),
    "Estimate": lambda: tuner().result(),
    "Estimate-stuck": lambda: binid.fixed_threshold(0, 0, 9, noise=scipy.stats.norm()),
    "Selection": lambda: search(binid.MedianElimination).run(simulated()),
    "Plan": lambda: search(binid.MedianElimination).plan,
    "CurveFit": scan,
    "CurveFit-channel": lambda: scan(model="logistic", floor=0.01, lapse=0.02).channel(3),
    "CurveFit-isotonic": lambda: scan(model="isotonic"),
    "BinaryFit": lambda: binid.fit_binary(X, DITHER, Y <= DITHER, intercept=True),
    "BinaryFit-unidentified": lambda: binid.fit_binary(X, 0, Y <= 0),
    "BinaryFit-offset": lambda: binid.fit_binary(X, DITHER, Y + 0.5 <= DITHER),
    "RiskMinimum": lambda: binid.minimize_risk(
        X, Y, loss=binid.Huber(1), constraint=binid.Box(-1, [1, 1, 0.1]), intercept=True
    ),
    "RiskMinimum-truncated": lambda: binid.minimize_risk(
        X, Y, loss=binid.Truncated(binid.Pinball(0.3), 0.01), constraint=binid.Ball(2)
    ),
    "SystemEstimate": lambda: regression().result(),
    "SystemEstimate-poles": lambda: binid.fit_periodic(
        U[:31],
        scipy.signal.lfilter([0, 1], [1, -0.5], np.tile(U[:31], 9))[-31:],
        1,
        poles=1,
        delay=1,
    ),
    "Simulation": study,
    "Lagged": lambda: binid.Lagged(U[:50], 2, delay=1, output=Y[:50], poles=1),
    "Status": lambda: binid.Status.STUCK | binid.Status.UNFINISHED,
}


def facts(thing):
    """What a user could read off an object, free of binid's types."""
    if isinstance(thing, binid.Status):
        return int(thing)
    if isinstance(thing, tuple):
        return {str(place): facts(item) for place, item in enumerate(thing)}
    if not type(thing).__module__.startswith("binid"):
        return thing
    names = ["channels", "cursor", "remaining", "coef", "n", "step", "done", "reason", "floor"]
    if dataclasses.is_dataclass(thing):
        names += [field.name for field in dataclasses.fields(thing) if field.name[0] != "_"]
    shown = {name: facts(getattr(thing, name)) for name in names if hasattr(thing, name)}
    if hasattr(thing, "result"):
        result = facts(thing.result())
        kept = "value", "coef", "intercept", "index", "n", "history"
        shown["result"] = {name: result[name] for name in kept if name in result}
    if hasattr(thing, "probability"):
        shown["probability"] = thing.channel(1).probability(GRID) if np.ndim(thing.ok) else None
    if hasattr(thing, "sample"):
        shown["bits"] = np.ma.filled(thing.sample(0.5, 200) * 1, -1)
    elif callable(thing):
        shown["bits"] = thing(np.zeros(thing.channels))
    if isinstance(thing, binid.Lagged):
        shown["rows"] = np.asarray(thing)
    if isinstance(thing, binid.SystemEstimate):
        shown["response"] = scipy.signal.lfilter(*thing.to_ba(), U[:9])
    return {"class": type(thing).__name__} | shown


def assert_still_holds(now, then, path):
    """New names may have come, and none may have gone or changed."""
    if isinstance(then, dict):
        for name, value in then.items():
            assert_still_holds(now[name], value, f"{path}.{name}")
    elif np.asarray(then).dtype.kind == "f":
        assert_allclose(now, then, rtol=1e-12, err_msg=path)
    else:
        assert_equal(now, then, err_msg=path)


def stored(name):
    """The bytes of an object's pickle, and its facts."""
    return pickle.loads(gzip.decompress((FOLDER / "pickles" / f"{name}.pickle.gz").read_bytes()))


@pytest.mark.parametrize("name", SEQUENCES)
@pytest.mark.usefixtures("instruction_set")
def test_sequence_is_the_frozen_one(name):
    frozen = np.load(FOLDER / "sequences" / f"{name}.npy")
    # Thresholds are promised to the bit, and the sums of a filter to rounding.
    assert_allclose(SEQUENCES[name](), frozen, rtol=0, atol=1e-12 * ("LMS" in name))


@pytest.mark.parametrize("name", OBJECTS)
def test_pickle_opens_whole_and_pickles_again(name):
    pickled, then = stored(name)
    assert_still_holds(facts(pickle.loads(pickled)), then, name)
    assert_still_holds(facts(pickle.loads(pickle.dumps(pickle.loads(pickled)))), then, name)
    assert repr(pickle.loads(pickled))


def test_pickle_opens_before_binid_is_imported():
    code = "import pickle, sys; print(type(pickle.load(sys.stdin.buffer)).__name__)"
    shown = subprocess.check_output([sys.executable, "-c", code], input=stored("SelfTuning")[0])
    assert shown.strip() == b"SelfTuning"


if __name__ == "__main__":
    kind, *names = sys.argv[1:]
    (FOLDER / kind).mkdir(exist_ok=True)
    for name in names or {"sequences": SEQUENCES, "pickles": OBJECTS}[kind]:
        if kind == "sequences":
            np.save(FOLDER / kind / f"{name}.npy", SEQUENCES[name]())
        else:
            thing = OBJECTS[name]()
            both = pickle.dumps((pickle.dumps(thing), facts(thing)))
            (FOLDER / kind / f"{name}.pickle.gz").write_bytes(gzip.compress(both, mtime=0))
