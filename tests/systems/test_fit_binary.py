import concurrent.futures
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, signal, special, stats

from binid import Lagged, Status, fit_binary, fit_curve

SHAPES = {"normal": stats.norm, "logistic": stats.logistic}
UNBOUNDED = Status.SEPARATED | Status.UNIDENTIFIED
COEF = np.array([1, -0.5, 0.2])


def record(n=600, noise=0.4, model="normal", seed=0):
    rng = np.random.default_rng(seed)
    X, threshold = rng.normal(size=(n, 3)), rng.uniform(-2, 2, n)
    return X, threshold, X @ COEF + noise * getattr(rng, model)(size=n) <= threshold


def check_maximum(fit, X, threshold, bits, model, scale, obeyed=True):
    """Newton's step in (coef, scale), from plain NumPy, vanishes; its matrix gives the errors."""
    sign, z = 2.0 * bits - 1, (threshold - X @ fit.coef) / fit.scale
    log_p = SHAPES[model].logcdf(sign * z)
    if model == "normal":
        ratio = np.sqrt(2 / np.pi) / special.erfcx(-sign * z / np.sqrt(2))
        curvature = ratio * (ratio + sign * z)
    else:
        ratio, curvature = special.expit(-sign * z), stats.logistic.pdf(z)
    rows = -(X if scale else np.c_[X, z]) / fit.scale
    covariance = np.linalg.inv(rows.T * curvature @ rows)
    errors = np.sqrt(np.diag(covariance))
    assert np.all(np.abs(covariance @ (sign * ratio @ rows)) < 1e-4 * errors)
    if obeyed:
        assert fit.ok
        assert_allclose(np.r_[fit.stderr, fit.scale_stderr][: len(errors)], errors, rtol=2e-3)
        assert_allclose(
            fit.cov, covariance[: len(fit.cov), : len(fit.cov)], atol=4e-3 * errors.max() ** 2
        )
    assert fit.log_likelihood == pytest.approx(log_p.sum(), rel=1e-8)


@pytest.mark.parametrize("model", SHAPES)
@pytest.mark.parametrize("scale", [None, 0.4])
@pytest.mark.parametrize("n", [61, 100_003])
def test_reaches_the_maximum(instruction_set, model, scale, n):
    arguments = record(n, model=model)
    check_maximum(fit_binary(*arguments, model=model, scale=scale), *arguments, model, scale)


@pytest.mark.parametrize("model", SHAPES)
@pytest.mark.parametrize("scale", [None, 1e-3])
@pytest.mark.parametrize("n", [2000, 60_000])
def test_one_flipped_bit_at_high_snr(instruction_set, model, scale, n):
    X, threshold, bits = record(n, 1e-3)
    bits[np.argmax(X @ COEF - threshold)] = True
    fit = fit_binary(X, threshold, bits, model=model, scale=scale)
    check_maximum(fit, X, threshold, bits, model, scale, obeyed=False)
    assert not fit.ok or np.all(np.abs(fit.coef - COEF) < 4 * fit.stderr)


def test_standard_errors_match_the_scatter():
    fits = [fit_binary(*record(1500, seed=seed)) for seed in range(200)]
    scores = [np.r_[(f.coef - COEF) / f.stderr, (f.scale - 0.4) / f.scale_stderr] for f in fits]
    assert_allclose(np.std(scores, axis=0), 1, atol=0.15)


def test_a_constant_is_a_response_curve():
    _, threshold, bits = record()
    fit, curve = fit_binary(np.ones(600), threshold, bits), fit_curve(threshold, bits)
    assert_allclose([fit.coef[0], fit.scale], [curve.location, curve.scale], rtol=1e-9)


def test_lagged_equals_its_matrix_and_hands_over_to_scipy():
    rng = np.random.default_rng(0)
    u = signal.lfilter([1], [1, -0.9], rng.normal(0, 300, 60_000)).astype(np.int16)
    lagged, taps = Lagged(u, 12, delay=2), rng.normal(size=12) / 1000
    threshold = rng.uniform(-3, 3, len(u))
    bits = lagged @ taps + rng.normal(0, 0.2, len(u)) <= threshold
    threshold[: lagged.first] = np.nan  # incomplete rows are left out
    fit = fit_binary(lagged, threshold, bits)
    X = np.lib.stride_tricks.sliding_window_view(u[:-2], 12)[:, ::-1].astype(float)
    check_maximum(fit, X, threshold[13:], bits[13:], "normal", None)
    assert fit.n == len(X)
    assert_allclose(signal.lfilter(*lagged.to_ba(fit.coef), u), lagged @ taps, atol=0.1)


def test_lagged_memory_does_not_grow_with_the_taps():
    rng = np.random.default_rng(0)
    lagged = Lagged(rng.normal(size=200_000), 64)
    bits = lagged @ np.full(64, 0.1) + rng.normal(size=200_000) <= 0
    fit_binary(*record())  # imports SciPy's modules
    tracemalloc.start()
    assert fit_binary(lagged, 0, bits, scale=1).ok
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * lagged.u.nbytes


def test_status_agrees_with_a_linear_programme():
    rng, seen = np.random.default_rng(0), set()
    for case in range(150):
        n, dim = rng.integers(8, 40), rng.integers(1, 6)
        X = rng.normal(size=(n, dim)) if case % 2 else rng.integers(-1, 2, (n, dim))
        bits = X @ rng.normal(size=dim) + 0.5 * rng.normal(size=n) <= 0
        margins = X * (2 * bits - 1)[:, None]
        best = optimize.linprog(-margins.sum(axis=0), -margins, np.zeros(n), bounds=(-1, 1))
        fit = fit_binary(X, 0, bits, scale=1, model=rng.choice(list(SHAPES)))
        if fit.status != Status.STUCK:
            assert fit.status & ~Status.NOT_UNIQUE == (UNBOUNDED if best.fun < -1e-7 else 0)
            seen.add(fit.status)
    assert {Status.OK, UNBOUNDED} <= seen


@pytest.mark.parametrize("model", SHAPES)
@pytest.mark.parametrize("scale", [None, 0.4])
@pytest.mark.parametrize("rows", [1, 20])
def test_a_few_separated_rows_among_many(model, scale, rows):
    X, threshold, bits = record(50_000)
    marker = 3 * X[:, 0]
    marker[np.random.default_rng(0).choice(np.flatnonzero(bits), rows)] += 1
    fit = fit_binary(np.c_[X, marker], threshold, bits, model=model, scale=scale)
    assert fit.status == UNBOUNDED
    assert np.isnan(fit.coef).all()


@pytest.mark.parametrize("scale", [None, 1e-9])
def test_noiseless_bits_keep_weights_that_explain_them(scale):
    X, threshold, bits = record(3000, 0)
    fit = fit_binary(X, threshold, bits, scale=scale)
    assert fit.status == Status.SEPARATED
    assert np.array_equal(X @ fit.coef <= threshold, bits)
    assert np.isnan(fit.stderr).all()
    assert_allclose(fit.coef, COEF, atol=0.01)


@pytest.mark.parametrize(("level", "intercept"), [(0, False), (0.5, True)])
def test_thresholds_that_do_not_identify_the_scale(level, intercept):
    X = record(5000)[0]
    bits = X @ COEF + np.random.default_rng(1).normal(0, 0.4, 5000) <= level
    fit = fit_binary(X, level, bits, intercept=intercept)
    assert fit.status == Status.UNIDENTIFIED
    assert np.isnan([*fit.coef, fit.scale]).all()
    assert "pass scale=" in repr(fit)
    given = fit_binary(X, level, bits, intercept=intercept, scale=0.4)
    assert_allclose(fit.direction, given.direction)
    assert_allclose(given.coef, COEF, atol=0.05)
    assert fit_binary(X, X @ [3, 1, 2], bits).status == Status.UNIDENTIFIED


def test_one_threshold_away_from_zero_identifies_the_scale():
    X = record(5000)[0]
    bits = X @ COEF + np.random.default_rng(1).normal(0, 0.4, 5000) <= 1
    check_maximum(fit_binary(X, 1, bits), X, 1, bits, "normal", None)


def test_other_faults():
    X, threshold, bits = record()
    for fit, status in [
        (fit_binary(X, threshold, ~bits), Status.REVERSED),
        (fit_binary(X, threshold, ~bits, scale=0.4), Status.REVERSED),
        (fit_binary(X, threshold[::-1], bits), Status.UNIDENTIFIED),
        (fit_binary(X, threshold, bits | True), Status.STUCK),
        (fit_binary(X, threshold, np.ma.array(bits, mask=True)), Status.UNIDENTIFIED),
        (fit_binary(0 * X, threshold, bits), Status.UNIDENTIFIED),
    ]:
        assert fit.status == status
        assert fit.reason
        assert np.isnan(fit.coef).all()


def test_columns_that_repeat_leave_the_other_weights_alone():
    X, threshold, bits = record()
    plain, fit = fit_binary(X, threshold, bits), fit_binary(np.c_[X, X[:, 0]], threshold, bits)
    assert fit.status == Status.NOT_UNIQUE
    assert_allclose([fit.coef[0] + fit.coef[3], *fit.coef[1:3]], plain.coef)
    assert_allclose(fit.stderr, [np.inf, *plain.stderr[1:], np.inf])


@pytest.mark.parametrize("n", [600, 50_000])
def test_units_and_offsets(n):
    X, threshold, bits = record(n)
    plain = fit_binary(X, threshold, bits, intercept=True)
    for units, unit in (([1e-9, 1, 1e9], 1), ([1e-200, 1e200, 1], 1), ([1, 1, 1], 1e200)):
        fit = fit_binary(X * units, threshold * unit, bits, intercept=True)
        assert_allclose(fit.coef * units / unit, plain.coef, rtol=1e-7)
        assert_allclose(fit.stderr * units / unit, plain.stderr, rtol=1e-3)
    stamped = fit_binary(np.add(X, [1.7e9, 0, 0]), threshold, bits, intercept=True)
    lifted = fit_binary(X, threshold + 1e9, bits, intercept=True)
    assert_allclose([stamped.coef, lifted.coef], [plain.coef] * 2, rtol=1e-5)
    assert lifted.intercept - 1e9 == pytest.approx(plain.intercept, abs=1e-5)


def test_thresholds_that_track_the_signal_closely():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3))
    dither, noise = rng.normal(0, 1e-10, (2, 5000))
    fit = fit_binary(X, X @ COEF + dither, noise <= dither)
    assert fit.scale == pytest.approx(1e-10, rel=0.1)
    assert np.all(np.abs(fit.coef - COEF) < 4 * fit.stderr)


def test_forms_of_the_same_data():
    X, threshold, bits = record()
    X, threshold = np.round(X * 100), threshold.astype(np.float32)
    expected = fit_binary(X, threshold.astype(float), bits)
    padded = np.r_[X, X], np.r_[threshold, threshold], np.ma.masked_less(np.r_[bits, [-1] * 600], 0)
    for fit in (
        fit_binary(X.astype(">i2"), threshold, bits.astype(float)),
        fit_binary(np.asfortranarray(X, np.float32), threshold[:, None], ~bits, inverted=True),
        fit_binary(pd.DataFrame(X), pd.Series(threshold), bits.tolist()),
        fit_binary(X[::-1], threshold[::-1], bits[::-1]),
        fit_binary(*padded),
        pickle.loads(pickle.dumps(expected)),
    ):
        assert_allclose([*fit.coef, fit.scale, fit.n], [*expected.coef, expected.scale, 600], 1e-10)


def test_a_row_without_an_answer_may_hold_nan():
    X, threshold, bits = record()
    lost = np.arange(len(bits)) % 7 == 0
    expected = fit_binary(X[~lost], threshold[~lost], bits[~lost])
    X[lost, 1], threshold[lost], bits = np.nan, np.inf, np.ma.masked_array(bits, lost)
    assert_allclose(fit_binary(X, threshold, bits).coef, expected.coef, 1e-8)
    X[8, 2] = np.nan
    with pytest.raises(ValueError, match=r"X must be finite; got nan at index \(8, 2\)"):
        fit_binary(X, threshold, bits)


def test_separation_is_explained_once():
    reasons = fit_binary([-2, -1, 1, 2], 0, [1, 1, 0, 0], scale=1).reason.split("; ")
    assert len(set(reasons)) == len(reasons) == 2


@pytest.mark.parametrize("n", [600, 50_000])
def test_nan_is_reported_with_its_position(n):
    X, threshold, bits = record(n)
    threshold[n - 7] = np.inf
    with pytest.raises(ValueError, match=f"threshold must be finite; got inf at index {n - 7}"):
        fit_binary(X, threshold, bits)
    X[n - 5, 1] = np.nan
    with pytest.raises(ValueError, match=rf"X must be finite; got nan at index \({n - 5}, 1\)"):
        fit_binary(X, 0, bits, scale=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": Lagged([1, 2, 3], 1, output=[1, 2, 3], poles=1)}, "does not reveal past outputs"),
        ({"X": np.zeros((3, 2049))}, "at most 2048 columns"),
        ({"bits": [0, 1, 2]}, "bits must be 0 or 1"),
        ({"bits": [0, 1]}, r"bits must have shape \(3,\)"),
        ({"threshold": [0, 1]}, r"threshold must have shape \(3,\)"),
        ({"scale": 0}, "scale must be in"),
        ({"model": "isotonic"}, "model must be one of"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(ValueError, match=message):
        fit_binary(**{"X": [1, 2, 3], "threshold": 1, "bits": [0, 1, 0]} | change)


def test_a_scale_below_rounding_gives_no_numbers():
    fit = fit_binary(*record(), scale=1e-30)
    assert fit.status == Status.UNIDENTIFIED
    assert "rounding" in fit.reason


@pytest.mark.parametrize("n", [600, 100_000])
@pytest.mark.parametrize("scale", [None, 0.4])
@pytest.mark.parametrize("size", [1e8, 1e12, 1e30])
@pytest.mark.parametrize("part", ["row", "threshold"])
def test_a_huge_row_that_agrees_changes_nothing(n, scale, size, part):
    X, threshold, bits = record(n)
    expected = fit_binary(X[:-1], threshold[:-1], bits[:-1], scale=scale)
    (X if part == "row" else threshold)[-1] *= size
    bits[-1] = X[-1] @ COEF <= threshold[-1]
    fit = fit_binary(X, threshold, bits, scale=scale)
    assert (fit.status, fit.n) == (Status.OK, n)
    assert_allclose([fit.coef, fit.stderr], [expected.coef, expected.stderr], rtol=5e-3)


def test_a_huge_row_that_disagrees_is_named_and_left_out():
    X, threshold, bits = record()
    X[7], bits[7] = 9.9e37, True  # an instrument's code for an overload
    fit = fit_binary(X, threshold, bits)
    assert (fit.status, fit.n) == (Status.PARTIAL, 599)
    assert "index 7" in fit.reason
    others = (np.delete(array, 7, axis=0) for array in (X, threshold, bits))
    assert_allclose(fit.coef, fit_binary(*others).coef)


@pytest.mark.parametrize(("inverted", "status"), [(False, Status.OK), (True, Status.REVERSED)])
def test_a_burst_amid_near_silence_is_kept(inverted, status):
    X, threshold, bits = record(100_000)
    X[3000:] *= 1e-9
    threshold[3000:] *= 1e-9
    bits[3000:] = np.random.default_rng(1).random(97_000) < 0.5
    fit = fit_binary(X, threshold, bits, inverted=inverted)
    assert (fit.status, fit.n) == (status, 100_000)
    assert inverted or np.allclose(fit.coef, COEF, atol=0.1)


@pytest.mark.parametrize("n", [2000, 50_000])
def test_a_forgotten_intercept_is_named_and_skewed_noise_is_not(n):
    rng = np.random.default_rng(0)
    X, codes = rng.normal(size=(n, 2)), rng.integers(1300, 2800, n)
    signal = X @ [400, -200] + 100 * (rng.exponential(size=n) - np.log(2))
    forgot = fit_binary(X, codes, 2048 + signal <= codes)
    assert forgot.status == Status.MISFIT
    assert "intercept=True" in forgot.reason
    assert np.isnan(forgot.stderr).all()
    assert fit_binary(X, codes - 2048, 2048 + signal <= codes).ok
    assert "intercept=20" in repr(fit_binary(X, codes, 2048 + signal <= codes, intercept=True))


@pytest.mark.parametrize("model", ["normal", "gumbel"])
def test_k_of_n_rows_equal_their_single_bits(instruction_set, model):
    rng = np.random.default_rng(0)
    X, threshold, _ = record(301)
    trials = rng.integers(0, 9, 301)
    rows = np.repeat(np.arange(301), trials)
    noise = rng.normal(size=len(rows)) if model == "normal" else -rng.gumbel(size=len(rows))
    bits = X[rows] @ COEF + 0.4 * noise <= threshold[rows]
    ones = np.bincount(rows, bits, 301)
    single = fit_binary(X[rows], threshold[rows], bits, model=model)
    assert_allclose([*single.coef, single.scale], [*COEF, 0.4], atol=0.1)
    for fit in (
        fit_binary(X, threshold, ones, trials=trials, model=model),
        fit_binary(X, threshold, trials - ones, trials=trials, model=model, inverted=True),
    ):
        assert (fit.ok, fit.n) == (True, len(rows))
        assert_allclose([fit.coef, fit.stderr], [single.coef, single.stderr], rtol=1e-6)
        assert fit.log_likelihood == pytest.approx(single.log_likelihood)


def test_counts_may_be_masked_and_must_not_exceed_the_trials():
    X, threshold, _ = record(200)
    ones = np.random.default_rng(0).binomial(5, special.ndtr((threshold - X @ COEF) / 0.4))
    masked = np.ma.masked_array(np.r_[ones[:-9], [77] * 9], np.arange(200) > 190)
    fit, cut = (fit_binary(X[:n], threshold[:n], masked[:n], trials=5) for n in (200, 191))
    assert_allclose([*fit.coef, fit.n], [*cut.coef, 5 * 191])
    with pytest.raises(ValueError, match=r"bits must be .* to trials; got 77 at index 191"):
        fit_binary(X, threshold, masked.data, trials=5)
    assert fit_binary(X, threshold, np.full(200, 5), trials=5).status == Status.STUCK


def test_workers_share_out_the_rows():
    rng = np.random.default_rng(0)
    lagged = Lagged(rng.normal(size=(70_000, 2)), (30, 10), delay=(0, 3))
    threshold = rng.uniform(-2, 2, 70_000)
    bits = lagged @ np.full(40, 0.1) + rng.normal(0, 0.4, 70_000) <= threshold
    alone = fit_binary(lagged, threshold, bits)
    assert (alone.ok, alone.taps, alone.delay) == (True, (30, 10), (0, 3))
    fit = fit_binary(lagged, threshold, bits, workers=2)
    assert_array_equal(
        [*fit.coef, *fit.stderr, fit.p_value], [*alone.coef, *alone.stderr, alone.p_value]
    )
    with (
        concurrent.futures.ThreadPoolExecutor(2) as pool,
        pytest.raises(TypeError, match="threads"),
    ):
        fit_binary(lagged, threshold, bits, workers=pool)


def test_many_columns_reach_the_maximum():
    rng = np.random.default_rng(0)
    X, threshold = rng.normal(size=(6001, 95)), rng.uniform(-2, 2, 6001)
    bits = X.sum(axis=1) / 10 + rng.normal(0, 0.4, 6001) <= threshold
    check_maximum(fit_binary(X, threshold, bits, workers=2), X, threshold, bits, "normal", None)


def test_pandas_rows_with_different_labels_are_refused():
    X, threshold, bits = record()
    with pytest.raises(ValueError, match="same pandas index"):
        fit_binary(pd.DataFrame(X), threshold, pd.Series(bits)[::-1])
