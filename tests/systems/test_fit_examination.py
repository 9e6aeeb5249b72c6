"""Errors and verdicts of `fit_binary` and `fit_system` on records that bend or break the model."""

import numpy as np
import pytest
from scipy import signal

from binid import Between, Lagged, Status, fit_binary, fit_system

N = 5000
SYSTEMS = {"FIR": ([0.8, -0.4, 0.3], [1.0]), "rational": ([0.3, 0.2], [1, -1.2, 0.5])}


def slow(rng, memory, n=N):
    return signal.lfilter([(1 - memory**2) ** 0.5], [1, -memory], rng.normal(size=n + 500))[500:]


NOISES = {
    "white": lambda rng, u: rng.normal(size=len(u)),
    "correlated": lambda rng, u: slow(rng, 0.9),
    "uneven with the input": lambda rng, u: rng.normal(size=N) * (0.3 + abs(u)),
    "uneven with the input's sign": lambda rng, u: rng.normal(size=N) * np.exp(u / 2),
    "uneven in time": lambda rng, u: rng.normal(size=N) * np.where(np.arange(N) > 0.7 * N, 2, 0.7),
    "heavy": lambda rng, u: rng.standard_t(3, N) / 1.7,
}


def fitted(
    kind, seed, *, noise="white", colour=0.0, output=None, spoil=None, level=None, n=N, **options
):
    rng = np.random.default_rng(seed)
    (b, a), u = SYSTEMS[kind], slow(rng, colour, n)
    v = signal.lfilter(b, a, u)
    y = (v if output is None else output(u, v)) + (0.3 * NOISES[noise](rng, u) if noise else 0)
    threshold = rng.uniform(-3, 3, n) * v.std() if level is None else level
    bits = y <= threshold
    if spoil:
        spoil(rng, bits)
    if kind == "FIR":
        return fit_binary(Lagged(u, 3), threshold, bits, **options)
    return fit_system(u, Between.from_bits(threshold, bits), 2, poles=2, **options)


@pytest.mark.parametrize("kind", SYSTEMS)
@pytest.mark.parametrize("noise", NOISES)
def test_errors_match_the_scatter_and_little_is_flagged(kind, noise):
    b, a = SYSTEMS[kind]
    colour = 0.9 * (noise == "correlated")
    fits = [fitted(kind, seed, noise=noise, colour=colour) for seed in range(75)]
    scores = [(fit.coef - np.r_[b, np.negative(a[1:])]) / fit.stderr for fit in fits if fit.ok]
    assert len(scores) >= 0.96 * len(fits)
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.3


def stick(start, stop, bit=None):
    def spoil(rng, bits):
        dead = bits[int(start * len(bits)) : int(stop * len(bits))]
        dead[:] = rng.random(len(dead)) < 0.5 if bit is None else bit

    return spoil


def late(lag):
    return lambda u, v: np.roll(v, lag)


FAULTS = {
    "lopsided noise": (
        {"noise": "uneven with the input's sign", "level": 0, "scale": 0.3},
        "uneven",
    ),
    "a sample late": ({"output": late(1)}, "lengthen the delay"),
    "early": ({"output": late(-5)}, "misaligned"),
    "far too late": ({"output": late(90)}, "lengthen the delay"),
    "an echo": ({"output": lambda u, v: v + 0.2 * np.roll(u, 30)}, "lag 30: add taps"),
    "an offset": ({"output": lambda u, v: v + 0.15}, "intercept=True"),
    "a dead end": ({"spoil": stick(0.9, 1, 0)}, "to 5000 disagree"),
    "coin flips at the end": ({"spoil": stick(0.9, 1)}, "to 5000 disagree"),
    "a dropout": ({"spoil": stick(0.4, 0.5, 1)}, "disagree"),
    "a change of gain": (
        {"output": lambda u, v: v * np.where(np.arange(N) < 3000, 1, 1.4)},
        "disagree",
    ),
    "coin flips": ({"spoil": stick(0, 1), "scale": 0.3}, "larger than the given scale"),
    "saturation": ({"output": lambda u, v: np.tanh(v)}, "curve"),
    "biasing noise": ({"noise": "uneven with the input", "level": 0, "scale": 0.3}, "uneven"),
}


@pytest.mark.parametrize("kind", SYSTEMS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_and_the_weights_are_kept(kind, fault):
    options, cause = FAULTS[fault]
    fits = [fitted(kind, seed, **options) for seed in range(20)]
    flagged = [fit for fit in fits if fit.has(Status.MISFIT)]
    assert len(flagged) >= 0.9 * len(fits)
    assert sum(cause in fit.reason for fit in flagged) >= 0.8 * len(fits)
    for fit in flagged:
        assert fit.p_value < 0.05
        assert np.isfinite(fit.coef).all()
        assert np.isnan(fit.stderr).all()


@pytest.mark.parametrize("kind", SYSTEMS)
@pytest.mark.parametrize(("level", "scale"), [(0, 0.3), (0.5, None)])
def test_noise_that_grows_with_the_signal_is_found_at_a_fixed_threshold(kind, level, scale):
    rng = np.random.default_rng(0)

    def louder(u, v):
        return v + 0.3 * rng.normal(size=N) * (0.5 + abs(v) / v.std())

    fits = [
        fitted(kind, seed, noise=None, output=louder, level=level, scale=scale)
        for seed in range(1, 21)
    ]
    assert sum(fit.has(Status.MISFIT) for fit in fits) >= 0.9 * len(fits)


@pytest.mark.parametrize("kind", SYSTEMS)
def test_a_long_record_is_examined_throughout(kind):
    assert fitted(kind, 0, n=400_000, spoil=stick(0.51, 0.52, 1)).status == Status.MISFIT


def test_a_short_dropout_among_many_rows_of_a_matrix():
    rng = np.random.default_rng(0)
    X, threshold = rng.normal(size=(300_000, 3)), rng.uniform(-2, 2, 300_000)
    bits = X @ [1, -0.5, 0.2] + rng.normal(0, 0.4, 300_000) <= threshold
    bits[152_000:155_000] = True
    assert "disagree" in fit_binary(X, threshold, bits).reason


def test_noise_that_wanders_is_not_ok():
    def wander(seed):
        return lambda u, v: v + 0.5 * slow(np.random.default_rng([seed, 1]), 0.9995)

    fits = [fitted("FIR", seed, output=wander(seed), intercept=True) for seed in range(20)]
    assert sum(fit.ok for fit in fits) <= 2


def test_bits_that_are_few_for_their_weights_give_no_errors():
    rng = np.random.default_rng(0)
    X, threshold = rng.normal(size=(500, 40)) / 6, rng.uniform(-2, 2, 500)
    fit = fit_binary(X, threshold, X.sum(axis=1) + rng.normal(0, 0.4, 500) <= threshold)
    assert fit.status == Status.UNFINISHED
    assert np.isfinite(fit.coef).all()
    assert np.isnan(fit.stderr).all()


def test_a_faint_tap_is_missed_in_no_long_record():
    def echo(u, v):
        return v + 0.02 * np.roll(u, 3)

    assert "lag 3" in fitted("FIR", 0, n=1_000_000, colour=0.9, output=echo).reason


def test_feedback_of_correlated_noise_is_not_ok():
    rng = np.random.default_rng(0)
    for _ in range(5):
        reference, noise = rng.normal(size=N), 0.5 * slow(rng, 0.8)
        # y = 0.8 u[t − 1] + noise, and u = reference − 0.5 y.
        y = signal.lfilter([0, 0.8], [1, 0.4], reference) + signal.lfilter([1], [1, 0.4], noise)
        assert fit_system(reference - 0.5 * y, y, 1, delay=1).status == Status.MISFIT
