import concurrent.futures
import io
import pickle

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal

from binid import LMS, NLMS


def echo(n, taps, gain=0.5, noise=1e-3, seed=0):
    rng = np.random.default_rng(seed)
    u, path = rng.normal(size=n), rng.normal(size=taps)
    path *= gain / np.linalg.norm(path)
    return u, np.convolve(u, path)[:n] + gain * noise * rng.normal(size=n), path


def misalignment(coef, path):
    return 20 * np.log10(np.linalg.norm(coef - path) / np.linalg.norm(path))


def one_by_one(u, y, adapt, coef, step_size):
    x, errors = np.zeros(len(coef)), np.empty(len(u))
    for t in range(len(u)):
        x = np.r_[u[t], x[:-1]]
        errors[t] = y[t] - x @ coef
        coef = coef + adapt[t] * step_size(x) * errors[t] * x
    return errors, coef


@pytest.mark.parametrize("taps", [1, 5, 16, 47, 300])
def test_against_the_textbook(taps, instruction_set):
    u, y, path = echo(1301, taps, noise=0.1)
    adapt = np.random.default_rng(1).random(1301) < 0.8
    for canceller, step_size in [
        (LMS(taps, step=0.1 / taps, coef=-path), lambda x: 0.1 / taps),
        (NLMS(taps, step=0.7, coef=-path, regularization=0.3), lambda x: 0.7 / (x @ x + 0.3)),
    ]:
        errors, coef = one_by_one(u, y, adapt, -path, step_size)
        assert_allclose(canceller.update(u, y, adapt=adapt), errors, atol=1e-10)
        assert_allclose(canceller.coef, coef, atol=1e-10)


@pytest.mark.parametrize("make", [lambda: NLMS(21), lambda: LMS(40, step=0.01)])
def test_any_cut_and_any_resumption_give_the_same_bits(make, instruction_set):
    u, y, _ = echo(6000, 21, gain=30)
    adapt = np.random.default_rng(1).random(6000) < 0.9
    whole, canceller = make(), make()
    expected = whole.update(u, y, adapt=adapt)
    errors = [canceller.update(u[t], y[t], adapt=adapt[t]) for t in range(40)]
    cuts = [40, 40, 48, 1072, 1075, 1088, 3136, 3137, 6000]
    for part in map(slice, cuts, cuts[1:]):
        errors.extend(canceller.update(u[part], y[part], adapt=adapt[part]))
        file = io.BytesIO()
        np.savez(file, **pickle.loads(pickle.dumps(canceller)).state())
        file.seek(0)
        canceller = type(canceller).from_state(np.load(file))
    assert_array_equal(errors, expected)
    assert_array_equal(canceller.coef, whole.coef)
    assert canceller.n == 6000


@pytest.mark.parametrize("taps", [64, 100])
def test_a_long_call_after_an_unfinished_block(taps, instruction_set):
    u, y, _ = echo(12_000, taps)
    canceller = NLMS(taps)
    errors = np.r_[canceller.update(u[:7], y[:7]), canceller.update(u[7:], y[7:])]
    assert_array_equal(errors, NLMS(taps).update(u, y, adapt=np.ones(12_000, bool)))


def test_int16_behaves_like_floats():
    u, y = (np.int16(6000 * signal) for signal in echo(3000, 32)[:2])
    assert_array_equal(NLMS(32).update(u, y) / 32768, NLMS(32).update(u / 32768, y / 32768))


@pytest.mark.parametrize("gain", [1e-4, 1, 30, 32768])
@pytest.mark.parametrize("taps", [8, 256])
def test_converges_for_any_strength_of_path(taps, gain):
    u, y, path = echo(2000 + 30 * taps, taps, gain)
    canceller = NLMS(taps)
    canceller.update(u, y)
    assert misalignment(canceller.coef, path) < -55


@pytest.mark.parametrize("hiss", [0, 1e-7, 1e-4])
@pytest.mark.parametrize("pole", [0, 0.99])
def test_near_end_noise_in_a_pause_does_no_harm(hiss, pole):
    talk, _, path = echo(8000, 64)
    noises = scipy.signal.lfilter([1], [1, -pole], np.random.default_rng(2).normal(size=(2, 10**5)))
    quiet, noise = noises / noises.std() * [[hiss], [0.01]]
    u = np.r_[np.zeros(100), quiet, talk, quiet]
    y = scipy.signal.lfilter(path, 1, u) + np.r_[np.zeros(100), noise, 0 * talk, noise]
    before, during, after = np.split([u, y], [100_100, 108_100], axis=1)
    canceller = NLMS(64)
    canceller.update(*before)
    assert np.linalg.norm(canceller.coef) < 0.5
    canceller.update(*during)
    assert misalignment(canceller.coef, path) < -100
    canceller.update(*after)
    assert misalignment(canceller.coef, path) < -30


def test_speech_through_a_line_and_ten_minutes_of_silence(speech, line_paths):
    path, u = line_paths["D2"], np.r_[speech, np.zeros(4_800_000, np.int16)]
    y = np.random.default_rng(0).integers(-50, 51, len(u)).astype(float)
    y[: len(speech) + 63] += np.convolve(speech, path)
    canceller = NLMS(64)
    for part in np.split([u, y], [len(speech)], axis=1):
        canceller.update(*part)
        assert misalignment(canceller.coef, path) < -30


def hum(n, harmonics, seed):
    """Of unit power, with a fundamental of 50 Hz at 8 kHz. Harmonic 0 is an offset."""
    phases = np.random.default_rng(seed).uniform(0, 1, len(harmonics))
    wave = np.cos(np.outer(np.arange(n), harmonics) * (np.pi / 80) + phases).sum(axis=1)
    return wave / np.sqrt(np.mean(wave**2))


@pytest.mark.parametrize("harmonics", [[0], [1], [8], [1, 2, 3, 5, 7]])
@pytest.mark.parametrize("taps", [5, 64, 300])
def test_hum_in_both_signals_teaches_nothing_in_a_pause(taps, harmonics, instruction_set):
    talk, _, path = echo(20_000, taps)
    u = np.r_[talk, np.zeros(10**5)] + 0.01 * hum(120_000, harmonics, 0)
    u += 1e-3 * np.random.default_rng(1).normal(size=len(u))
    y = np.convolve(u, path)[: len(u)] + 0.02 * hum(len(u), harmonics, 1)
    canceller = NLMS(taps)
    canceller.update(u[:70_007], y[:70_007])
    canceller = pickle.loads(pickle.dumps(canceller))
    canceller.update(u[70_007:], y[70_007:])
    assert misalignment(canceller.coef, path) < -24


def test_speech_is_cancelled_at_once_after_a_minute_of_hum(speech, line_paths):
    path, u = line_paths["D2"], np.r_[speech, np.zeros(480_000), speech[:16_000]]
    u += 10 * hum(len(u), [1, 2, 3, 5], 0)
    far, near = np.convolve(u, path)[: len(u)], 30 * hum(len(u), [1, 2, 3, 5], 1)
    left = NLMS(64).update(u, far + near) - near
    assert left[-16_000:].std() < 0.02 * far[-16_000:].std()


@pytest.mark.parametrize("pole", [0, 0.8])
def test_quiet_noise_is_still_learnt_from(pole):
    u, _, path = echo(200_000, 16)
    u = scipy.signal.lfilter([1], [1, -pole], u) * np.where(np.arange(len(u)) < 9000, 1, 0.03)
    y = np.convolve(u, path)[: len(u)] * np.where(np.arange(len(u)) < 9000, -1, 1)
    canceller = NLMS(16)
    canceller.update(u, y)
    assert misalignment(canceller.coef, path) < -60


@pytest.mark.parametrize(
    "quiet",
    [
        lambda noise: noise + 0.5,
        lambda noise: noise + hum(len(noise), [1], 0),
        lambda noise: 1.0 * (noise > 0),
        lambda noise: np.resize(noise[:160], len(noise)),
    ],
    ids=["offset", "hum", "two levels", "repeated"],
)
def test_quiet_input_that_is_not_only_hum_is_learnt_from(quiet):
    u, _, path = echo(200_000, 16)
    u = np.r_[u[:9000], 0.04 * quiet(u[9000:])]
    y = np.convolve(u, path)[: len(u)] * np.where(np.arange(len(u)) < 30_000, -1, 1)
    canceller = NLMS(16)
    canceller.update(u, y)
    assert misalignment(canceller.coef, path) < -60


def test_a_huge_last_sample_is_refused_and_spoils_nothing():
    canceller = NLMS(4)
    with pytest.raises(ValueError, match="rescaled"):
        canceller.update(1e200, 0.0)
    assert canceller.update(1.0, 2.0) == 2


def test_a_failed_call_changes_nothing():
    u, y, _ = echo(3000, 32)
    for canceller, spoilt, message in [
        (LMS(32, step=0.1), u, r"diverged at index \d+.*step=0.1"),
        (NLMS(32), np.where(np.arange(3000) == 2999, np.nan, u), "u must be finite.*2999"),
        (NLMS(32), u * 1e200, "rescaled"),
    ]:
        canceller.update(u[:5], y[:5])
        before = canceller.state()
        with pytest.raises(ValueError, match=message):
            canceller.update(spoilt, y)
        np.testing.assert_equal(canceller.state(), before)
        twin = type(canceller).from_state(before)
        assert_array_equal(canceller.update(u[:40], y[:40]), twin.update(u[:40], y[:40]))


def test_threads_take_turns():
    u, y, _ = echo(20_000, 16)
    shared, alone = NLMS(16), NLMS(16)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(shared.update, [u] * 8, [y] * 8))
    alone.update(np.tile(u, 8), np.tile(y, 8))
    assert_array_equal(shared.coef, alone.coef)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: NLMS(0), "taps must be"),
        (lambda: NLMS(2**40), "taps must be at most"),
        (lambda: NLMS(2, step=2), "step must be"),
        (lambda: LMS(2, step=1, coef=[1]), r"coef must have shape \(2,\)"),
        (lambda: NLMS(2).update([1, 2], [1]), r"y must have shape \(2,\)"),
        (lambda: NLMS(2).update([1, 2], [1, 2], adapt=[1, 2]), "adapt must be"),
        (lambda: NLMS(2).update([1, 2], [1, np.inf]), "y must be finite.*index 1"),
        (lambda: LMS.from_state(NLMS(2).state()), "must come from LMS"),
        (lambda: NLMS.from_state(NLMS(2).state() | {"taps": 99}), "damaged"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
