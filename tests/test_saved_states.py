"""States saved earlier still open and go on, and wrong ones do no harm.

`python tests/test_saved_states.py CLASS...` writes the files of tests/released/states. Users hold
such files too, so a released one is never written anew.
"""

import concurrent.futures
import contextlib
import faulthandler
import functools
import pickle
import re
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import binid
from binid._core.state import FORMAT, pack_state

FOLDER = Path(__file__).parent / "released" / "states"
VALUES, COEF, GRID = np.array([0.26, 0.74]), np.array([0.5, -0.3, 0.2]), np.linspace(0, 1, 5)
# NumPy keeps this generator's stream fixed, so the signals go on from where the files stopped.
U, NOISE = np.random.RandomState(0).standard_normal((2, 8000))
ECHO = np.convolve(U, COEF)[: len(U)]
HALF = 2001
WILD = (np.nan, np.inf, -np.inf, -1e300, -1, 0, 1e-310, 7, 2**31, 2**52, 2**62, 1e300)


def comparator(seed):
    return binid.SimulatedSensor(VALUES, scipy.stats.norm(), scale=0.2, rng=seed)


class Constant:
    """A story: `begin` makes the saved object, `finish` checks it, and `step` does a little."""

    def __init__(self, *arguments, **options):
        self.arguments, self.options = arguments, options

    def begin(self, kind):
        estimator = kind(*self.arguments, channels=2, record=500, **self.options)
        estimator.run(comparator(0), HALF)
        return estimator

    def finish(self, estimator):
        before = estimator.result()
        assert_array_equal(before.n, HALF)
        assert_allclose(before.value, VALUES, atol=0.03)
        result = estimator.run(comparator(1), 50_000)
        assert result.ok.all()
        assert_array_equal(result.n, HALF + 50_000)
        assert_allclose(result.value, VALUES, atol=0.005)
        assert ((result.low < VALUES) & (result.high > VALUES)).all()
        assert_array_equal(result.history.values[:4], before.history.values)

    def step(self, estimator):
        estimator.tell(estimator.ask() >= VALUES)
        estimator.run(comparator(1), 70)


class Search:
    def begin(self, kind):
        search, sensor = kind(GRID, epsilon=0.05, delta=0.01, channels=2), comparator(0)
        while sensor.cursor < 41:
            levels, count = search.ask()
            search.tell(sensor.sample(levels, min(count, 41 - sensor.cursor)))
        return search

    def finish(self, search):
        assert_array_equal(search.result().n, 41)
        assert not search.done
        result = search.run(comparator(1))
        assert result.ok.all()
        assert_array_equal(result.index, [1, 3])

    def step(self, search):
        levels, count = search.ask()
        search.tell(comparator(1).sample(levels, min(count, 70)))
        search.result()


class Tracking(Constant):
    def finish(self, tracker):
        assert_array_equal(tracker.result().n, HALF)
        result = tracker.run(comparator(1), 5000)
        assert result.ok.all()
        assert_allclose(result.value, VALUES, atol=0.05)


class Curve:
    def begin(self, kind):
        search = kind(levels=np.linspace(0, 1, 1001), channels=2)
        search.run(comparator(0), 20, trials=3)
        return search

    def finish(self, search):
        assert search.trips == 20
        result = search.run(comparator(1), 40, trials=50)
        assert_array_equal(result.trials.sum(axis=0), 2060)
        assert_allclose(result.location, VALUES, atol=0.02)

    def step(self, search):
        search.tell(search.ask() >= VALUES)
        search.run(comparator(1), 9, trials=2)


class Filter:
    def __init__(self, step):
        self.size = step

    def begin(self, kind):
        canceller = kind(3, step=self.size)
        canceller.update(U[:HALF], ECHO[:HALF])
        return canceller

    def finish(self, canceller):
        assert (canceller.n, canceller.step) == (HALF, self.size)
        # The first errors are small only if the last inputs were kept too.
        assert_allclose(canceller.update(U[HALF:], ECHO[HALF:]), 0, atol=1e-9)
        assert_allclose(canceller.coef, COEF)

    def step(self, canceller):
        canceller.update(U[:70], ECHO[:70])


class Regression:
    def run(self, estimator, samples, follows=None):
        sensor = binid.RecordedSensor(ECHO[samples] + 0.1 * NOISE[samples])
        return estimator.run(binid.Lagged(U[samples], 3), sensor, follows=follows)

    def begin(self, kind):
        estimator = kind(3, (-3, 3), rng=0)
        self.run(estimator, slice(HALF))
        return estimator

    def finish(self, estimator):
        assert_allclose(estimator.result().coef, COEF, atol=0.02)
        result = self.run(estimator, slice(HALF, None), follows=True)
        assert result.ok
        assert result.n == len(U) - 2
        assert_allclose(result.coef, COEF, atol=0.007)

    def step(self, estimator):
        estimator.tell(estimator.ask(U[:3]) >= U[:3] @ COEF)
        self.run(estimator, slice(70), follows=True)


STORIES = {
    "RobbinsMonro": Constant(0.5, gain=0.6, bounds=(0, 1)),
    "SelfTuning": Constant((0, 1), confidence=0.9999, rng=0),
    "Tracker": Tracking((0, 1), rng=0),
    "CurveSearch": Curve(),
    "MedianElimination": Search(),
    "OrderedSearch": Search(),
    "LMS": Filter(0.05),
    "NLMS": Filter(0.5),
    "SelfTuningRegression": Regression(),
}
each_class = pytest.mark.parametrize("name", STORIES)


@functools.cache
def saved(name):
    """The state that this version writes. Do not change it in place."""
    state = STORIES[name].begin(getattr(binid, name)).state()
    return {key: np.asarray(value) for key, value in state.items()}


def restore(name, state):
    return getattr(binid, name).from_state(state)


def restamped(name, state):
    """`state` with a checksum that fits it."""
    stamps = "kind", "checksum"
    return pack_state(name, **{key: value for key, value in state.items() if key not in stamps})


def test_every_class_with_a_state_has_a_story():
    assert set(STORIES) == {n for n in binid.__all__ if hasattr(getattr(binid, n), "state")}


@each_class
@pytest.mark.usefixtures("instruction_set")
def test_saved_state_opens_whole_and_goes_on(name):
    with np.load(FOLDER / f"{name}.npz") as file:
        estimator = restore(name, file)
    state = estimator.state()
    assert state["format"] == FORMAT
    assert_equal(pickle.loads(pickle.dumps(estimator)).state(), state)
    STORIES[name].finish(estimator)


@each_class
def test_foreign_or_newer_state_is_refused(name):
    for other in STORIES.keys() - {name}:
        with pytest.raises(ValueError, match=f"must come from {name}.*came from {other}"):
            restore(name, saved(other))
    for other in None, "state.npz", np.zeros(3), {}, {"weights": np.zeros(3)}:
        with pytest.raises((TypeError, ValueError), match="state must"):
            restore(name, other)
    with pytest.raises(ValueError, match=f"format {FORMAT + 1}.*upgrade"):
        restore(name, restamped(name, saved(name) | {"format": FORMAT + 1}))


@each_class
def test_damaged_state_is_refused(name):
    state = saved(name)
    for key, value in state.items():
        without = {other: state[other] for other in state.keys() - {key}}
        changes = [None, "text", 1j, [[1], [1, 1]], np.append(value, value.flat[0])]
        if key != "kind":
            changes.append(np.where(value == 5, 6, 5))
        for damaged in without, state | {"extra": 0}, *(state | {key: new} for new in changes):
            with pytest.raises(ValueError, match=r"^state (is damaged|must come|has format)"):
                restore(name, damaged)


def wild_states(state):
    """Copies of `state` with one entry missing, reshaped or holding wild numbers."""
    rng = np.random.default_rng(0)
    for key in sorted(state.keys() - {"kind", "format", "checksum"}):
        value = state[key]
        yield {other: state[other] for other in state.keys() - {key}}
        for reshaped in value.ravel()[:0], value[None], np.hstack([value, value]):
            yield state | {key: reshaped}
        for wild in WILD:
            yield state | {key: np.full(value.shape, wild)}
            entry = np.asarray(wild)
            if entry.dtype.kind == value.dtype.kind:
                entry = entry.astype(value.dtype)
            for _ in range(min(value.size - 1, 2)):
                yield state | {key: np.where(rng.random(value.shape) < 0.1, entry, value)}


@pytest.fixture
def watchdog():
    """Ends the process if a compiled loop hangs, which no exception could interrupt."""
    faulthandler.dump_traceback_later(300, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()


@each_class
@pytest.mark.usefixtures("watchdog")
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_wild_numbers_under_a_right_checksum_never_crash_or_hang(name):
    opened, refusals = 0, []
    for state in wild_states(saved(name)):
        try:
            estimator = restore(name, restamped(name, state))
        except ValueError as error:
            refusals.append(str(error))
            continue
        opened += 1
        with contextlib.suppress(ValueError):
            STORIES[name].step(estimator)
        estimator.state()
    assert opened > 0
    assert refusals
    assert [text for text in refusals if not re.match(r"state is damaged|\w+ must ", text)] == []


def in_two_threads(work, repeats):
    """How often `work` went through. The other times, the object said that it was busy."""
    barrier = threading.Barrier(2)

    def repeat(_):
        barrier.wait()
        done = 0
        for _ in range(repeats):
            try:
                work()
                done += 1
            except RuntimeError as error:
                if "in use" not in str(error):
                    raise
            time.sleep(0)
        return done

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            return sum(pool.map(repeat, range(2)))
    finally:
        sys.setswitchinterval(interval)


def regress(estimator):
    sensor = binid.RecordedSensor(ECHO[:500] + 0.1 * NOISE[:500])
    estimator.run(binid.Lagged(U[:500], 3), sensor)


# Work that is the same whichever thread does it, so that any order gives one state.
SHARED_WORK = {
    "RobbinsMonro": lambda estimator: estimator.tell([0, 1]),
    "SelfTuning": lambda estimator: estimator.tell([0, 1]),
    "Tracker": lambda tracker: tracker.tell([0, 1]),
    "CurveSearch": lambda search: search.tell([0, 1]),
    "MedianElimination": lambda search: search.tell(np.resize(U > 0, (501, 2))),
    "OrderedSearch": lambda search: search.run(binid.RecordedSensor(np.resize(U, (9, 2)))),
    "LMS": lambda canceller: canceller.update(U, ECHO),
    "NLMS": lambda canceller: canceller.update(U, ECHO),
    "SelfTuningRegression": regress,
}


@each_class
def test_two_threads_leave_what_one_would(name):
    shared, alone = restore(name, saved(name)), restore(name, saved(name))

    def work():
        restore(name, shared.state())
        SHARED_WORK[name](shared)

    done = in_two_threads(work, 40)
    for _ in range(done):
        SHARED_WORK[name](alone)
    assert done > 0
    assert_equal(shared.state(), alone.state())


if __name__ == "__main__":
    for name in sys.argv[1:]:
        np.savez_compressed(FOLDER / f"{name}.npz", **saved(name))
