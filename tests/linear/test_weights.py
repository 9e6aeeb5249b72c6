import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal

from binid import Lagged, Status, empirical_risk, minimize_risk
from binid.linear._weights import Weights

U = np.random.default_rng(0).normal(size=200)


def weights(status=Status.OK, **fields):
    return Weights(coef=np.array([1.0, 2.0]), n=9, status=status, **fields)


def test_missing_error_bars_are_unknown_and_take_no_room():
    fit = Weights(coef=np.ones(1000), n=9, status=Status.MISFIT)
    assert len(pickle.dumps(fit)) < 10_000
    for same in fit, pickle.loads(pickle.dumps(fit)), dataclasses.replace(fit, n=1):
        assert same.cov.shape == (1000, 1000)
        assert np.isnan([same.stderr, same.cov[0]]).all()
        assert_array_equal([-same.low, same.high], np.full((2, 1000), np.inf))


def test_the_status_voids():
    bars = {"cov": np.diag([4.0, 9.0]), "low": np.zeros(2), "intercept": 3.0}
    assert_array_equal(weights(**bars).stderr, [2, 3])
    misfit = weights(Status.MISFIT, intercept_stderr=1.0, **bars)
    assert (*misfit.coef, misfit.intercept, *misfit.low) == (1, 2, 3, -np.inf, -np.inf)
    assert np.isnan([*misfit.stderr, *misfit.cov.flat, misfit.intercept_stderr]).all()
    assert np.isnan([*weights(Status.STUCK).coef, weights(Status.STUCK, **bars).intercept]).all()
    assert weights(Status.STUCK).intercept == weights(Status.STUCK).intercept_stderr == 0


def test_a_row_for_each_weight():
    fit = minimize_risk(Lagged(U, 3), U, intercept=True)
    assert_array_equal(pd.DataFrame(fit.to_dict())["coef"], fit.coef)


def test_predict():
    y = scipy.signal.lfilter([0, 2, -1], 1, U) + 5
    fit = minimize_risk(Lagged(U, 2, delay=1), y, intercept=True)
    assert_allclose(fit.predict(Lagged(U, 2, delay=1)), y)
    assert_allclose(fit.predict(Lagged(U[:2], 2, delay=1)), y[:2])
    assert_allclose(fit.predict([[1, 1]]), [6])
    with pytest.raises(ValueError, match="lags that were fitted"):
        fit.predict(Lagged(U, 2))
    with pytest.raises(ValueError, match="2 columns"):
        fit.predict(U)
    with pytest.raises(ValueError, match="X was an array"):
        minimize_risk(U, y).to_ba()


@pytest.mark.parametrize("form", [lambda table: table, lambda table: Lagged(table, 1)])
def test_named_columns_in_another_order_are_refused(form):
    table, y = pd.DataFrame({"volts": U, "kelvin": U[::-1]}), 2 * U
    fit = pickle.loads(pickle.dumps(minimize_risk(form(table), y)))
    for same in table, table.to_numpy(), table.rename(columns=str.upper):
        assert_allclose(fit.predict(form(same)), y, atol=1e-12)
    with pytest.raises(ValueError, match=r"X must have its labels in the order \('volts'"):
        fit.predict(form(table[["kelvin", "volts"]]))
    coef = pd.Series({"volts": 2, "kelvin": 0})
    assert empirical_risk(form(table), y, coef) == 0
    for swapped in coef[::-1], coef[::-1].to_frame().T:
        with pytest.raises(ValueError, match="coef must have its labels in the order"):
            empirical_risk(form(table), y, swapped)


# SciPy warns of every numerator that starts with a zero.
@pytest.mark.filterwarnings("ignore::scipy.signal.BadCoefficients")
@pytest.mark.parametrize(
    ("delay", "b", "a"),
    [(3, [2, -1], [1, -0.9, 0.2]), (0, [2], [1, -0.9, 0.2]), (2, [1, 2, 3], [1]), (0, [2], [1])],
)
def test_to_ba_means_the_same_in_powers_of_z(delay, b, a):
    y = scipy.signal.lfilter([0] * delay + b, a, U)
    system = minimize_risk(Lagged(U, len(b), delay=delay, output=y, poles=len(a) - 1), y).to_ba()
    assert_allclose(scipy.signal.lfilter(*system, U), y, atol=1e-12)
    assert_allclose(scipy.signal.dlsim((*system, 1), U)[1][:, 0], y, atol=1e-12)
