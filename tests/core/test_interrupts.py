import signal
import time

import numpy as np
import pytest

from binid import Lagged, fit_binary, fit_curve


def long_curve_fit(rng):
    levels = np.linspace(-3, 3, 1000)
    bits = rng.normal(size=(1000, 1)) <= levels[:, None]
    return lambda: fit_curve(levels, np.broadcast_to(bits, (1000, 10_000)), lapse=0.01)


def long_regression(rng):
    u, bits = rng.normal(size=10**6), rng.random(10**6) < 0.5
    return lambda: fit_binary(Lagged(u, 400), 0, bits, scale=1)


@pytest.mark.parametrize("prepare", [long_curve_fit, long_regression])
def test_long_fits_stop_on_a_signal(prepare):
    call = prepare(np.random.default_rng(0))
    # A timer of processor time is unmoved by a busy machine.
    previous = signal.signal(signal.SIGPROF, signal.default_int_handler)
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    assert time.process_time() - start < 0.5
