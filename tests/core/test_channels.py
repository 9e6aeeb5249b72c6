"""Channels of any shape give the numbers of the flat run, in that shape."""

import concurrent.futures
import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import binid

SHAPE, STEPS = (3, 2, 7), 200
RNG = np.random.default_rng(0)
VALUES, FLAGS = RNG.uniform(-1, 1, SHAPE), RNG.random(SHAPE) < 0.2
SAMPLES = VALUES + RNG.normal(0, 0.2, (STEPS, *SHAPE))
GRID = np.linspace(-1, 1, 4)


def flat(array):
    return array.reshape(*array.shape[: -len(SHAPE)], -1)


def shaped(array):
    return array


ESTIMATORS = {
    "RobbinsMonro": lambda form, **common: binid.RobbinsMonro(
        form(VALUES / 2), gain=form(VALUES + 2), bounds=(form(VALUES - 1), 2), record=7, **common
    ),
    "SelfTuning": lambda form, **common: binid.SelfTuning(
        (-2, form(VALUES + 1)), confidence=form(VALUES / 9 + 0.8), record=7, rng=0, **common
    ),
    "Tracker": lambda form, **common: binid.Tracker((-2, form(VALUES + 1)), rng=0, **common),
    "OrderedSearch": lambda form, **common: binid.OrderedSearch(
        GRID, epsilon=form(VALUES / 9 + 0.3), delta=0.2, **common
    ),
}


def simulated(form, value):
    channels = form(VALUES).shape
    scale = form(VALUES + 1) / 5
    return binid.SimulatedSensor(value, stats.norm(), scale=scale, channels=channels, rng=0)


SENSORS = {
    "simulated": lambda form: simulated(form, form(VALUES)),
    "drifting": lambda form: simulated(form, form(np.asfortranarray(SAMPLES))),
    "spreading": lambda form: binid.SimulatedSensor(0.3, stats.norm(), rng=0),
    "recorded": lambda form: binid.RecordedSensor(form(SAMPLES)),
    "Fortran": lambda form: binid.RecordedSensor(form(np.asfortranarray(SAMPLES, np.float32))),
    "cropped": lambda form: binid.RecordedSensor(form(np.tile(SAMPLES, 2)[..., :7])),
    "masked": lambda form: binid.RecordedSensor(form(np.ma.masked_greater(SAMPLES, 0.9))),
}


def run(estimator, sensor, form, workers=1, by_call=False):
    made = ESTIMATORS[estimator](form, channels=form(VALUES).shape, inverted=form(FLAGS))
    source = pickle.loads(pickle.dumps(SENSORS[sensor](form)))
    if estimator == "OrderedSearch":
        levels, _ = made.ask()
        made.tell(source.sample(levels, 1))
        steps = []
    else:
        made.tell(source(made.ask()), threshold=made.ask())
        steps = [STEPS - 1]
    made = pickle.loads(pickle.dumps(made))
    return made.run((lambda level: source(level)) if by_call else source, *steps, workers=workers)


def assert_shaped(result, expected):
    for field in dataclasses.fields(result):
        value, wanted = getattr(result, field.name), getattr(expected, field.name)
        if dataclasses.is_dataclass(value):
            assert_shaped(value, wanted)
        elif isinstance(value, np.ndarray):
            assert value.shape[-len(SHAPE) :] == SHAPE
            assert_array_equal(flat(value), wanted, err_msg=field.name)


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_shape_gives_the_flat_run(estimator, sensor):
    expected = run(estimator, sensor, flat)
    with concurrent.futures.ThreadPoolExecutor(2) as executor:
        for workers in 1, 3, executor:
            assert_shaped(run(estimator, sensor, shaped, workers), expected)
    if estimator != "OrderedSearch":  # a callable cannot tell a search that a recording has ended
        assert_shaped(run(estimator, sensor, shaped, by_call=True), expected)


def test_estimate_takes_the_shape_of_its_sensor():
    assert binid.estimate(SENSORS["recorded"](shaped), (-2, 2)).reason.shape == SHAPE


@pytest.mark.parametrize("executor", [False, True])
def test_a_schedule_has_time_in_front_of_the_channels(executor):
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        found, expected = (
            binid.RobbinsMonro(0, channels=form(VALUES).shape).run(
                SENSORS["simulated"](form),
                STEPS,
                step=form(abs(np.asfortranarray(SAMPLES))),
                workers=pool if executor and form is shaped else 1,
            )
            for form in (shaped, flat)
        )
    assert_shaped(found, expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: binid.RobbinsMonro(flat(VALUES), channels=SHAPE), r"start.*\(3, 2, 7\)"),
        (lambda: binid.RobbinsMonro(0, channels=SHAPE).tell(flat(FLAGS)), r"bit.*\(3, 2, 7\)"),
        (lambda: binid.RobbinsMonro(0, channels=(3, 0)), "channels must"),
        (lambda: binid.SimulatedSensor(VALUES, stats.norm()), "pass channels="),
        (lambda: binid.SimulatedSensor(VALUES.T, stats.norm(), channels=SHAPE), "value must"),
        (lambda: binid.estimate(binid.RecordedSensor(SAMPLES), (0, 1), channels=42), "channels=42"),
        (lambda: binid.RecordedSensor(SAMPLES)(VALUES.T), "threshold must"),
        (
            lambda: binid.RecordedSensor(np.where(VALUES[2, 1, 4] == VALUES, np.nan, SAMPLES))(0),
            r"index \(0, 2, 1, 4\)",
        ),
    ],
)
def test_a_wrong_shape_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_options_with_other_pandas_indexes_are_refused():
    first, second = pd.Series([1, 2], index=["a", "b"]), pd.Series([1, 2], index=["b", "a"])
    with pytest.raises(ValueError, match="start and gain must have the same pandas index"):
        binid.RobbinsMonro(first, gain=second, channels=2)
    with pytest.raises(ValueError, match="value and scale must have the same pandas index"):
        binid.SimulatedSensor(first, stats.norm(), scale=second)
