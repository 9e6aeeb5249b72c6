"""Interrupts a run at random moments, and checks that it ends as an unbroken one would.

Usage: python interrupted_runs.py ESTIMATOR WORKERS COUNT. It is a script, so that a deadlock or a
stray signal cannot take the test session with it.
"""

import concurrent.futures
import contextlib
import ctypes
import faulthandler
import signal
import sys
import threading

import numpy as np
import scipy.stats

import binid

VALUES = np.linspace(-1, 1, 1000)
GRID = np.linspace(-2, 2, 64)


def simulated(channels=1000):
    return binid.SimulatedSensor(VALUES[:channels], scipy.stats.norm(), rng=0)


# The estimator, its sensor, and the steps of one run. A search runs until it is done.
STORIES = {
    "RobbinsMonro": lambda: (binid.RobbinsMonro(0, channels=1000, record=997), simulated(), [100]),
    "SelfTuning": lambda: (binid.SelfTuning((-3, 3), channels=40, rng=0), simulated(40), [100]),
    "OrderedSearch": lambda: (
        binid.OrderedSearch(GRID, epsilon=2e-4, delta=0.01, channels=40),
        simulated(40),
        [],
    ),
}


def interrupt(estimator, sensor, steps, workers, seconds):
    with contextlib.suppress(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, seconds)
        while True:
            estimator.run(sensor, *steps, workers=workers)


def assert_as_if_unbroken(name, estimator, sensor):
    unbroken, again, steps = STORIES[name]()
    unbroken.run(again, *[sensor.cursor] * len(steps))
    assert sensor.cursor == again.cursor > 0
    np.testing.assert_equal(estimator.state(), unbroken.state())


def main(name, workers, count):
    faulthandler.dump_traceback_later(200, exit=True)
    send = ctypes.CDLL(None)["raise"]  # unlike Python's, it leaves the handler to the next bytecode
    signal.signal(signal.SIGALRM, lambda *_: send(signal.SIGINT))
    estimator, sensor, steps = STORIES[name]()
    with concurrent.futures.ThreadPoolExecutor(2) as executor:
        for seconds in np.random.default_rng(0).uniform(1e-5, 0.006, int(count)):
            if not steps and estimator.done:
                assert_as_if_unbroken(name, estimator, sensor)
                estimator, sensor, steps = STORIES[name]()
            if workers == "executor":
                interrupt(estimator, sensor, steps, executor, 5 * seconds)
            else:
                interrupt(estimator, sensor, steps, int(workers), seconds)
                assert len(sys._current_frames()) == threading.active_count() == 1
            assert np.max(estimator.result().n) == sensor.cursor
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    estimator.run(sensor, *steps)
    assert_as_if_unbroken(name, estimator, sensor)


if __name__ == "__main__":
    main(*sys.argv[1:])
