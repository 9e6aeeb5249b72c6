import concurrent.futures
import re
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from binid import Ball, Huber, Lagged, Pinball, Truncated, minimize_risk

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400_000, 4))
Y = X @ np.arange(4) + RNG.standard_t(3, len(X))
SCATTERED = np.ma.masked_where(RNG.random(len(X)) < 0.1, Y)
IN_RUNS = np.ma.masked_where(np.arange(len(X)) % 20_000 == 5, Y)


@pytest.mark.parametrize(
    "loss", ["squared", Pinball(0.3), Huber(1), Truncated("squared", 0.01)], ids=str
)
@pytest.mark.parametrize(
    ("X", "y", "options"),
    [
        (X, Y, {"constraint": Ball(3)}),
        (X + 1e6, SCATTERED, {"intercept": True}),
        (X[:, :1] + 1e-8 * X, Y, {}),
        (Lagged(X[:, :2], 2, output=IN_RUNS, poles=1), IN_RUNS, {}),
    ],
    ids=["array", "offset and scattered gaps", "nearly dependent", "lags and few gaps"],
)
def test_threads_change_no_bit(X, y, options, loss):
    one, three = (minimize_risk(X, y, loss=loss, workers=count, **options) for count in (1, 3))
    assert_array_equal(one.coef, three.coef)
    assert (one.intercept, one.risk, one.gap) == (three.intercept, three.risk, three.gap)


@pytest.mark.parametrize("constraint", [None, Ball(3)], ids=str)
def test_the_interior_point_method_in_many_blocks(constraint, monkeypatch):
    def fit(**options):
        return minimize_risk(
            X[:30_000], Y[:30_000], loss="absolute", constraint=constraint, **options
        )

    whole = fit()
    monkeypatch.setattr("binid.linear.solvers._problem._ARRAY_BLOCK", 0)
    monkeypatch.setattr("binid.linear._rows.BLOCK", 1000)
    monkeypatch.setattr("binid.linear.solvers._design._HELD_BLOCK", 2000)
    one, three = fit(), fit(workers=3)
    assert one.ok
    assert (one.coef.tolist(), one.gap) == (three.coef.tolist(), three.gap)
    assert one.risk == pytest.approx(whole.risk, rel=1e-13)


def test_a_long_filter_on_threads():
    lagged, path = Lagged(X[:, 0], 300), np.cos(np.arange(300))
    assert_allclose(minimize_risk(lagged, lagged @ path, workers=2).coef, path, atol=1e-12)


def test_your_own_loss_stays_on_the_calling_thread():
    threads = set()

    def loss(r):
        threads.add(threading.get_ident())
        return r * r

    minimize_risk(X, Y, loss=loss, workers=2)
    assert threads == {threading.get_ident()}


@pytest.mark.filterwarnings("error")
def test_bad_numbers_get_their_message_and_no_warning():
    with pytest.raises(ValueError, match="y must be rescaled"):
        minimize_risk(X, Y * 1e200, workers=2)


def test_an_executor_is_refused():
    with concurrent.futures.ThreadPoolExecutor() as pool, pytest.raises(TypeError, match="threads"):
        minimize_risk(X, Y, workers=pool)


def test_progress(capsys):
    assert_array_equal(minimize_risk(X, Y, progress=True).coef, minimize_risk(X, Y).coef)
    assert float(re.findall(r"([\d.]+)it \[", capsys.readouterr().err)[-1]) >= 2


def test_contains_on_threads():
    fit = minimize_risk(X, Y, loss=Huber(1), deficiency=1e-3)
    candidates = fit.coef + np.linspace(0, 0.1, 200)[:, None]
    members = fit.contains(X, Y, candidates)
    assert 0 < members.sum() < 200
    assert_array_equal(fit.contains(X, Y, candidates, workers=2), members)
