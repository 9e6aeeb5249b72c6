"""Dynamic systems through one comparator."""

import ctypes
import functools
import pickle
from collections.abc import Iterator

import numba
import numpy as np
import scipy.signal
import scipy.stats

import binid
from bench.harness import Case
from bench.inputs import FORMS, masked


def record(n, dim):
    rng = np.random.default_rng(0)
    X = binid.Lagged(np.round(300 * rng.normal(size=n + dim - 1)), dim)
    rows = np.lib.stride_tricks.sliding_window_view(X.u, dim)[:, ::-1].copy()
    return X, rows, X @ rng.normal(0, 0.003 / dim**0.5, dim) + rng.normal(0, 0.05, len(X.u))


def estimator(dim, reach=5, **options):
    return binid.SelfTuningRegression(dim, (-reach, reach), rng=0, **options)


def python_sensor(y):
    samples = iter(y.tolist())
    return lambda threshold: next(samples) <= threshold


@numba.cfunc("int32(float64, CPointer(float64))")
def next_bit(threshold, tape):
    tape[0] += 1
    return tape[int(tape[0])] <= threshold


def low_level_sensor(y):
    tape = np.r_[0, y].ctypes.data_as(ctypes.c_void_p)
    return scipy.LowLevelCallable(next_bit.ctypes, tape, "int (double, void *)")


def run(n, dim=13, form=np.asarray, sensor=binid.RecordedSensor, **options):
    lagged, rows, y = record(n, dim)
    X, y = (lagged, y) if form is binid.Lagged else (form(rows), y[lagged.first :])
    return lambda: estimator(dim, **options).run(X, sensor(y))


def stream(n, dim, block, lagged):
    X, rows, y = record(n, dim)
    blocks = [
        binid.Lagged(X.u[start : start + block], dim) if lagged else rows[start : start + block]
        for start in range(0, n, block)
    ]

    def call():
        fit, sensor = estimator(dim), binid.RecordedSensor(y if lagged else y[X.first :])
        for part in blocks:
            fit.run(part, sensor)

    return call


def ask_and_tell(n, form, rounded=False):
    X, rows, y = record(n, 13)
    samples = list(zip(form(rows), y[X.first :].tolist(), strict=True))

    def call():
        fit = estimator(13)
        for x, sample in samples:
            level = round(fit.ask(x), 1) if rounded else fit.ask(x)
            fit.tell(sample <= level, threshold=level if rounded else None)

    return call


def update(n, form=np.asarray, **options):
    X, rows, y = record(n, 13)
    levels, rows = np.random.default_rng(1).uniform(-3, 3, n), form(rows)
    return lambda: estimator(13, **options).update(rows, levels, y[X.first :] <= levels)


def track(n, channels=None, workers=1, **options):
    y = np.random.default_rng(0).normal(0, 0.01, (n // (channels or 1), channels or 1))
    y = y if channels else y[:, 0]
    tracker = functools.partial(binid.Tracker, (-1, 1), channels=channels, rng=0, **options)
    return lambda: tracker().run(binid.RecordedSensor(y), len(y), workers=workers)


def track_by_hand(n):
    y = np.random.default_rng(0).normal(0, 0.01, n).tolist()

    def call():
        tracker = binid.Tracker((-1, 1), rng=0)
        for sample in y:
            tracker.tell(sample <= tracker.ask())

    return call


def pickling_tracker(channels):
    return lambda: pickle.loads(pickle.dumps(binid.Tracker((-1, 1), channels=channels, rng=0)))


def trained(dim):
    (X, _, y), fit = record(2000 + 20 * dim, dim), estimator(dim)
    fit.run(X, binid.RecordedSensor(y))
    return fit


def rig(taps, answer):
    u = binid.periodic_input(taps)
    return functools.partial(binid.PeriodicSensor(answer, u), np.zeros(len(u)))


def regression_cases() -> Iterator[Case]:
    noise = scipy.stats.norm(0, 0.01)
    runs = {
        "Lagged": {"form": binid.Lagged},
        "intercept": {"intercept": True},
        "simulated": {"sensor": lambda y: binid.SimulatedSensor(y[:, None], noise, rng=0)},
        "masked samples": {"sensor": lambda y: binid.RecordedSensor(masked(y))},
        "Python sensor": {"sensor": python_sensor},
        "low-level sensor": {"sensor": low_level_sensor},
        "drift": {"drift": True},
        "narrow bounds": {"reach": 0.2},
        "1 weight": {"dim": 1},
        "3 weights": {"dim": 3},
        "45 weights": {"dim": 45},
    } | {name: {"form": form} for name, form in FORMS.items()}
    for name, options in runs.items():
        yield Case(f"run, {name}", functools.partial(run, **options), "sample", 110, 17_000)
    for dim, block, lagged in ((13, 160, True), (13, 160, False), (45, 160, True), (45, 960, True)):
        name = f"run, {dim} weights in blocks of {block}, {'Lagged' if lagged else 'array'}"
        call = functools.partial(stream, dim=dim, block=block, lagged=lagged)
        yield Case(name, call, "sample", block, 9600)
    for name, form in FORMS.items():
        call = functools.partial(ask_and_tell, form=form)
        yield Case(f"ask and tell, {name}", call, "sample", 110, 1700)
    for name, form in FORMS.items():
        yield Case(f"update, {name}", functools.partial(update, form=form), "sample", 110, 5000)
    rounding = functools.partial(ask_and_tell, form=np.asarray, rounded=True)
    yield Case("ask and tell, rounded thresholds", rounding, "sample", 110, 1700)
    for name, options in {"scale": {"scale": 0.05}, "drift": {"drift": True}}.items():
        yield Case(f"update, {name}", functools.partial(update, **options), "sample", 110, 5000)
    for name, options in {
        "one channel": {},
        "37 channels": {"channels": 37},
        "two workers": {"channels": 37, "workers": 2},
        "with history": {"channels": 37, "record": True},
    }.items():
        yield Case(f"Tracker.run, {name}", functools.partial(track, **options), "step", 111, 18_500)
    yield Case("Tracker, ask and tell", track_by_hand, "step", 110, 1700)
    yield Case("Tracker, set up and pickle", pickling_tracker, "channel", 1, 3100)
    for name, prepare in {
        "result": lambda fit: fit.result,
        "state": lambda fit: fit.state,
        "from_state": lambda fit: functools.partial(type(fit).from_state, fit.state()),
    }.items():
        # A size counts the entries of the covariance.
        yield Case(name, lambda n, f=prepare: f(trained(round(n**0.5))), "entry", 9, 2025)


def cases() -> Iterator[Case]:
    yield from regression_cases()
    yield Case("periodic_input", lambda n: lambda: binid.periodic_input(n), "tap", 5, 19_000)
    for name, answer in {
        "bool": lambda sample, threshold: sample <= threshold,
        "NumPy's bool": lambda sample, threshold: np.True_,
        "int": lambda sample, threshold: 1,
    }.items():
        call = lambda n, answer=answer: rig(n // 2, answer)  # noqa: E731
        yield Case(f"PeriodicSensor, {name}", call, "phase", 8, 512)
