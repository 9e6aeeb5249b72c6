"""`SelfTuningRegression` where its bank of filters works, and its tests of the model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import binid
from binid import Lagged, RecordedSensor, SelfTuningRegression, Status

MODES = "steady", "drift", "dithered"


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def coloured(rng, n, pole=0.9):
    return signal.lfilter([(1 - pole**2) ** 0.5], [1, -pole], rng.normal(size=n + 50))[50:]


def system(rng, dim, n, pole=0.0):
    """Rows of unit variance, and weights whose output has a deviation of 1/4."""
    X, coef = np.asarray(Lagged(coloured(rng, n + dim, pole), dim))[dim:], rng.normal(size=dim)
    return X, coef / (4 * np.std(X @ coef))


def fit(mode, X, y, rng, reach=1.0, **options):
    estimator = SelfTuningRegression(
        X.shape[1], (-reach, reach), drift=mode == "drift", rng=rng, **options
    )
    if mode == "dithered":
        levels = rng.uniform(-reach, reach, len(y))
        return estimator.update(X, levels, y <= levels)
    return estimator.run(X, RecordedSensor(y))


def told(X, y, noise, drift=0.0):
    """The sign-of-innovations Kalman filter, on runs in the first axis."""
    runs, _, dim = X.shape
    coef, covariance = np.zeros((runs, dim)), np.tile(np.eye(dim) / dim, (runs, 1, 1))
    for x, sample in zip(X.swapaxes(0, 1), y.T, strict=True):
        covariance += drift**2 * np.eye(dim)
        gain = np.vecdot(covariance, x[:, None])
        gain *= np.sqrt(2 / np.pi / (noise**2 + np.vecdot(gain, x)))[:, None]
        coef += np.sign(sample - np.vecdot(coef, x))[:, None] * gain
        covariance -= gain[:, :, None] * gain[:, None]
    return coef


def held(fits, coefs):
    pairs = zip(fits, coefs, strict=True)
    return np.mean([np.all((f.low <= c) & (c <= f.high) & np.isfinite(f.low)) for f, c in pairs])


@pytest.mark.parametrize("decibels", [0, 30, 60])
@pytest.mark.parametrize(("dim", "pole"), [(4, 0), (12, 0.9)])
def test_efficient_from_25_bits_a_weight(dim, pole, decibels):
    rng, noise = np.random.default_rng(0), 10 ** (-decibels / 20) / 4
    X, coefs = map(
        np.array, zip(*(system(rng, dim, 25 * dim, pole) for _ in range(80)), strict=True)
    )
    y, units = (
        np.vecdot(X, coefs[:, None]) + rng.normal(0, noise, X.shape[:2]),
        np.logspace(-9, 9, dim),
    )
    ours = [
        fit("steady", rows * units, out, rng).coef * units for rows, out in zip(X, y, strict=True)
    ]
    errors = np.linalg.norm([ours, told(X, y, noise)] - coefs, axis=2)
    assert np.median(errors[0]) < 1.6 * np.median(errors[1])
    assert rms(errors[0]) < 1.6 * rms(errors[1])


def test_hair_dryer(data):
    u, y = np.loadtxt(data / "systems/hair_dryer.csv", delimiter=",", skiprows=1)[:, -2:].T
    for seed in range(5):
        estimator = SelfTuningRegression(20, (0, 10), intercept=True, rng=seed)
        model = estimator.run(Lagged(u[:500], 20), RecordedSensor(y[:500]))
        assert rms((model.predict(Lagged(u, 20)) - y)[500:]) < 0.2 * y[500:].std()


@pytest.mark.parametrize("noise", [0.1, 0.01])
@pytest.mark.parametrize("codes", [1, 8, 10**6])
def test_given_thresholds_are_used_as_well_as_by_maximum_likelihood(codes, noise):
    rng, scale = np.random.default_rng(1), noise if codes == 1 else None
    fits, exact, coefs = [], [], []
    for _ in range(30):
        X, coef = system(rng, 4, 4000)
        levels = (2 * rng.integers(codes, size=4000) + 1) / codes - 1
        bits = X @ coef + rng.normal(0, noise, 4000) <= levels
        fits.append(SelfTuningRegression(4, (-1, 1), scale=scale).update(X, levels, bits))
        exact.append(binid.fit_binary(X, levels, bits, scale=scale).coef - coef)
        coefs.append(coef)
    assert rms([f.coef for f in fits] - np.array(coefs)) < 1.25 * rms(exact)
    assert held(fits, coefs) > 0.8


@pytest.mark.parametrize("before", [0, 3000])
def test_a_rig_that_rounds_the_threshold(before):
    rng = np.random.default_rng(2)
    X, coef = system(rng, 3, before + 3000)
    y, estimator = X @ coef + rng.normal(0, 0.02, len(X)), SelfTuningRegression(3, (-1, 1), rng=0)
    if before:
        estimator.run(X[:before], RecordedSensor(y))
        at_once = estimator.update(X[:1], 0, y[:1] <= 0)
        assert np.all(np.abs(at_once.coef - coef) < 3.5 * at_once.stderr)
    for x, sample in zip(X[before:], y[before:], strict=True):
        level = round(4 * estimator.ask(x)) / 4
        estimator.tell(sample <= level, threshold=level)
    result = estimator.result()
    assert result.ok
    assert np.all(np.abs(result.coef - coef) < 3.5 * result.stderr)
    assert result.stderr.max() < (5e-4 if before else 1.3e-3)


@pytest.mark.parametrize("options", [{}, {"intercept": True}])
def test_a_fixed_threshold_needs_the_scale(options):
    rng = np.random.default_rng(3)
    X, coef = system(rng, 3, 3000)
    level = 0.1 * len(options)
    bits = X @ coef + rng.normal(0, 0.1, 3000) <= level
    result = SelfTuningRegression(3, (-1, 1), **options).update(X, level, bits)
    assert result.has(Status.UNIDENTIFIED)
    assert "scale" in result.reason
    assert np.isnan(result.coef).all()


@pytest.mark.parametrize(("pace", "limit", "cover"), [(0, 1.45, 0.92), (0.02, 1.25, 0.85)])
def test_weights_that_walk(pace, limit, cover):
    rng, noise = np.random.default_rng(4), 0.01
    X, starts = map(np.array, zip(*(system(rng, 4, 2000, 0.7) for _ in range(150)), strict=True))
    paths = starts[:, None] + rng.normal(0, pace * noise, X.shape).cumsum(axis=1)
    y, coefs = np.vecdot(X, paths) + rng.normal(0, noise, X.shape[:2]), paths[:, -1]
    fits = [fit("drift", rows, out, rng) for rows, out in zip(X, y, strict=True)]
    assert rms([f.coef for f in fits] - coefs) < limit * rms(
        told(X, y, noise, pace * noise) - coefs
    )
    assert held(fits, coefs) > cover


@pytest.mark.parametrize("motion", [lambda t: t > 0.9, lambda t: t], ids=["jump", "ramp"])
def test_a_change_is_followed_with_drift_and_flagged_without(motion):
    rng, t = np.random.default_rng(5), np.linspace(0, 1, 5000)[:, None]
    following, steady, coefs = [], [], []
    for _ in range(20):
        (X, coef), change = system(rng, 4, 5000), rng.normal(0, 0.03, 4)
        y = np.vecdot(X, coef + motion(t) * change) + rng.normal(0, 0.02, 5000)
        following.append(fit("drift", X, y, rng))
        steady.append(fit("steady", X, y, rng))
        coefs.append(coef + change)
    assert held(following, coefs) >= 0.85
    for result, coef in zip(steady, coefs, strict=True):
        assert not result.ok or rms((result.coef - coef) / result.stderr) < 3


def offset(rng, n):
    X = rng.normal(1, 1, (n, 3))
    return X, X @ [0.5, -0.3, 0.2] + 0.3


def few_taps(rng, n):
    u = coloured(rng, n)
    return Lagged(u, 3), Lagged(u, 5) @ [0.3, 0.2, 0.2, 0.15, 0.1]


def long_delay(rng, n):
    u = coloured(rng, n)
    return Lagged(u, 3, delay=1), Lagged(u, 4) @ [0.3, 0.2, 0.2, 0.15]


def saturation(rng, n):
    X = rng.normal(size=(n, 2))
    return X, np.tanh(X @ [0.6, 0.8])


def sound(rng, n):
    X = Lagged(1 + coloured(rng, n), 3, delay=1)
    return X, X @ [0.5, -0.3, 0.2]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("rig", "hint"),
    [(offset, "intercept"), (few_taps, "taps"), (long_delay, "delay"), (saturation, "linear")],
)
def test_a_wrong_model_is_a_misfit(rig, hint, mode):
    rng, flagged = np.random.default_rng(6), 0
    for _ in range(10):
        X, y = rig(rng, 8000)
        result = fit(mode, X, y + rng.normal(0, 0.1, len(y)), rng, 3)
        flagged += result.status == Status.MISFIT and hint in result.reason
        assert np.isfinite(result.coef).all()
        assert result.ok or np.isnan(result.stderr).all()
    assert flagged >= 9


@pytest.mark.parametrize("mode", MODES)
def test_a_sound_model_is_seldom_flagged_and_its_intervals_hold(mode):
    rng, fits = np.random.default_rng(7), []
    for _ in range(200):
        X, y = sound(rng, 3000)
        fits.append(fit(mode, X, y + rng.normal(0, 0.1, len(y)), rng, 2))
    assert np.mean([f.ok for f in fits]) > 0.97
    assert held(fits, [np.array([0.5, -0.3, 0.2])] * 200) > 0.92


@pytest.mark.parametrize("mode", ["drift", "dithered"])
@pytest.mark.parametrize(("block", "reach"), [(20, 4), (500, 4), (None, 0.1)])
def test_uneven_noise_and_narrow_bounds_give_honest_errors_or_a_flag(mode, block, reach):
    rng, misled, n = np.random.default_rng(8), 0, 20_000
    for _ in range(10):
        level = np.repeat(1e-3 ** rng.random(n // block), block) if block else 1
        X, coef = Lagged(level * rng.normal(size=n), 8), rng.normal(0, 8**-0.5, 8)
        result = fit(mode, X, X @ coef + 0.05 * level * rng.normal(size=n), rng, reach)
        misled += result.ok and rms((result.coef - coef) / result.stderr) > 2
    assert misled <= 1


@pytest.mark.parametrize("block", [20, 500])
@pytest.mark.parametrize("follows", [False, True])
def test_drift_tells_whether_the_noise_follows_the_loudness(block, follows):
    rng, flagged, n = np.random.default_rng(13), 0, 6000
    for _ in range(20):
        level = np.repeat(1e-3 ** rng.random(n // block), block)
        X, coef = Lagged(level * rng.normal(size=n), 8), rng.normal(0, 8**-0.5, 8)
        noise = 0.05 * (level if follows else 0.1) * rng.normal(size=n)
        result = fit("drift", X, X @ coef + noise, rng, 4)
        flagged += result.has(Status.MISFIT) and "noise's size" in result.reason
    assert flagged >= 18 if follows else flagged <= 1


@pytest.mark.parametrize(("size", "most"), [(0.15, 2), (0.075, 6)])
def test_dithered_bits_show_a_late_jump(size, most):
    rng, misled = np.random.default_rng(14), 0
    for _ in range(40):
        (X, coef), change = system(rng, 4, 6000), rng.normal(0, size, 4)
        y = X @ coef + (np.arange(6000) >= 5820) * (X @ change) + rng.normal(0, 0.025, 6000)
        result = fit("dithered", X, y, rng)
        misled += result.ok and rms((result.coef - coef - change) / result.stderr) > 2.5
    assert misled <= most


@pytest.mark.parametrize("scale", [0.05, 0.2])
def test_a_wrong_scale_is_a_misfit(scale):
    rng = np.random.default_rng(9)
    X, coef = system(rng, 3, 5000)
    result = fit("dithered", X, X @ coef + rng.normal(0, 0.1, 5000), rng, scale=scale)
    assert result.has(Status.MISFIT)
    assert "scale" in result.reason


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dead", [[-9], [9], [-9, 9]], ids=["ones", "zeros", "coins"])
def test_a_channel_that_dies_is_not_ok(mode, dead):
    rng = np.random.default_rng(10)
    for _ in range(5):
        X, coef = system(rng, 4, 10_000)
        y = X @ coef + rng.normal(0, 0.02, 10_000)
        y[8000:] = rng.choice(dead, 2000)
        result = fit(mode, X, y, rng)
        assert result.has(Status.STUCK) if len(dead) == 1 else not result.ok


@pytest.mark.parametrize("mode", MODES[:2])
@pytest.mark.parametrize("reach", [0.5, 1.25])
def test_a_reversed_channel_is_not_usable_and_soon_named(mode, reach):
    rng, found = np.random.default_rng(12), {100: [], 400: []}
    for n in [100, 400] * 40:
        X, coef = system(rng, 4, n)
        found[n].append(fit(mode, X, X @ coef + rng.normal(0, 0.02, n), rng, reach, inverted=True))
    assert np.mean([result.status & ~Status.PARTIAL == 0 for result in found[100]]) <= 0.05
    assert np.mean([result.status == Status.REVERSED for result in found[400]]) >= 0.95


@pytest.mark.parametrize("n", [200, 400, 1000])
def test_the_intervals_of_a_short_run_allow_for_doubt_about_the_noise(n):
    rng, misses = np.random.default_rng(13), 0
    for _ in range(400):
        X, coef = system(rng, 4, n)
        result = fit("steady", X, X @ coef + rng.normal(0, 0.02, n), rng)
        misses += np.any((coef < result.low) | (coef > result.high))
    assert misses <= stats.binom.ppf(0.999, 400, 0.05)


@pytest.mark.parametrize("mode", MODES)
def test_a_time_stamp_as_a_column(mode):
    rng, t = np.random.default_rng(11), np.linspace(0, 30, 5000)
    y = 0.02 * t - 0.3 + rng.normal(0, 0.02, 5000)
    result = fit(mode, 1.7e9 + t[:, None], y, rng, intercept=True)
    assert result.ok
    assert abs(result.coef[0] - 0.02) < 3.5 * result.stderr[0] < 2e-3
    assert abs(result.intercept + 0.3 + 0.02 * 1.7e9) < 3.5 * result.intercept_stderr


@pytest.mark.parametrize("mode", MODES)
def test_cuts_of_a_record_with_two_inputs_equal_the_whole(mode, instruction_set):
    rng = np.random.default_rng(12)
    u, levels, coef = (
        rng.normal(size=(2000, 2)),
        rng.uniform(-2, 2, 2000),
        [0.5, 0.2, -0.3, 0.1, 0.4],
    )
    y = Lagged(u, (3, 2), delay=(0, 4)) @ coef + rng.normal(0, 0.1, 2000)

    def result(cuts):
        estimator = SelfTuningRegression(5, (-4, 4), drift=mode == "drift", intercept=True, rng=0)
        sensor = RecordedSensor(y)
        for cut in np.split(np.arange(2000), cuts):
            X, bits = Lagged(u[cut], (3, 2), delay=(0, 4)), y[cut] <= levels[cut]
            if mode == "dithered":
                estimator.update(X, levels[cut], bits, follows=True)
            else:
                estimator.run(X, sensor)
            estimator = pickle.loads(pickle.dumps(estimator))
        return estimator.result()

    cut = result([1, 3, 9, 50, 51, 700])
    binid.use_instruction_set(binid.instruction_sets()[-1])
    whole = result([])
    np.testing.assert_array_equal([cut.coef, cut.stderr], [whole.coef, whole.stderr])
    np.testing.assert_allclose(whole.coef, coef, atol=0.05)
    assert (whole.taps, whole.delay, whole.n) == ((3, 2), (0, 4), 1995)


def test_bad_arguments():
    estimator, X, bits = SelfTuningRegression(2, (-1, 1)), np.ones((3, 2)), [0, 1, 1]
    estimator.ask([1, 2])
    before = estimator.state()
    for message, call in [
        ("threshold must be finite", lambda: estimator.tell(1, threshold=np.nan)),
        ("threshold must be finite", lambda: estimator.update(X, [0, np.inf, 0], bits)),
        (r"threshold must have shape \(3,\)", lambda: estimator.update(X, [0, 1], bits)),
        (r"bits must have shape \(3,\)", lambda: estimator.update(X, 0, [0, 1])),
        ("bits must be 0 or 1", lambda: estimator.update(X, 0, [0, 1, 2])),
        ("same pandas index", lambda: estimator.update(pd.DataFrame(X), 0, pd.Series(bits)[::-1])),
        ("scale must", lambda: SelfTuningRegression(2, (-1, 1), scale=0)),
        ("scale must", lambda: SelfTuningRegression(2, (-1, 1), scale=3)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert estimator.state()["checksum"] == before["checksum"]
