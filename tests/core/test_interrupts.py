"""Ctrl-C stops a call soon, and loses nothing."""

import concurrent.futures
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.stats

from binid import Lagged, RobbinsMonro, SimulatedSensor, fit_binary, fit_curve

pytestmark = [
    pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers"),
    pytest.mark.usefixtures("no_collection"),
]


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


@pytest.mark.parametrize(
    ("estimator", "workers", "count"),
    [
        ("RobbinsMonro", 2, 400),
        ("RobbinsMonro", 1, 200),
        ("RobbinsMonro", "executor", 100),
        ("SelfTuning", 3, 200),
        ("OrderedSearch", 2, 200),
    ],
)
def test_going_on_after_many_interrupts_equals_an_unbroken_run(estimator, workers, count):
    script = Path(__file__).with_name("interrupted_runs.py")
    subprocess.run([sys.executable, script, estimator, str(workers), str(count)], check=True)


def test_an_executor_falls_idle_soon_after_an_interrupt():
    sensor, rule = SimulatedSensor(0, scipy.stats.norm(), rng=0), RobbinsMonro(0, channels=64)
    previous = signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    with concurrent.futures.ThreadPoolExecutor(2) as executor:
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        with pytest.raises(KeyboardInterrupt):
            rule.run(sensor, 10**13, workers=executor)
        stopped = time.process_time()
    signal.signal(signal.SIGALRM, previous)
    assert time.process_time() - stopped < 1  # the whole run would take days
    assert np.all(rule.result().n == sensor.cursor)
