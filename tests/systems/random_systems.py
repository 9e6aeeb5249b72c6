"""Stable systems for the tests and the benchmarks of `fit_system`."""

import numpy as np
import scipy.signal


def impulse_response(b, a):
    return scipy.signal.lfilter(b, a, np.arange(800) == 0)


def random_system(rng, order, sharp=False):
    """Of unit gain for white input. A sharp one has two pairs of poles at a radius of 0.96–0.99."""
    poles = [rng.uniform(-0.9, 0.95)] * (order % 2)
    for pair in range(order // 2):
        radius = rng.uniform(0.96, 0.99) if sharp and pair < 2 else rng.uniform(0.3, 0.95)
        poles += list(radius * np.exp(np.array([1j, -1j]) * rng.uniform(0.05, 3)))
    b, a = rng.normal(size=order), np.poly(poles).real
    return b / np.linalg.norm(impulse_response(b, a)), a
