"""Masked outputs, and pandas objects whose rows do not match."""

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose

from binid import Huber, Lagged, Truncated, empirical_risk, minimize_risk

N = 20_000
GAPS = {
    "scattered": np.random.default_rng(0).random(N) < 0.3,
    "dropouts": (np.arange(N) % 9000 < 700) | (np.arange(N) == 9701),
    "all but the end": np.arange(N) < N - 900,
}


def masked(y, gaps):
    return np.ma.masked_invalid(np.where(gaps, np.nan, y))


@pytest.mark.parametrize("gaps", GAPS.values(), ids=GAPS)
@pytest.mark.parametrize(
    "loss", ["squared", "absolute", Huber(1), Truncated("squared", 0.1), np.cosh], ids=str
)
def test_masked_rows_of_an_array_are_left_out(loss, gaps):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(N, 3)) + np.array([0, 1e6, 0])
    y = X @ [1, 2, 3] + rng.normal(size=N)
    X[gaps, 0] = np.inf
    fit = minimize_risk(X, masked(y, gaps), loss=loss, intercept=True)
    expected = minimize_risk(X[~gaps], y[~gaps], loss=loss, intercept=True)
    assert (fit.n, fit.status) == (expected.n, expected.status)
    assert_allclose([*fit.coef, fit.risk], [*expected.coef, expected.risk], rtol=1e-8)
    assert fit.contains(X, masked(y, gaps), fit.coef) == fit.ok


@pytest.mark.parametrize("gaps", GAPS.values(), ids=GAPS)
@pytest.mark.parametrize(("taps", "pole"), [(4, 0), (240, 0), (12, 0.99)])
def test_rows_that_hold_a_masked_output_are_left_out(taps, pole, gaps, built, plain_risk):
    rng = np.random.default_rng(1)
    u = scipy.signal.lfilter(1, np.poly([pole] * 4), rng.normal(size=N))
    y = masked(scipy.signal.lfilter([1, 2], [1, -0.5], u) + u.std() * rng.normal(size=N), gaps)
    X = Lagged(u, taps, output=y, poles=2)
    table = np.c_[built(X), y.data[X.first :]]
    table = table[np.isfinite(table).all(axis=1)]
    rows, targets = table[:, :-1], table[:, -1]
    fit, expected = minimize_risk(X, y), minimize_risk(rows, targets)
    assert (fit.n, fit.ok) == (len(rows), True)
    assert_allclose(fit.coef, expected.coef, rtol=0, atol=1e-8 * abs(expected.coef).max())
    for loss, count in [("squared", 100), ("absolute", 2), (np.abs, 1)]:
        coef = rng.normal(size=(count, taps + 2))
        risks = empirical_risk(X, y, coef, loss=loss, workers=2, intercept=1)
        assert_allclose(risks, plain_risk(rows, targets - 1, coef, loss), rtol=1e-11)


def test_tasks_without_a_row(monkeypatch):
    monkeypatch.setattr("binid.linear._empirical_risk._TASK_READS", 5000)
    y = np.arange(N) % 7.0
    for gaps in GAPS.values():
        risk = empirical_risk(Lagged(y, 2), masked(y, gaps), [0, 0])
        assert risk == pytest.approx(np.mean(y[1:][~gaps[1:]] ** 2))


@pytest.mark.parametrize("gaps", GAPS.values(), ids=GAPS)
def test_a_nan_in_a_row_that_counts_is_located(gaps):
    u, place = np.ones(N), np.flatnonzero(~gaps)[-9]
    y = masked(u, gaps)
    u[place] = np.nan
    for call in minimize_risk, lambda X, y: empirical_risk(X, y, [1, 1]):
        with pytest.raises(ValueError, match=f"u must be finite; got nan at index {place}"):
            call(Lagged(u, 2), y)


def test_some_row_must_be_left():
    with pytest.raises(ValueError, match="nothing masked"):
        minimize_risk(Lagged([1, 2, 3], 2), np.ma.masked_greater([1, 2, 3], 1))


def test_pandas_indexes_must_agree():
    x = pd.Series([1.0, 2.0, 4.0, 3.0])
    y, fit = 2 * x, minimize_risk(x, 2 * x)
    for call in (
        lambda: minimize_risk(x.to_frame(), y[::-1]),
        lambda: minimize_risk(Lagged(x, 1), y[::-1]),
        lambda: minimize_risk(Lagged(x.to_numpy(), 1, output=y, poles=1), y[::-1]),
        lambda: empirical_risk(x, y[::-1], [2]),
        lambda: fit.contains(x, y[::-1], [2]),
        lambda: Lagged(x, 1, output=y[::-1], poles=1),
    ):
        with pytest.raises(ValueError, match="same pandas index"):
            call()
