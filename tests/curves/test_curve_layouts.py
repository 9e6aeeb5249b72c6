"""Axes, labels, logarithms and workers change no number."""

import concurrent.futures
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from binid import Status, fit_curve

LEVELS = np.linspace(-4, 4, 25)


def counts(*shape):
    """Some channels have a floor, and some have lost their last level."""
    rng = np.random.default_rng(0)
    rates = special.ndtr(np.subtract.outer(LEVELS, rng.uniform(-1, 1, shape)))
    rates += (1 - rates) * rng.choice([0, 0, 0, 0.05], shape)
    rates[-1] *= rng.random(shape) < 0.9
    return rng.binomial(50, rates)


def table(fit):
    return pd.DataFrame(fit.to_dict() | {"high": np.ravel(fit.quantile(0.8).high)})


@pytest.mark.parametrize("model", ["gumbel", "isotonic"])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_channels_of_any_shape_along_any_axis(model, axis):
    ones, trials = counts(4, 5), np.arange(50, 55)
    flat = fit_curve(LEVELS, ones.reshape(25, 20), np.tile(trials, (1, 4)), model=model)
    moved = (np.moveaxis(x, 0, axis).copy() for x in (ones, trials[None, None]))
    fit = fit_curve(LEVELS, *moved, model=model, axis=axis)
    pd.testing.assert_frame_equal(table(fit), table(flat))
    assert (fit.location.shape, fit.ones.shape, fit.cov.shape) == ((4, 5), (25, 4, 5), (4, 5, 2, 2))
    assert_array_equal(fit.probability([0, 1]), flat.probability([0, 1]).reshape(2, 4, 5))
    for index in (2, -2), 13:
        pd.testing.assert_frame_equal(table(fit.channel(index)), table(flat.channel(13)))


@pytest.mark.parametrize("own_levels", [False, True])
@pytest.mark.parametrize("executor", [False, True])
def test_tasks_and_workers(executor, own_levels):
    ones, floor = counts(2, 5300), np.linspace(0, 1e-3, 10_600).reshape(2, -1)
    levels = LEVELS[:, None, None] + floor if own_levels else LEVELS
    with concurrent.futures.ProcessPoolExecutor(1) as pool:
        fit = fit_curve(levels, ones, 50, lapse=floor * 0, workers=pool if executor else 2)
    end = fit_curve(levels[:, 1, -99:] if own_levels else LEVELS, ones[:, 1, -99:], 50, lapse=0)
    for name in "location", "floor", "status", "p_value", "reason", "ones":
        assert_array_equal(getattr(fit, name)[..., 1, -99:], getattr(end, name))


@pytest.mark.parametrize("model", ["normal", "isotonic"])
def test_intervals_in_tasks_are_those_of_each_channel(model):
    fit, shares = fit_curve(LEVELS, counts(2, 1000), 50, model=model), np.array([0.2, 0.8])
    found, scales = fit.quantile(shares[:, None, None], workers=2), fit.scale_interval(workers=2)
    for index in (0, 0), (0, 999), (1, 873):
        assert_array_equal(found.high[:, *index], fit.channel(index).quantile(shares).high)
        assert scales.low[index] == fit.channel(index).scale_interval().low


def test_a_bad_count_is_named_by_its_place_in_the_whole():
    ones = counts(6000)
    ones[3, 5900] = -1
    with pytest.raises(ValueError, match=r"got -1 at index \(3, 5900\)"):
        fit_curve(LEVELS, ones, 50, workers=2)


@pytest.mark.parametrize("inverted", [False, True])
def test_a_long_log_in_tasks_is_its_table(inverted):
    rng = np.random.default_rng(0)
    places = np.r_[rng.integers(1, 25, 270_000), 0]
    bits = rng.normal(size=len(places)) < LEVELS[places]
    log = np.ma.MaskedArray(bits ^ inverted, rng.random(len(places)) < 0.1, int)
    ones, trials = (np.bincount(places, x & ~log.mask) for x in (bits, True))
    fit = fit_curve(LEVELS[places], log, inverted=inverted, workers=2)
    pd.testing.assert_frame_equal(table(fit), table(fit_curve(LEVELS, ones, trials)))
    log[-2] = 2
    with pytest.raises(ValueError, match="got 2 at index 269999"):
        fit_curve(LEVELS[places], log)


def test_a_large_scan_is_not_copied_as_doubles():
    ones = np.tile(np.round(99 * special.ndtr(np.linspace(-4, 4, 50)))[:, None], 50_000)
    tracemalloc.start()
    fit_curve(np.arange(50), ones, 99)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * ones.nbytes


def test_a_long_table_by_label():
    ones = np.ma.MaskedArray(counts(3), np.arange(25)[:, None] < [0, 4, 0])
    long = (
        pd.DataFrame(ones, LEVELS, ["a", "b", "c"]).stack().dropna().sample(frac=1, random_state=0)
    )
    fit = fit_curve(long.index.get_level_values(0), long, 50, by=long.index.get_level_values(1))
    fit = pickle.loads(pickle.dumps(fit))
    assert (list(table(fit).label), fit.channel(1).labels) == (["a", "b", "c"], "b")
    pd.testing.assert_frame_equal(
        table(fit).drop(columns="label"), table(fit_curve(LEVELS, ones, 50))
    )


@pytest.mark.parametrize("model", ["gumbel", "isotonic"])
def test_log_is_the_fit_in_ln_threshold(model):
    ones = counts(30)
    ones[:, 0], ones[:, 1] = 0, 50 * (LEVELS > 0)
    plain, fit = (
        fit_curve(LEVELS, ones, 50, model=model),
        fit_curve(np.exp(LEVELS), ones, 50, model=model, log=True),
    )
    assert_allclose(fit.scale, plain.scale, rtol=1e-6)
    assert_allclose(fit.location_stderr, plain.location_stderr * fit.location, rtol=1e-6)
    assert_allclose(fit.gap_high, np.exp(plain.gap_high))
    assert_allclose(fit.probability(np.exp([-1, 2])), plain.probability([-1, 2]), rtol=1e-6)
    for name in "value", "low", "high":
        expected = np.exp(getattr(plain.quantile(0.6), name))
        assert_allclose(np.maximum(getattr(fit.quantile(0.6), name), 0), expected, rtol=1e-6)


def test_controls_show_the_floor():
    dose = np.array([0, 1, 2, 4, 8, 16])
    rates = 0.1 - 0.9 * np.expm1(-((dose / 5) ** 2))
    fit = fit_curve(dose, np.round(1000 * rates), 1000, model="gumbel", log=True)
    assert fit.ok
    assert (fit.location, fit.scale, fit.floor) == pytest.approx((5, 0.5, 0.1), rel=0.01)
    assert fit.probability(0) == fit.floor
    refuted = fit_curve(dose, [300, 2, 100, 500, 900, 998], 1000, log=True, floor=0)
    assert refuted.status == Status.MISFIT


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"axis": 1}, "axis must be one of the 1 axes"),
        ({"log": True, "thresholds": [-1, 1, 2]}, "thresholds must be 0 or more with log=True"),
        ({"by": ["a", "b"]}, "by must have a label for each"),
        ({"by": ["a", None, "b"]}, "none missing"),
        ({"by": [1, np.nan, 1]}, "none missing"),
        ({"by": [1, 2, 1], "ones": [0, 1, 2]}, "got 2 at index 2"),
        ({"trials": [5, 1, 5], "ones": [0, 2, 5]}, "got 2 at index 1"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(ValueError, match=message):
        fit_curve(**{"thresholds": [1, 2, 3], "ones": [0, 1, 1]} | change)
