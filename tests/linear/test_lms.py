import concurrent.futures
import gzip
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal

from binid import LMS, NLMS

# Where the default rule misses the aim of a test. docs/filters.md lists these under Limits.
KNOWN_MISSES = {
    "test_near_the_best_after_a_change_of_path[room-1-1]": "6 dB: quiet speech teaches little",
    "test_near_the_best_after_a_change_of_path[room-1-10]": "4 dB: quiet speech teaches little",
    "test_records_with_offsets_and_odd_units[False-hair_dryer]": "4 dB: the offset dominates x",
    "test_near_the_best_after_hiss[white-False-0.01]": "12 dB: the hiss could have taught more",
    "test_near_the_best_after_hiss[coloured-False-0.01]": "9 dB: the hiss could have taught more",
    "test_double_talk_is_little_disturbed[coloured-1]": "-6 dB: the weights follow the near end",
    "test_double_talk_is_little_disturbed[coloured-3]": "-4 dB: the weights follow the near end",
}


@pytest.fixture(autouse=True)
def _known_miss(request):
    if reason := KNOWN_MISSES.get(request.node.name):
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))


def echo(n, taps, gain=0.5, noise=1e-3, seed=0):
    rng = np.random.default_rng(seed)
    u, path = rng.normal(size=n), rng.normal(size=taps)
    path *= gain / np.linalg.norm(path)
    return u, np.convolve(u, path)[:n] + gain * noise * rng.normal(size=n), path


def misalignment(coef, path):
    return 20 * np.log10(np.linalg.norm(coef - path) / np.linalg.norm(path))


def through(path, u):
    return scipy.signal.oaconvolve(u, path)[: len(u)]


def decibels(signal):
    return 10 * np.log10(np.mean(signal**2))


def excess(taps, u, y, last):
    """The default's last errors over those of the best fixed regularisation, in dB."""
    choices = None, *taps * np.mean(u**2) * np.logspace(-8, 1, 10)
    left = [decibels(NLMS(taps, regularization=given).update(u, y)[-last:]) for given in choices]
    return left[0] - min(left[1:])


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


def talk_after_hiss(taps, hiss, pole=0, lead=8005):
    """Noise in y under a faint input, which then turns loud. The path starts late."""
    rng = np.random.default_rng(3)
    talk = scipy.signal.lfilter([np.sqrt(1 - pole**2)], [1, -pole], rng.normal(size=4000))
    u = np.r_[np.zeros(lead), talk] + hiss * rng.normal(size=lead + 4000)
    path = np.r_[0, 0, echo(1, taps - 2)[2]]
    return u, through(path, u) + 0.01 * rng.normal(size=len(u))


def default_rule(u, y, taps, step=0.5):
    """The manual's rule, sample by sample, without its restart."""
    rows = np.lib.stride_tricks.sliding_window_view(np.r_[np.zeros(taps - 1), u], taps)
    coef, errors, levels, last = np.zeros(taps), np.empty(len(u)), np.zeros(2), np.zeros(2)
    recent = plausible = reviewed = 0
    for start in range(0, len(u), 16):
        if start in (16, 32, 64, 128, 256) or (start and start % 512 == 0):
            period, reviewed = slice(reviewed, start), start
            e, predicted = errors[period], y[period] - errors[period]
            a, b = np.diff(e)[::2], np.diff(predicted)[::2]
            evidence = max(0, (a @ b) ** 2 / (a @ a) / (b @ b) - 4 / len(e))
            present = np.array([min(taps, start) * np.mean(u[period] ** 2), np.mean(predicted**2)])
            rate = max(0.5 * (present[0] > levels[0]), min((evidence * len(e) - 20) / 128, 0.9))
            levels += rate * (np.minimum(present, np.maximum(levels, last)) - levels)
            last, plausible = present, (0.2 + 100 * evidence) * (levels[1] + np.mean(e**2) / 2)
        block = slice(start, start + 16)
        for t, early in enumerate(y[block] - rows[block] @ coef, start):
            energy, errors[t] = rows[t] @ rows[t], y[t] - rows[t] @ coef
            delta = levels[0] ** 2 / energy * (recent + early**2 / 8) / plausible if start else 0
            coef = coef + step * errors[t] * rows[t] / (energy + delta)
        recent = (recent + np.mean(errors[block] ** 2)) / 2
    return errors


@pytest.mark.parametrize("taps", [5, 100])
def test_the_default_rule_is_the_manuals(taps, instruction_set):
    u, _, path = echo(5000, taps)
    u[3000:] *= 0.03
    y = through(path, u) * np.where(np.arange(5000) < 3500, 1, -1)
    y += 1e-3 * np.random.default_rng(1).normal(size=5000)
    assert_allclose(NLMS(taps).update(u, y), default_rule(u, y, taps), atol=1e-8)


def test_a_restart_gives_the_same_bits_however_it_is_cut(instruction_set):
    u, y = talk_after_hiss(21, 1e-6)
    canceller = NLMS(21)
    errors = list(canceller.update(u[:8000], y[:8000]))
    assert np.linalg.norm(canceller.coef) > 100
    for t in range(8000, 8040):
        errors.append(canceller.update(u[t], y[t]))
        assert canceller.coef.any() == (not 8005 <= t < 8016)
        canceller = pickle.loads(pickle.dumps(canceller))
    assert_array_equal(errors, NLMS(21).update(u, y)[:8040])


def test_weights_that_do_not_adapt_never_restart():
    u, y = talk_after_hiss(21, 1e-6)
    canceller = NLMS(21)
    canceller.update(u[:8000], y[:8000])
    coef = canceller.coef
    errors = canceller.update(u[8000:], y[8000:], adapt=False)
    assert_allclose(errors, (y - through(coef, u))[8000:], atol=1e-8)


@pytest.mark.parametrize(("of_u", "of_y"), [(100, 1), (1, 3e4), (1e-60, 1e60), (7e70, 1e-9)])
def test_units_do_not_matter(of_u, of_y):
    u, y = talk_after_hiss(32, 1e-4, pole=0.9)
    assert_allclose(NLMS(32).update(of_u * u, of_y * y) / of_y, NLMS(32).update(u, y), atol=1e-7)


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


@pytest.fixture(params=["white", "coloured", "line", "room"])
def rig(request):
    """An input of unit power, and two paths of unit length."""
    if request.param in ("white", "coloured"):
        pole, taps, n = (0, 64, 8000) if request.param == "white" else (0.9, 200, 40_000)
        (noise, _, path), other = echo(n, taps), echo(1, taps, seed=1)[2]
        talk = scipy.signal.lfilter([1], [1, -pole], noise)
    else:
        talk, lines = map(request.getfixturevalue, ["speech", "line_paths"])
        path, other = lines["D4"], lines["D5"]
    if request.param == "room":
        file = request.getfixturevalue("data") / "systems" / "rir_living_room.wav"
        room = scipy.signal.resample_poly(scipy.io.wavfile.read(file)[1].astype(float), 80, 441)
        path, other = room[:1024], np.r_[np.zeros(12), room[:1012]]
    return talk / talk.std(), path / np.linalg.norm(path), other / np.linalg.norm(other)


def noise_below(far, level):
    return far.std() * 10 ** (-level / 20) * np.random.default_rng(2).normal(size=len(far))


@pytest.mark.parametrize("level", [50, 25, 5])
def test_near_the_best_fixed_regularization_in_noise(rig, level):
    talk, path, _ = rig
    far = through(path, talk)
    assert excess(len(path), talk, far + noise_below(far, level), len(talk) // 2) < 3


@pytest.mark.parametrize(("input_gain", "path_gain"), [(1, 1), (1, 0.1), (1, 10), (0.03, 1)])
def test_near_the_best_after_a_change_of_path(rig, input_gain, path_gain):
    talk, path, other = rig
    u = np.r_[talk, input_gain * talk]
    far = np.r_[through(path, u)[: len(talk)], through(path_gain * other, u)[len(talk) :]]
    assert excess(len(path), u, far + noise_below(far, 55), len(talk) // 2) < 3


@pytest.mark.parametrize("heard", [True, False])
@pytest.mark.parametrize("at", [0, 20, 3000])
def test_a_click_in_u_does_not_stop_learning(rig, at, heard):
    talk, path, _ = rig
    u = talk + 1000 * (np.arange(len(talk)) == at)
    y = through(path, u if heard else talk) + noise_below(through(path, talk), 40)
    assert excess(len(path), u, y, len(talk) // 2) < 3


def test_a_click_that_swamps_the_sliding_sums_is_forgotten():
    u, _, path = echo(20_000, 32)
    u[1000] = 1e10
    canceller = NLMS(32)
    canceller.update(u, through(path, u) * np.where(np.arange(20_000) < 5000, -1, 1))
    assert misalignment(canceller.coef, path) < -60


def test_a_click_in_y_leaves_the_weights(rig):
    talk, path, _ = rig
    far = through(path, talk)
    y, cancellers = far + noise_below(far, 40), [NLMS(len(path)), NLMS(len(path))]
    cancellers[0].update(talk, y)
    cancellers[1].update(talk, y + 1000 * (np.arange(len(y)) == len(y) - 40))
    assert misalignment(cancellers[1].coef, cancellers[0].coef) < -40


def test_a_strong_long_path_under_coloured_input():
    noise, _, path = echo(80_000, 2048, gain=10)
    u = scipy.signal.lfilter([1], [1, -0.95], noise)
    far = through(path, u)
    assert excess(2048, u, far + noise_below(far, 40), 8000) < 3


@pytest.mark.parametrize("name", ["hair_dryer", "gas_furnace"])
@pytest.mark.parametrize("centred", [True, False])
def test_records_with_offsets_and_odd_units(table, name, centred):
    u, y = (table(name)[column] - centred * table(name)[column].mean() for column in "uy")
    assert excess(16, u, y, len(u) // 2) < 3


@pytest.mark.parametrize("hiss", [0, 1e-7, 1e-4, 1e-2])
@pytest.mark.parametrize("pole", [0, 0.99])
def test_a_long_pause_leaves_the_weights(hiss, pole):
    talk, _, path = echo(8000, 64)
    noises = scipy.signal.lfilter([1], [1, -pole], np.random.default_rng(2).normal(size=(2, 10**5)))
    quiet, noise = noises / noises.std() * [[hiss], [0.01]]
    u = np.r_[talk, quiet]
    canceller = NLMS(64)
    canceller.update(u, through(path, u) + np.r_[0 * talk, noise])
    assert misalignment(canceller.coef, path) < -30


@pytest.mark.parametrize("hiss", [1e-3, 1e-2])
@pytest.mark.parametrize("talk_first", [True, False])
def test_near_the_best_after_hiss(rig, talk_first, hiss):
    talk, path, _ = rig
    u = np.r_[talk_first * talk, np.zeros(50_000), talk]
    u += hiss * np.random.default_rng(1).normal(size=len(u))
    far = through(path, u)
    assert excess(len(path), u, far + noise_below(far, 30), len(talk)) < (3 if talk_first else 8)


@pytest.mark.parametrize("hiss", [0, 1e-7, 1e-4, 1e-2])
@pytest.mark.parametrize("offsets", [(0, 0), (1, 30)])
@pytest.mark.parametrize("taps", [8, 300])
def test_a_sudden_onset_gives_no_burst(taps, hiss, offsets):
    u, y = talk_after_hiss(taps, hiss, pole=0.9)
    u, y = u + 3 * hiss * offsets[0], y + 1e-3 * offsets[1]
    assert abs(NLMS(taps).update(u, y)[8000:]).max() < 2 * abs(y).max()


@pytest.mark.parametrize("loudness", [1, 3])
def test_double_talk_is_little_disturbed(rig, speech, loudness):
    talk, path, _ = rig
    u, near = np.tile(talk, 2), speech[::-1][: len(talk)].astype(float)
    far = through(path, u)
    near = np.r_[0 * talk, loudness * far.std() * near / near.std()]
    added = NLMS(len(path)).update(u, far + near) - near
    assert decibels(added[len(talk) :]) < decibels(near[len(talk) :]) - 7


@pytest.mark.parametrize("silence", ["u", "y"])
def test_learns_after_digital_silence(silence):
    u, y, path = echo(60_000, 16)
    {"u": u, "y": y}[silence][3000:50_000] = 0
    y[50_000:] = -through(path, u)[50_000:]
    canceller = NLMS(16)
    canceller.update(u, y)
    assert misalignment(canceller.coef, -path) < -60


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


def test_pandas_rows_with_different_labels_are_refused():
    pandas = pytest.importorskip("pandas")
    u, y = map(pandas.Series, echo(50, 3)[:2])
    assert_array_equal(NLMS(3).update(u, y), NLMS(3).update(u.to_numpy(), y.to_numpy()))
    with pytest.raises(ValueError, match="u and y must have the same pandas index"):
        NLMS(3).update(u, y[::-1])
    with pytest.raises(ValueError, match="y and adapt must have the same pandas index"):
        LMS(3, step=0.1).update(u.to_numpy(), y, adapt=(u > 0)[::-1])


@pytest.mark.parametrize("name", ["LMS", "NLMS", "NLMS-pauses"])
def test_released_filters_keep_their_weights_in_a_pause_and_learn_on(name):
    file = Path(__file__).parents[1] / "released" / "pickles" / f"{name}.pickle.gz"
    canceller = pickle.loads(pickle.loads(gzip.decompress(file.read_bytes()))[0])
    (u, y, path), before = echo(5000, 3), canceller.coef
    canceller.update(1e-4 * u, 0.01 * u[::-1])
    assert_allclose(canceller.coef, before, atol=0.05)
    canceller.update(u, y)
    assert misalignment(canceller.coef, path) < -50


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
