import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from binid import Ball, Box, Huber, Lagged, Pinball, Truncated, empirical_risk
from binid.guarantees import dominating_function, moment, truncated_loss

LOSSES = ["squared", "absolute", Huber(0.7), Pinball(0.1), Truncated("squared", 0.3), np.cosh]


@pytest.mark.parametrize("loss", LOSSES)
def test_dominating_function_is_the_largest_loss_on_the_boundary(loss):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12, 2)), rng.normal(size=12)
    angles = np.linspace(0, 2 * np.pi, 4000)
    boundaries = {
        Ball(1.5): 1.5 * np.c_[np.cos(angles), np.sin(angles)],
        Box([-1, 0.5], 2): list(itertools.product([-1, 2], [0.5, 2])),
    }
    for constraint, points in boundaries.items():
        largest = [empirical_risk(X[[i]], y[[i]], points, loss=loss).max() for i in range(12)]
        ours = dominating_function(X, y, constraint=constraint, loss=loss)
        np.testing.assert_allclose(ours, largest, rtol=1e-5)


def test_moment_and_its_margin_against_a_closed_form():
    # M = (2|x|)², so ρ² = 16 E x⁴ = 48.
    draws = np.random.default_rng(0).normal(size=(200, 4000))
    options = {"y": np.zeros(4000), "constraint": Ball(2)}
    assert np.mean([moment(x, **options) for x in draws]) == pytest.approx(48**0.5, rel=0.01)
    covered = np.mean([moment(x, **options, confidence=0.9) >= 48**0.5 for x in draws])
    assert 0.8 < covered < 0.96


def test_the_margin_is_students_limit_for_the_mean_square():
    X, y = np.random.default_rng(0).normal(size=(2, 30))
    squares = dominating_function(X, y, constraint=Ball(1)) ** 2
    limit = stats.ttest_1samp(squares, 0, alternative="less").confidence_interval(0.9).high
    assert moment(X, y, constraint=Ball(1), confidence=0.9) == pytest.approx(limit**0.5)


def test_lagged_int16_equals_the_built_matrix():
    rng = np.random.default_rng(0)
    u, y = rng.integers(-(2**15), 2**15, (2, 20_000), dtype=np.int16)
    X = np.lib.stride_tricks.sliding_window_view(u.astype(float), 5)[:, ::-1]
    expected = (np.abs(y[4:].astype(float)) + 3 * np.linalg.norm(X, axis=1)) ** 2
    np.testing.assert_allclose(dominating_function(Lagged(u, 5), y, constraint=Ball(3)), expected)
    assert moment(Lagged(u, 5), y, constraint=Ball(3)) == pytest.approx(np.mean(expected**2) ** 0.5)


@pytest.mark.parametrize("scale", [0, 1e-200, 1e200])
@pytest.mark.parametrize("constraint", [Ball(1), Box(-1, 2)])
def test_moment_follows_the_scale_of_the_data(scale, constraint):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50_000, 2)), rng.normal(size=50_000) * np.linspace(0, 9, 50_000)
    options = {"constraint": constraint, "loss": "absolute", "confidence": 0.9}
    expected = scale * moment(X, y, **options)
    assert moment(scale * X, scale * y, **options) == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"constraint": None}, TypeError, "Ball or a Box"),
        ({"constraint": Box(0, math.inf)}, ValueError, "finite ends"),
        ({"constraint": Box(0, [1, 2, 3])}, ValueError, "2 weights"),
        ({"y": [1, 2]}, ValueError, r"y must have shape \(3,\)"),
        ({"y": [1, math.nan, 2]}, ValueError, "y must be finite; got nan at index 1"),
        ({"X": [[1, 1], [1, 1], [1, math.inf]]}, ValueError, r"X must be finite.*\(2, 1\)"),
        ({"y": [1, 1e200, 2]}, ValueError, "loss must be finite.*index 1"),
        ({"X": pd.Series([1, 2, 3]), "y": pd.Series([1, 2, 3])[::-1]}, ValueError, "pandas index"),
        ({"X": Lagged(pd.Series([1, 2]), 1), "y": pd.Series([1, 2])[::-1]}, ValueError, "index"),
        ({"loss": "l2"}, ValueError, "loss must be"),
        ({"confidence": 1}, ValueError, "confidence must be"),
        ({"X": [1], "y": [1], "confidence": 0.9}, ValueError, "at least 2"),
    ],
)
def test_errors_name_the_cause(change, error, message):
    with pytest.raises(error, match=message):
        moment(**{"X": np.ones((3, 2)), "y": np.ones(3), "constraint": Ball(1)} | change)


def test_truncated_loss_has_the_proofs_lambda():
    assert truncated_loss(1.5, 2, loss=Huber(1), deficiency=0.5) == Truncated(Huber(1), 1 / 8)
    assert truncated_loss(1e200, 1e200).lam == pytest.approx(0.5e-200, rel=1e-15, abs=0)
    with pytest.raises(ValueError, match="below epsilon"):
        truncated_loss(0.1, 1, deficiency=0.1)
    with pytest.raises(ValueError, match="epsilon must be one number"):
        truncated_loss([0.1, 0.2], 1)


def test_threads_share_out_the_rows():
    u, y = np.random.default_rng(0).normal(size=(2, 30_000))
    X = Lagged(u, 80)
    expected = (
        abs(y[X.first :]) + np.linalg.norm(np.asarray(X)[-(30_000 - X.first) :], axis=1)
    ) ** 2
    found = dominating_function(X, y, constraint=Ball(1), workers=2)
    np.testing.assert_allclose(found, expected)
    assert moment(X, y, constraint=Ball(1), workers=2) == moment(X, y, constraint=Ball(1))
