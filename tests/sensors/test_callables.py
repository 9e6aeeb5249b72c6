import ctypes

import cffi
import numpy as np
import pytest
from scipy import LowLevelCallable

import binid

SIGNAL = np.random.default_rng(0).normal(size=(50, 6))
EXPECTED = binid.RobbinsMonro(0, channels=6).run(binid.RecordedSensor(SIGNAL), 50).value


def comparator(codes=None):
    cursors = [0] * 6

    def read(threshold, channel=0, _=None):
        step = cursors[channel]
        cursors[channel] += 1
        return (codes or {}).get((step, channel), int(SIGNAL[step, channel] <= threshold))

    return read


def with_ctypes(function, channel_type=ctypes.c_ssize_t):
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_double, channel_type, ctypes.c_void_p)
    return LowLevelCallable(prototype(function))


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    "wrap",
    [
        with_ctypes,
        lambda function: with_ctypes(function, ctypes.c_int),
        lambda function: LowLevelCallable(
            cffi.FFI().callback("int(double, intptr_t, void *)", function)
        ),
    ],
)
def test_low_level_sensors(wrap, workers):
    result = binid.RobbinsMonro(0, channels=6).run(wrap(comparator()), 50, workers=workers)
    assert np.array_equal(result.value, EXPECTED)


def test_a_low_level_sensor_of_one_channel_gets_its_user_data():
    value = ctypes.c_double(0.25)
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_double, ctypes.c_void_p)
    read = prototype(lambda threshold, data: ctypes.c_double.from_address(data).value <= threshold)
    sensor = LowLevelCallable(read, ctypes.cast(ctypes.pointer(value), ctypes.c_void_p))
    assert binid.RobbinsMonro(0).run(sensor, 1000).value == pytest.approx(0.25, abs=1e-3)
    with pytest.raises(ValueError, match="signature"):
        binid.RobbinsMonro(0, channels=2).run(sensor, 1)


def test_low_level_codes_for_no_answer_and_error():
    estimator = binid.RobbinsMonro(0, channels=6, record=True)
    with pytest.raises(ValueError, match="error code -5 on channel 4"):
        estimator.run(with_ctypes(comparator({(3, 1): -1, (20, 4): -5})), 50)
    result = estimator.result()
    assert result.n.tolist() == [21, 20, 21, 21, 20, 20]
    assert np.argwhere(result.history.bits < 0).tolist() == [[3, 1], [20, 4], [20, 5]]


@pytest.mark.parametrize("fault", [OSError, KeyboardInterrupt])
def test_a_run_goes_on_after_its_sensor_raises(fault):
    rows = iter([*SIGNAL[:17], None, *SIGNAL[17:]])

    def sensor(thresholds):
        if (row := next(rows)) is None:
            raise fault
        return row <= thresholds

    estimator = binid.RobbinsMonro(0, channels=6)
    with pytest.raises(fault):
        estimator.run(sensor, 50, workers=2)
    assert estimator.result().n.tolist() == [17] * 6
    assert np.array_equal(estimator.run(sensor, 33).value, EXPECTED)


def test_a_subclass_that_changes_the_call_is_called():
    class Flipped(binid.RecordedSensor):
        def __call__(self, threshold):
            return ~super().__call__(threshold)

    result = binid.RobbinsMonro(0, channels=6, inverted=True).run(Flipped(SIGNAL), 50)
    assert np.array_equal(result.value, EXPECTED)


@pytest.mark.parametrize("sensor", [SIGNAL, lambda _: 2, lambda _: None, lambda _: [True, False]])
def test_bad_sensors(sensor):
    with pytest.raises((TypeError, ValueError), match="sensor"):
        binid.RobbinsMonro(0).run(sensor, 5)
