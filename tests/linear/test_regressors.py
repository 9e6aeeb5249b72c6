import pickle

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

from binid import Lagged, minimize_risk
from binid.linear._inputs import as_regressors, require_finite_rows
from binid.linear._products import plain_gram
from binid.linear._rows import SpectralRows, rows_of

FORMS = {
    "double": lambda a: a,
    "fortran": np.asfortranarray,
    "float32": lambda a: a.astype(np.float32),
    "fortran int16": lambda a: np.asfortranarray(a, np.int16),
    "swapped": lambda a: a.astype(">f8"),
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
}


def whole_numbers(*shape):
    return np.random.default_rng(shape).integers(-99, 99, shape).astype(float)


def assert_acts_as(X, built):
    for start, stop in [(0, len(built)), (len(built) // 3, len(built) - 1), (1, 1)]:
        rows, coef, weights = built[start:stop], whole_numbers(X.dim), whole_numbers(stop - start)
        assert_array_equal(X.block(start, stop), rows)
        assert_array_equal(X.times(coef, start, stop), rows @ coef)
        assert_array_equal(X.weighted_sum(weights, start, stop), weights @ rows)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_arrays(form, instruction_set):
    for shape in [(2500,), (2500, 1), (700, 3), (700, 21), (20, 2100)]:
        array = whole_numbers(*shape)
        assert_acts_as(as_regressors(form(array)), np.c_[array])
        assert_acts_as(as_regressors(form(array), True), np.c_[array, np.ones(len(array))])


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_lagged(form, instruction_set):
    u, output = whole_numbers(2, 1300)
    for taps, delay, poles in [(1, 0, 0), (13, 2, 0), (2, 1, 9), (1030, 5, 2)]:
        columns = [np.r_[np.zeros(lag), u][:1300] for lag in range(delay, delay + taps)]
        columns += [np.r_[np.zeros(lag), output][:1300] for lag in range(1, poles + 1)]
        lagged = Lagged(form(u), taps, delay=delay, output=form(output), poles=poles)
        assert lagged.first == max(delay + taps - 1, poles)
        assert_acts_as(as_regressors(lagged, True), np.column_stack([*columns, np.ones(1300)]))


@pytest.mark.parametrize("dim", [1, 7, 8, 9, 14, 19, 32, 33])
def test_gram_matrices(dim, instruction_set):
    block, weights = whole_numbers(651, dim), whole_numbers(651)
    assert_array_equal(plain_gram(block, weights), (block.T * weights) @ block)
    assert_array_equal(plain_gram(block), block.T @ block)


def test_every_small_shape(instruction_set):
    for dim in range(1, 41):
        for rows in (2, 7, 9, 33, 70):
            block, u = whole_numbers(rows, dim), whole_numbers(rows)
            lags = scipy.linalg.toeplitz(u, np.zeros(dim))
            assert_acts_as(as_regressors(block), block)
            assert_array_equal(plain_gram(block), block.T @ block)
            assert_array_equal(Lagged(u, dim) @ block[0], lags @ block[0])


@pytest.mark.parametrize("taps", [300, 1000])
def test_large_samples_leave_other_predictions_alone(taps):
    noise, coef = np.random.default_rng(0).normal(size=5000), np.ones(taps)
    spiked, silent = np.where(np.arange(5000) == 3000, 1e20, noise), np.r_[np.zeros(3000), noise]
    for u in spiked, silent, np.exp(0.01 * np.arange(5000)):
        expected = np.convolve(u, coef)[:3000]
        assert_allclose((Lagged(u, taps) @ coef)[:3000], expected, rtol=1e-10)


def test_numpy_can_build_the_matrix():
    u = whole_numbers(9)
    assert_array_equal(np.asarray(Lagged(u, 3)), scipy.linalg.toeplitz(u, np.zeros(3)))
    assert np.array(Lagged(u, 3), np.float32).dtype == np.float32
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(Lagged(u, 3), copy=False)
    with pytest.raises(ValueError, match="GB"):
        np.asarray(Lagged(u, 10**15))


def test_prediction_agrees_with_lfilter():
    u, coef = whole_numbers(200), [0.5, -1, 2, 0.9, -0.2]
    y = scipy.signal.lfilter([0, 0, 0.5, -1, 2], [1, -0.9, 0.2], u)
    lagged = pickle.loads(pickle.dumps(Lagged(u, 3, delay=2, output=y, poles=2)))
    assert_allclose(lagged @ coef, y, atol=1e-10)
    assert_array_equal(scipy.signal.lfilter(*lagged.to_ba(coef), u), y)


def test_prediction_with_a_long_filter():
    u, coef = whole_numbers(3000), whole_numbers(1100)
    assert_allclose(Lagged(u, 1100, delay=1) @ coef, np.convolve(u, [0, *coef])[:3000], atol=1e-8)


@pytest.mark.parametrize(
    ("samples", "taps"), [(480, 160), (1200, 161), (7873, 225), (7874, 225), (40_000, 2800)]
)
def test_products_by_fft_are_those_of_whole_numbers(samples, taps, instruction_set):
    u, coef = whole_numbers(samples), whole_numbers(taps)
    rows, weights = rows_of(as_regressors(Lagged(u, taps)), u), whole_numbers(samples - taps + 1)
    assert isinstance(rows, SpectralRows)
    assert_allclose(rows.times(coef), np.convolve(u, coef, "valid"), atol=1e-8, rtol=0)
    assert_allclose(rows.weighted_sum(weights), np.correlate(u, weights)[::-1], atol=1e-8, rtol=0)


def test_only_samples_in_complete_rows_must_be_finite():
    u = np.r_[np.ones(9), np.nan]
    require_finite_rows(as_regressors(Lagged(u, 2, delay=1)))
    with pytest.raises(ValueError, match="u must be finite; got nan at index 9"):
        require_finite_rows(as_regressors(Lagged(u, 2)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Lagged(np.ones((4, 2, 1)), 1), "u must have shape"),
        (
            lambda: Lagged(np.ones((4, 2)), (1, 2, 3)),
            "taps must be a number, or one for each of the 2",
        ),
        (lambda: Lagged(np.ones((4, 2)), 1, delay=[0, -1]), "delay must be"),
        (lambda: Lagged(np.ones(4), 0), "taps must be"),
        (lambda: Lagged(np.ones(4), 1, delay=2**62), "delay must be"),
        (lambda: Lagged(np.ones(4), 1, poles=1), "output must be given"),
        (lambda: Lagged(np.ones(4), 1, output=np.ones(3), poles=1), r"shape \(4,\)"),
        (lambda: Lagged(np.ones(4), 2) @ [1, 2, 3], r"coef must have shape \(2,\)"),
        (lambda: as_regressors(Lagged(np.ones(4), 5)), "one complete row"),
        (lambda: as_regressors(np.ones((0, 2))), "non-empty"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_pickle_names_nothing_private_and_keeps_gaps_and_labels():
    pandas = pytest.importorskip("pandas")
    u, y = pandas.Series(whole_numbers(20)), np.ma.masked_greater(np.arange(20.0) % 9, 7)
    lagged = Lagged(u, 2, delay=1, output=y, poles=1)
    stored = pickle.dumps(lagged)
    assert b"binid." not in stored
    assert_array_equal(pickle.loads(stored), lagged)
    assert minimize_risk(pickle.loads(stored), y.data).n == 16
    with pytest.raises(ValueError, match="index"):
        minimize_risk(pickle.loads(stored), u[::-1])
