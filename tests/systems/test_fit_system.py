import csv
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, signal, special, stats

from binid import Between, Lagged, Status, fit_binary, fit_system

from .random_systems import impulse_response, random_system

B, A, COEF = [0, 0.3, 0.2], [1, -1.2, 0.5], np.array([0.3, 0.2, 1.2, -0.5])
ORDERS = {"taps": 2, "poles": 2, "delay": 1}


def record(n=3000, noise=0.3, seed=0):
    """It begins in the middle of a run."""
    rng = np.random.default_rng(seed)
    u = rng.normal(size=n + 50)
    return u[50:], signal.lfilter(B, A, u)[50:] + rng.normal(0, noise, n)


def dithered(y, seed=0, reach=2.0):
    threshold = y.mean() + y.std() * np.random.default_rng([seed, 1]).uniform(-reach, reach, len(y))
    return Between.from_bits(threshold, y <= threshold)


def quantised(y):
    edges = y.mean() + y.std() * np.array([-1, 0, 1])
    return Between.from_codes(np.searchsorted(edges, y), edges)


def clipped(y):
    top = np.quantile(y, 0.6)
    return Between(np.minimum(y, top), np.where(y < top, y, np.inf))


def gapped(y):
    return np.ma.masked_array(y, np.arange(len(y)) % 3 == 0)


def error(y, predicted):
    return np.linalg.norm(y - predicted) / np.linalg.norm(y - y.mean())


@pytest.mark.parametrize("sensor", [np.asarray, gapped, dithered, quantised, clipped])
@pytest.mark.parametrize("n", [3000, 40_000])
def test_every_sensor_finds_the_system(sensor, n):
    u, y = record(n)
    fit = fit_system(u, sensor(y), **ORDERS)
    assert (fit.ok, fit.taps, fit.poles, fit.delay) == (True, 2, 2, 1)
    assert np.all(abs(fit.coef - COEF) < 4 * fit.stderr)
    assert abs(fit.scale - 0.3) < 4 * fit.scale_stderr < 0.1


def test_analog_output_gives_least_squares():
    u, y = record(400)

    def residual(point):
        a, start = np.r_[1, -point[2:4]], np.arange(400) == 2
        response = signal.lfilter(np.r_[0, point[:2]], a, u) + signal.lfilter(point[4:6], a, start)
        return (response + point[6] - y)[2:]

    found = optimize.least_squares(residual, np.r_[COEF, 0, 0, 0], method="lm", xtol=1e-12)
    cov = np.linalg.inv(found.jac.T @ found.jac) * 2 * found.cost / (398 - 7)
    fit = fit_system(u, y, **ORDERS, intercept=True)
    assert_allclose([*fit.coef, fit.intercept], found.x[[0, 1, 2, 3, 6]], atol=1e-4)
    assert_allclose(fit.cov, cov[:4, :4], rtol=5e-3)
    assert fit.intercept_stderr == pytest.approx(cov[6, 6] ** 0.5, rel=5e-3)
    assert fit.log_likelihood == pytest.approx(
        stats.norm.logpdf(found.fun, 0, fit.scale).sum(), abs=0.05
    )


@pytest.mark.parametrize("scale", [None, 0.3])
def test_without_poles_it_is_fit_binary(scale):
    rng = np.random.default_rng(0)
    u, threshold = rng.normal(3, 1, (3000, 2)), rng.uniform(-1, 5, 3000)
    lagged = Lagged(u, (2, 1), delay=(0, 4))
    bits = lagged @ [0.5, -0.3, 0.4] + rng.normal(0, 0.3, 3000) <= threshold
    plain = fit_binary(lagged, threshold, bits, intercept=True, scale=scale)
    seen = Between.from_bits(threshold, bits)
    fit = fit_system(u, seen, (2, 1), delay=(0, 4), intercept=True, scale=scale)
    for name in (
        "coef",
        "intercept",
        "scale",
        "cov",
        "intercept_stderr",
        "scale_stderr",
        "high",
        "n",
    ):
        assert_allclose(getattr(fit, name), getattr(plain, name), rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("order", [1, 3, 6])
def test_exact_values_give_the_exact_system(order):
    (b, a), u = signal.butter(order, 0.3), record(500)[0]
    fit = fit_system(u[9:], signal.lfilter(b, a, u)[9:], order + 1, poles=order)
    assert fit.ok
    assert_allclose(fit.to_ba(), [b, a], atol=1e-8)


@pytest.mark.parametrize(("sharp", "share"), [(False, 0.1), (True, 0.2)])
def test_random_systems_come_near_cramer_rao(sharp, share):
    ratios = []
    for seed in range(30):
        rng, order = np.random.default_rng(seed), 4 + seed % 3 if sharp else 1 + seed % 6
        (b, a), u = random_system(rng, order, sharp), rng.normal(size=5000)
        v, threshold = signal.lfilter(b, a, u), rng.uniform(-2, 2, 5000)
        seen = Between.from_bits(threshold, v + rng.normal(0, 0.2, 5000) <= threshold)
        fit, z = fit_system(u, seen, order, poles=order), (threshold - v) / 0.2
        rows = np.asarray(
            Lagged(signal.lfilter([1], a, u), order, output=signal.lfilter([1], a, v), poles=order)
        )
        weights = np.exp(2 * stats.norm.logpdf(z) - special.log_ndtr(z) - special.log_ndtr(-z))
        bound = (
            0.2 * np.trace(np.linalg.solve(rows.T * weights @ rows, rows.T @ rows / 5000)) ** 0.5
        )
        miss = impulse_response(*fit.to_ba()) - impulse_response(b, a)
        ratios.append(np.linalg.norm(miss) / bound)
    assert np.median(ratios) <= 1.25
    assert np.mean(np.array(ratios) > 2) <= share


@pytest.mark.parametrize(("n", "workers"), [(5000, 1), (5000, 2), (30_000, 1)])
def test_orders_and_delay_are_chosen(n, workers):
    u, y = record(n)
    ranges = {"taps": range(1, 4), "poles": range(4), "delay": range(3)}
    fit = fit_system(u, dithered(y), **ranges, workers=workers)
    assert (fit.ok, fit.taps, fit.poles, fit.delay) == (True, 2, 2, 1)


@pytest.mark.parametrize("options", [ORDERS, {"taps": 20, "smooth": True}])
def test_threads_share_a_long_record_and_change_nothing(options):
    u, y = record(30_000 if "smooth" in options else 200_000)
    one, two = (fit_system(u, dithered(y), **options, workers=count) for count in (1, 2))
    assert_array_equal([*two.coef, *two.stderr, two.p_value], [*one.coef, *one.stderr, one.p_value])


def test_each_input_gets_its_own_lags():
    (u, y), other = record(), np.random.default_rng(1).normal(0, 100, 3000)
    both, y = np.c_[u, other], y + signal.lfilter([0, 0, 0, 0, 0.004], A, other)
    fit = fit_system(both, quantised(y), range(1, 4), poles=2, delay=(1, range(6)))
    assert (fit.ok, fit.taps, fit.delay) == (True, (2, 1), (1, 4))
    assert np.all(abs(fit.coef - np.insert(COEF, 2, 0.004)) < 4 * fit.stderr)
    b, a = fit.to_ba()
    assert_allclose(fit.predict(both), signal.lfilter(b[0], a, u) + signal.lfilter(b[1], a, other))


@pytest.mark.filterwarnings("ignore::scipy.signal.BadCoefficients")  # of any delay
def test_the_model_goes_into_scipy():
    u, y = record()
    fit = pickle.loads(pickle.dumps(fit_system(u, y, **ORDERS, intercept=True)))
    assert_allclose(fit.predict(u), signal.lfilter(*fit.to_ba(), u) + fit.intercept)
    assert_allclose(fit.predict(u), signal.dlsim((*fit.to_ba(), 1), u)[1][:, 0] + fit.intercept)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("gain", "unit"), [(1e-9, 1e9), (1e150, 1e-100)])
def test_units_and_offsets_change_nothing(gain, unit):
    u, y = record()
    plain = fit_system(u, dithered(y), **ORDERS, intercept=True)
    moved = fit_system(gain * (u + 1e5), dithered(unit * (y - 1e4)), **ORDERS, intercept=True)
    factors = [gain / unit] * 2 + [1, 1]
    assert_allclose(
        [moved.coef * factors, moved.stderr * factors], [plain.coef, plain.stderr], 1e-4
    )
    # A prediction begins at the operating point, not with a step of 1e5.
    assert_allclose(moved.predict(gain * (u + 1e5)) / unit + 1e4, plain.predict(u), atol=0.2)


def test_an_integrator_is_fitted_and_stays_stable():
    for seed in range(6):
        u, noise = np.random.default_rng(seed).normal(size=(2, 2000))
        y = signal.lfilter([0.1], np.poly([1.0002, 0.6]), u)
        fit = fit_system(u, y + 0.1 * noise, 1, poles=2)
        assert abs(np.roots(fit.to_ba()[1])).max() < 1
        assert fit.has(Status.AT_BOUND)
        assert error(y, fit.predict(u)) < 0.3


CURVES = {
    "straight": lambda x: x,
    "soft": lambda x: np.tanh(1.5 * x),
    "bent": lambda x: x + 0.3 * x * x,
}


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    ("first", "last"),
    [("soft", "straight"), ("bent", "straight"), ("straight", "soft"), ("soft", "bent")],
)
def test_hammerstein_and_wiener(first, last, intercept):
    def system(u):
        return CURVES[last](signal.lfilter(B, A, CURVES[first](u - 4 * intercept))) + 7 * intercept

    u, fresh, noise = np.random.default_rng(0).normal(size=(3, 5000))
    u, fresh = u + 4 * intercept, fresh + 4 * intercept
    seen = dithered(system(u) + 0.1 * noise, reach=3)
    curves = {"input_curve": 4 * (first != "straight"), "output_curve": 4 * (last != "straight")}
    fit = fit_system(u, seen, **ORDERS, intercept=intercept, **curves)
    assert error(system(fresh), fit.predict(fresh)) < 0.06
    by_hand = fit.output_curve(signal.lfilter(*fit.to_ba(), fit.input_curve(fresh))) + fit.intercept
    assert_allclose(by_hand[99:], fit.predict(fresh)[99:])
    assert fit_system(u, seen, **ORDERS, intercept=intercept).status == Status.MISFIT


def test_smooth_taps_beat_free_ones_and_claim_no_errors():
    taps, gains = 0.85 ** np.arange(40) * np.cos(0.4 * np.arange(40)), []
    for seed in range(4):
        u, noise = np.random.default_rng(seed).normal(size=(2, 800))
        seen = dithered(signal.lfilter(taps, 1, u) + 0.5 * noise + 3, seed)
        smooth, free = (
            fit_system(u, seen, 40, intercept=True, smooth=flag) for flag in (True, False)
        )
        gains.append(np.linalg.norm(free.coef - taps) / np.linalg.norm(smooth.coef - taps))
        assert smooth.ok
        assert np.isnan(smooth.stderr).all()
        assert np.isinf(smooth.low).all()
        assert_allclose([smooth.scale, smooth.intercept], [0.5, 3], atol=0.15)
    assert np.median(gains) > 1.5


@pytest.mark.parametrize("smooth", [False, True])
def test_records_that_cannot_tell(smooth):
    (u, y), threshold = record(), np.random.default_rng(1).uniform(-2, 2, 3000)
    model = {"taps": 12, "smooth": True} if smooth else ORDERS
    for seen, options, status in [
        (Between.from_bits(0, y <= 0), {}, Status.UNIDENTIFIED),
        (Between.from_bits(0.5, y <= 0.5), {"intercept": True}, Status.UNIDENTIFIED),
        (Between.from_bits(threshold[::-1], y <= threshold), {}, Status.UNIDENTIFIED),
        (Between.from_bits(threshold, y > threshold), {}, Status.REVERSED),
        (Between.from_bits(threshold, y < 99), {}, Status.STUCK),
        (np.ma.masked_all(3000), {}, Status.UNIDENTIFIED),
    ]:
        fit = fit_system(u, seen, **model, **options)
        assert fit.status == status
        assert fit.reason
        assert np.isnan(fit.coef).all()


def test_what_the_thresholds_identify():
    u, y = record(noise=0.1)
    assert fit_system(u, quantised(y), **ORDERS, output_curve=3).status == Status.UNIDENTIFIED
    barely = np.random.default_rng(1).choice([0.5, 0.500001], 3000)
    seen = Between.from_bits(barely, y <= barely)
    assert fit_system(u, seen, **ORDERS, intercept=True).status == Status.UNIDENTIFIED
    for threshold, options in (
        (0, {"scale": 0.1}),
        (0.5, {}),
        (0.5, {"scale": 0.1, "intercept": True}),
        (barely, {"scale": 0.1, "intercept": True}),
    ):
        fit = fit_system(u, Between.from_bits(threshold, y <= threshold), **ORDERS, **options)
        assert np.all(abs(fit.coef - COEF) < 4 * fit.stderr)


def test_too_little_noise_or_input():
    u, y = record(noise=0)
    fit = fit_system(u, dithered(y), **ORDERS)
    assert fit.status == Status.SEPARATED
    assert_allclose(fit.coef, COEF, atol=0.01)
    assert fit_system(u, y, 3, poles=3, delay=1).has(Status.NOT_UNIQUE)
    twice = fit_system(np.c_[u, u], record()[1], **ORDERS)
    assert twice.status == Status.NOT_UNIQUE
    assert_array_equal(np.isinf(twice.stderr), [1, 1, 1, 1, 0, 0])
    assert fit_system(0 * u, record()[1], **ORDERS).has(Status.NOT_UNIQUE)
    assert fit_system(u[:7], y[:7], **ORDERS).status == Status.UNIDENTIFIED


def test_a_record_that_begins_in_silence():
    u, noise = np.random.default_rng(0).normal(size=(2, 60_000))
    u[:30_000] = 0
    fit = fit_system(u, dithered(signal.lfilter(B, A, u) + 0.3 * noise), **ORDERS)
    assert np.all(abs(fit.coef - COEF) < 4 * fit.stderr)


def test_memory_does_not_grow_with_the_weights():
    u, y = record(100_000)
    seen = dithered(y)
    fit_system(u[:999], y[:999], **ORDERS)  # imports SciPy's modules
    tracemalloc.start()
    fit_system(u, seen, 30, poles=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * u.nbytes


def test_between():
    inf, masked = np.inf, np.ma.masked
    for seen, low, high in [
        (Between([1, masked, 2], [1, 3, inf]), [1, -inf, 2], [1, 3, inf]),
        (Between(-inf, [1, 2]), [-inf, -inf], [1, 2]),
        (Between.from_bits([1, 2, 3], [1, 0, masked]), [-inf, 2, -inf], [1, inf, inf]),
        (Between.from_codes([0, 1, 2, masked], [5, 7]), [-inf, 5, 7, -inf], [5, 7, inf, inf]),
        (Between.from_codes(np.uint8([255]), np.arange(255)), [254], [inf]),
    ]:
        assert_array_equal([seen.low, seen.high], [low, high])


SERIES = pd.Series([0.0, 1, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Between([0, 2], [1, 1]), "low must be at most high; got 2.0 at index 1"),
        (lambda: Between([0, 0], [1, np.nan]), "high must be finite .* nan at index 1"),
        (lambda: Between([np.inf], [np.inf]), "low must be finite or -inf"),
        (lambda: Between([0, 0], [1, 1, 1]), r"high must have shape \(2,\)"),
        (lambda: Between.from_bits([0, 1], [0, 1, 1]), r"threshold must have shape \(3,\)"),
        (lambda: Between.from_codes([0, 3], [1, 2]), "from 0 to 2.* got 3 at index 1"),
        (lambda: Between.from_codes([0], [1, 1]), "strictly increasing; got 1.0 at index 1"),
        (lambda: Between.from_bits(SERIES, SERIES[::-1]), "same pandas index"),
        (lambda: fit_system(SERIES, Between.from_bits(0, SERIES[::-1]), 1), "same pandas index"),
        (lambda: fit_system(SERIES, SERIES[::-1], 1), "same pandas index"),
        (lambda: fit_system([0, np.nan], [0, 1], 1), "u must be finite; got nan at index 1"),
        (lambda: fit_system([0, 1], [0, np.nan], 1), "seen must be finite .* at index 1"),
        (lambda: fit_system([0, 1], Between([0], [1]), 1), "as many samples as u, 2; got 1"),
        (lambda: fit_system(SERIES, SERIES, 2, delay=2), "u must be longer"),
        (lambda: fit_system(SERIES, SERIES, (1, 1)), "each of the 1 columns"),
        (lambda: fit_system(SERIES, SERIES, range(3)), "taps must be a range"),
        (lambda: fit_system(SERIES, SERIES, 1, poles=99), "poles must come to at most 32"),
        (lambda: fit_system(SERIES, SERIES, 1, poles=1, smooth=True), "smooth must be False"),
        (lambda: fit_system(SERIES, SERIES, 1, input_curve=1), "u must take at least 3 values"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def held_out_fit(data, name, samples, sensor, **model):
    u, y = np.loadtxt(data / "systems" / f"{name}.csv", delimiter=",", skiprows=1).T
    fit = fit_system(u[:samples], sensor(y[:samples]), intercept=True, **model)
    return 100 * (1 - error(y[samples:], fit.predict(u)[samples:]))


def test_the_hair_dryer(data):
    def fit(sensor):
        return held_out_fit(data, "hair_dryer", 500, sensor, taps=2, poles=2, delay=3)

    assert np.median([fit(lambda y, seed=seed: dithered(y, seed)) for seed in range(15)]) >= 83
    assert min(fit(quantised), fit(clipped)) >= 84


def test_the_gas_furnace(data):
    def fit(sensor):
        return held_out_fit(data, "gas_furnace", 200, sensor, taps=3, poles=2, delay=3)

    ones = [fit(lambda y, seed=seed: dithered(y, seed)) for seed in range(15)]
    assert np.median(ones) >= fit(np.asarray) - 3


@pytest.mark.parametrize(("n", "decibels"), [(300, -11), (1000, -15)])
def test_a_line_echo_path(data, n, decibels):
    with open(data / "systems" / "g168_echo_paths.csv") as table:
        rows = [row for row in csv.DictReader(table) if row["model"] == "D2"]
    taps, errors = np.array([float(row["coefficient"]) * float(row["gain"]) for row in rows]), []
    for seed in range(7):
        u, noise = np.random.default_rng(seed).normal(size=(2, n + 63))
        y = signal.lfilter(taps, 1, u) + 0.3 * np.linalg.norm(taps) * noise
        fit = fit_system(u, dithered(y, seed), 64, smooth=True)
        errors.append(np.linalg.norm(fit.coef - taps) / np.linalg.norm(taps))
    assert 20 * np.log10(np.median(errors)) <= decibels


def test_a_slow_system_keeps_its_poles_and_a_drift_gets_none():
    ranges = {"taps": range(1, 3), "poles": range(4), "intercept": True}
    for seed in range(3):
        rng = np.random.default_rng(seed)
        u, noise = np.repeat(rng.uniform(2, 7, 60), 25), rng.normal(size=500)
        for a, drift in (np.poly([0.98, 0.98]), 0), (np.array([1, -0.6]), 1):
            v = signal.lfilter([a.sum()], a, u)[500:]
            y = v[:500] + v.std() * (0.01 * noise + drift * np.linspace(-0.3, 0.3, 500))
            predicted = fit_system(u[500:1000], y, **ranges).predict(u[500:])
            assert error(v[500:], predicted[500:]) < 0.1


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("bits", [False, True])
def test_an_output_that_ignores_the_input_tells_no_poles(bits, seed):
    u, noise = np.random.default_rng(seed).normal(size=(2, 2000))
    seen = Between.from_bits(0, noise <= 0) if bits else noise
    fit = fit_system(u, seen, **ORDERS, scale=1 if bits else None)
    assert fit.has(Status.NOT_UNIQUE)
    assert "too little to tell poles" in fit.reason
    assert not np.isfinite(fit.stderr[2:]).any()


@pytest.mark.parametrize("level", [0, 0.1, 7])
@pytest.mark.parametrize("poles", [0, 2])
def test_a_constant_input_leaves_the_others_alone(level, poles):
    u, y = record()
    both, orders = np.c_[u, np.full(len(u), level)], {"poles": poles, "delay": 1, "intercept": True}
    fit, alone = fit_system(both, y, 2, **orders), fit_system(u, y, 2, **orders)
    assert fit.has(Status.NOT_UNIQUE)
    assert_array_equal(fit.coef[2:4], 0)
    assert_allclose(fit.predict(both)[50:], alone.predict(u)[50:], atol=1e-2)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("code", [9.9e37, -1e300])
def test_an_overload_code_among_the_thresholds_changes_nothing(code, intercept):
    u, y = record()
    threshold = np.random.default_rng(1).uniform(-2, 2, len(y))
    threshold[1234] = code
    bits = y <= threshold
    fit, expected = (
        fit_system(u, Between.from_bits(threshold, given), **ORDERS, intercept=intercept)
        for given in (bits, np.ma.masked_where(threshold == code, bits))
    )
    assert fit.ok
    assert np.all(abs(fit.coef - expected.coef) < 0.1 * expected.stderr)
    assert_allclose([fit.scale, fit.intercept], [expected.scale, expected.intercept], atol=2e-3)


@pytest.mark.parametrize("seed", range(4))
def test_without_noise_the_smallest_exact_orders_are_chosen(seed):
    u, y = record(1000, 0, seed)
    fit = fit_system(u, y, range(1, 5), poles=range(5), delay=range(3))
    assert (fit.ok, fit.taps, fit.poles, fit.delay) == (True, 2, 2, 1)


def test_a_pole_that_may_be_an_integrator_is_at_the_bound():
    rng, flagged = np.random.default_rng(0), 0
    for _ in range(40):
        u = rng.normal(size=300)
        flagged += fit_system(u, u.cumsum() + rng.normal(0, 2, 300), 1, poles=1).has(
            Status.AT_BOUND
        )
    assert flagged >= 36
    slow = signal.lfilter([1], [1, -0.995], u) + rng.normal(0, 0.1, 300)
    assert fit_system(u, slow, 1, poles=1).ok


@pytest.mark.parametrize("sensor", [np.asarray, dithered])
@pytest.mark.parametrize("lines", [1, 2])
def test_each_steady_sine_tells_two_weights(sensor, lines):
    u = np.sin(np.outer([0.3, 0.9][:lines], np.arange(3100))).sum(axis=0)
    y = signal.lfilter(B, A, u)[100:] + np.random.default_rng(0).normal(0, 0.3, 3000)
    fit = fit_system(u[100:], sensor(y), **ORDERS)
    assert fit.has(Status.NOT_UNIQUE) == (lines == 1)
    assert np.all(abs(fit.coef - COEF) < 4 * fit.stderr)


@pytest.mark.parametrize("onset", [0, 100])
def test_a_step_tells_the_poles_by_its_transient(onset):
    u = np.arange(1000) >= onset
    y = signal.lfilter([0.3], A, u) + np.random.default_rng(0).normal(0, 0.01, 1000)
    fit = fit_system(u * 1.0, y, 1, poles=2)
    assert fit.ok
    assert np.all(abs(fit.coef - [0.3, 1.2, -0.5]) < 4 * fit.stderr)


@pytest.mark.parametrize("huge", [1e18, 9.9e37, np.finfo(float).max])
@pytest.mark.parametrize("sensor", [dithered, quantised, clipped])
def test_a_huge_end_is_an_open_one(sensor, huge):
    u, y = record()
    seen = sensor(y)
    fit = fit_system(u, Between(seen.low.clip(-huge), seen.high.clip(None, huge)), **ORDERS)
    assert fit.ok
    assert_allclose(fit.coef, fit_system(u, seen, **ORDERS).coef, 1e-9)


def test_a_masked_bit_needs_no_threshold():
    seen = Between.from_bits([1, np.nan, 2], np.ma.masked_array([1, 1, 0], [0, 1, 0]))
    assert_array_equal([seen.low, seen.high], [[-np.inf, -np.inf, 2], [1, np.inf, np.inf]])


def test_inputs_in_another_order_are_refused():
    u, y = record()
    frame = pd.DataFrame({"heat": u, "fan": u[::-1]})
    system = fit_system(frame, y, **ORDERS)
    regression = fit_binary(frame, 0, y <= 0, scale=1)
    assert_allclose(system.predict(frame), fit_system(frame.values, y, **ORDERS).predict(frame))
    for call in system.predict, system.input_curve, regression.predict:
        with pytest.raises(ValueError, match="order"):
            call(frame[["fan", "heat"]])
