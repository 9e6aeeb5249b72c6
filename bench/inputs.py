"""The forms in which users hold data, and the kinds of sensor that they bring."""

import numba
import numpy as np
from scipy import LowLevelCallable, stats

import binid

# Each keeps the shape.
FORMS = {
    "float64": lambda array: array,
    "float32": lambda array: array.astype(np.float32),
    "int16": lambda array: np.rint(array).astype(np.int16),
    "big-endian int16": lambda array: np.rint(array).astype(">i2"),
    "Fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "list": np.ndarray.tolist,
}


def masked(array):
    """With one entry in a hundred missing."""
    return np.ma.MaskedArray(array, np.random.default_rng(1).random(array.shape) < 0.01)


def normal(*shape):
    """Standard normal numbers. A length of None is left out."""
    return np.random.default_rng(0).standard_normal([n for n in shape if n is not None])


@numba.cfunc("int32(float64, intp, voidptr)")
def _hashed_comparator(threshold, channel, _):
    return (threshold * 7919.5 + channel * 0.618) % 2 - 1 <= threshold


def sensor_makers(channels):
    """For each kind of sensor, a function from a number of steps to one that makes it anew."""

    def simulated(_):
        noise, values = stats.laplace(), normal(channels) / 10
        return lambda: binid.SimulatedSensor(values, noise, rng=0)

    def drifting(steps):
        noise, values = stats.norm(), normal(steps, 1) / 10
        return lambda: binid.SimulatedSensor(values, noise, rng=0)

    def recorded(form):
        def make(steps):
            signal = form(3 * normal(steps, channels))
            return lambda: binid.RecordedSensor(signal)

        return make

    def in_python(steps):
        signal = normal(steps, channels)
        rows = list(signal) if channels else signal.tolist()

        def make():
            samples = iter(rows)
            return lambda threshold: next(samples) <= threshold

        return make

    def low_level(_):
        pointer = _hashed_comparator.ctypes
        return lambda: LowLevelCallable(pointer, signature="int (double, intptr_t, void *)")

    left_out = {"list"} if channels else {"list", "Fortran"}
    forms = {name: FORMS[name] for name in FORMS if name not in left_out} | {"masked": masked}
    return {
        "simulated": simulated,
        "simulated drift": drifting,
        **{f"recorded {name}": recorded(form) for name, form in forms.items()},
        "callable": in_python,
        "low-level": low_level,
    }
