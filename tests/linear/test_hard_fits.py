"""Fits whose data strain the solvers: wild targets, vanishing scales and many weights."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

from binid import (
    Ball,
    Box,
    Huber,
    Lagged,
    Pinball,
    Status,
    Truncated,
    empirical_risk,
    minimize_risk,
)


def regression(n, dim, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, dim))
    return X, X @ np.arange(1, dim + 1) + rng.normal(size=n)


@pytest.mark.parametrize("fill", [1e20, 9.97e36, -1e80])
@pytest.mark.parametrize(
    ("loss", "tolerance"),
    [
        ("absolute", 1e-11),
        (Pinball(0.3), 1e-11),
        (Huber(1), 1e-11),
        (Huber(1e-4), 1e-11),
        (Truncated("squared", 1), 1e-4),
        (np.abs, 1e-3),
    ],
)
def test_a_fill_value_counts_as_any_outlier(loss, tolerance, fill):
    X, y = regression(301, 2)
    mild, wild = (
        minimize_risk(X, np.r_[value, y[1:]], loss=loss, intercept=True)
        for value in (np.copysign(1e3, fill), fill)
    )
    assert_allclose([*wild.coef, wild.intercept], [*mild.coef, mild.intercept], atol=tolerance)
    assert wild.status == mild.status


@pytest.mark.parametrize("constraint", [None, Ball(1), Box(-1, 1)])
def test_mostly_zero_targets(constraint):
    X, y = regression(200, 2)
    y[10:] = 0
    fit = minimize_risk(X, y, loss="absolute", constraint=constraint)
    assert fit.ok
    assert_allclose(fit.coef, 0, atol=1e-13)
    assert fit.risk == pytest.approx(abs(y).mean(), rel=1e-13)


@pytest.mark.parametrize("shape", [(20, 2000), (300, 80), (60, 80)])
@pytest.mark.parametrize("spread", [0, 3])
def test_a_ball_around_many_weights_is_ridge_regression(shape, spread):
    X, y = regression(*shape)
    X *= np.logspace(0, spread, shape[1])
    left, values, right = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    ridge = (values / (values**2 + values[len(values) // 2] ** 2) * (y @ left)) @ right
    fit = minimize_risk(X, y, constraint=Ball(np.linalg.norm(ridge)), intercept=True)
    assert not fit.status & Status.UNFINISHED
    assert np.linalg.norm(fit.coef - ridge) < 1e-10 * np.linalg.norm(ridge)


def test_a_small_ball_around_wide_rows_follows_the_signs():
    X, y = regression(20, 2000)
    fit = minimize_risk(X, y, loss="absolute", constraint=Ball(1e-3))
    pull = np.sign(y) @ X
    assert_allclose(fit.coef, 1e-3 * pull / np.linalg.norm(pull), atol=1e-10)


@pytest.mark.parametrize("scale", [1e-100, 1e100])
def test_a_ball_whose_squared_radius_is_out_of_range(scale):
    X, y = regression(50, 3)
    fit = minimize_risk(X / scale, y * scale, constraint=Ball(scale**2))
    assert_allclose(fit.coef / scale**2, minimize_risk(X, y, constraint=Ball(1)).coef, rtol=1e-12)
    assert not fit.contains(X / scale, y * scale, 1.5 * fit.coef)


def test_rounding_covers_a_spike_at_the_edge_of_a_long_filter(built):
    for seed in range(4):
        u, y = np.random.default_rng(seed).normal(size=(2, 1000))
        u[0] = 1e9
        X = Lagged(u, 170)
        fit = minimize_risk(X, y)
        assert abs(fit.risk - np.mean((y[169:] - built(X) @ fit.coef) ** 2)) <= fit.rounding


@pytest.mark.parametrize(("hiss", "poles", "intercept"), [(1e-8, 0, False), (1e-7, 3, True)])
def test_band_limited_input_loses_no_more_than_a_qr(hiss, poles, intercept, built, instruction_set):
    noise = np.random.default_rng(0).normal(size=(3, 5003))
    u = scipy.signal.sosfilt(scipy.signal.butter(10, 0.3, output="sos"), noise[0]) + hiss * noise[1]
    y = np.convolve(u, noise[0, :45])[:5003] + hiss * noise[2]
    X = Lagged(u, 45, delay=1, output=y, poles=poles)
    fit = minimize_risk(X, y, intercept=intercept)
    by_qr = minimize_risk(built(X), y[X.first :], intercept=intercept)
    assert np.linalg.cond(built(X)) > 1e7
    assert fit.ok
    assert_allclose(fit.coef, by_qr.coef, rtol=0, atol=1e-9 * abs(by_qr.coef).max())


def test_a_nan_stays_in_the_rows_that_hold_it():
    u = np.ones(3000)
    u[1000] = np.nan
    spoilt = np.isnan(Lagged(u, 1100) @ np.ones(1100))
    assert np.array_equal(np.flatnonzero(spoilt), np.arange(1000, 2100))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"constraint": Box(1e200, 1e201)}, "risk must be finite.*Box"),
        (lambda: {"loss": Truncated("squared", 1e-320)}, "lam must be"),
        (lambda: {"loss": Truncated(np.sin, 1)}, "must not be negative"),
    ],
)
def test_risks_that_cannot_be_summed(options, message):
    with pytest.raises(ValueError, match=message):
        minimize_risk(*regression(20, 2), **options())


@pytest.mark.parametrize("loss", ["absolute", Pinball(0.8)], ids=str)
def test_the_gap_holds_for_an_exact_fit_to_band_limited_input(loss):
    rng = np.random.default_rng(0)
    u = scipy.signal.sosfilt(scipy.signal.butter(8, 0.2, output="sos"), rng.normal(size=1200))
    X, weights = Lagged(u, 25), rng.normal(size=25)
    fit = minimize_risk(X, X @ weights, loss=loss)
    assert fit.risk - fit.gap - fit.rounding <= empirical_risk(X, X @ weights, weights, loss=loss)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("n", [300, 8000])
@pytest.mark.parametrize(("loss", "share"), [(Pinball(0.2), 0.6), (Pinball(0.05), 0.9)], ids=str)
def test_most_targets_may_be_fill_values(loss, share, n, intercept):
    X, y = regression(n, 2)
    X += 3
    filled = np.random.default_rng(1).random(n) < share
    mild, wild = (
        minimize_risk(X, np.where(filled, fill, y), loss=loss, intercept=intercept)
        for fill in (1e3, 1e36)
    )
    assert wild.ok
    assert_allclose([*wild.coef, wild.intercept], [*mild.coef, mild.intercept], atol=1e-9)


def test_steps_across_a_ball_do_not_go_round_in_circles():
    fit = minimize_risk([4, 2], [50_000, 0], loss=Pinball(0.001), constraint=Ball(300))
    assert fit.ok
    assert fit.risk == pytest.approx(25, rel=1e-11)


@pytest.mark.parametrize("fill", [-1e20, 9.97e36])
@pytest.mark.parametrize("n", [15, 201, 5001])
@pytest.mark.parametrize("loss", ["absolute", Pinball(0.7), Huber(2), Huber(1e-3)], ids=str)
@pytest.mark.parametrize("constraint", [None, Ball(1), Box(1, 2)], ids=str)
def test_fill_values_among_nothing_but_zeros(constraint, loss, n, fill):
    x, wild = np.random.default_rng(n).normal(size=n), np.arange(n) % 15 == 0
    fit, mild = (
        minimize_risk(x, wild * size, loss=loss, constraint=constraint, intercept=True)
        for size in (fill, np.sign(fill) * 100)
    )
    assert fit.ok
    assert_allclose([*fit.coef, fit.intercept], [*mild.coef, mild.intercept], rtol=0, atol=1e-9)
