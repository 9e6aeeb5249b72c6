import pickle

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal

from binid import Huber, Lagged, empirical_risk, minimize_risk


def record(n, inputs):
    rng = np.random.default_rng(n)
    return rng.integers(-99, 99, (n, inputs)).astype(float), rng.normal(size=n)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, lambda u: u.astype(">i2")])
@pytest.mark.parametrize(("taps", "delay"), [(3, 0), ((2, 40, 1), (7, 0, 2)), ([300, 2, 1100], 1)])
def test_rows_and_predictions(taps, delay, form, built, instruction_set):
    u, y = record(3000, 3)
    X = pickle.loads(pickle.dumps(Lagged(form(u), taps, delay=delay, output=y, poles=2)))
    coef = np.random.default_rng(0).normal(size=X.shape[1])
    assert X.first == max(2, np.max(np.add(taps, delay)) - 1)
    assert_array_equal(np.asarray(X)[X.first :], built(X))
    b, a = X.to_ba(coef)
    expected = y - scipy.signal.lfilter(a, 1, y)
    expected += sum(
        scipy.signal.lfilter(row, 1, signal) for row, signal in zip(b, u.T, strict=True)
    )
    assert_allclose(X @ coef, expected, atol=1e-9)


def test_one_column_is_one_input():
    X = Lagged(np.ones((9, 1)), (2,), delay=np.array([1]))
    assert (X.u.shape, X.taps, X.delay) == ((9,), 2, 1)
    assert Lagged(np.ones((9, 2)), 2).taps == (2, 2)


@pytest.mark.parametrize("offset", [0, 1e5])
@pytest.mark.parametrize(("n", "taps"), [(40_000, (5, 1, 9)), (2500, (250, 3, 240))])
def test_least_squares(n, taps, offset, built):
    u, y = record(n, 3)
    X = Lagged(u + offset * np.array([1, 0, -2]), taps, delay=(0, 4, 1), output=y, poles=2)
    rows, targets = built(X), y[X.first :]
    expected = np.linalg.lstsq(rows - rows.mean(axis=0), targets - targets.mean())[0]
    fit = minimize_risk(X, y, intercept=True)
    assert (fit.ok, fit.taps, fit.delay) == (True, taps, (0, 4, 1))
    assert_allclose(fit.coef, expected, rtol=0, atol=1e-12)
    assert fit.risk == pytest.approx(np.mean((targets - fit.predict(X)[X.first :]) ** 2), rel=1e-9)


def test_nearly_equal_inputs_lose_no_more_than_a_qr(built):
    u, y = record(3000, 2)
    X = Lagged(np.c_[u[:, 0], u[:, 0] + 1e-8 * u[:, 1]], (9, 7))
    assert_allclose(minimize_risk(X, y).coef, minimize_risk(built(X), y[8:]).coef, rtol=1e-6)


@pytest.mark.parametrize("loss", ["squared", "absolute", Huber(1)], ids=str)
def test_risks_and_robust_fits(loss, built, plain_risk):
    u, y = record(5000, 2)
    X = Lagged(u, (3, 2), delay=(0, 5))
    rows, targets = built(X), y[X.first :]
    for count in (1, 200):
        coef = np.random.default_rng(0).normal(size=(count, 5))
        assert_allclose(
            empirical_risk(X, y, coef, loss=loss), plain_risk(rows, targets, coef, loss)
        )
    expected = minimize_risk(rows, targets, loss=loss).risk
    assert minimize_risk(X, y, loss=loss).risk == pytest.approx(expected, rel=1e-11)


def test_a_nan_is_located():
    u, y = record(100, 2)
    u[40, 1] = np.nan
    with pytest.raises(ValueError, match=r"u\[:, 1\] must be finite.*40"):
        minimize_risk(Lagged(u, 2), y)
