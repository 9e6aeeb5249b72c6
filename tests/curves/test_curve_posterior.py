"""Intervals against the posterior on a dense grid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from binid import Status, fit_curve


def weights(levels, ones, trials, locations, scales, floors=(0,), lapses=(0,), power=1):
    """(locations, scales), summed over rates that have exponential priors of mean 0.1."""
    z = (levels - locations[:, None, None]) / scales[:, None]
    below, above = special.ndtr(z) + 1e-300, special.ndtr(-z) + 1e-300
    logs = [
        power * np.log(floor + (1 - floor - lapse) * below) @ ones
        + power * np.log(lapse + (1 - floor - lapse) * above) @ (trials - ones)
        - 10 * (floor + lapse)
        for floor in floors
        for lapse in lapses
    ]
    return np.exp(logs - np.max(logs)).sum(axis=0)


def share_below(mass, values, end):
    order = np.argsort(values, axis=None)
    values, mass = values.ravel()[order], mass.ravel()[order]
    distinct, starts = np.unique(values, return_index=True)
    mass = np.add.reduceat(mass, starts)
    return np.interp(end, distinct, (np.cumsum(mass) - mass / 2) / mass.sum())


def assert_equal_tails(fit, mass, locations, scales, confidence=0.95):
    place, scale = np.meshgrid(locations, scales, indexing="ij")
    for values, found in [
        (place, fit.quantile(0.5, confidence=confidence)),
        (place + special.ndtri(0.99) * scale, fit.quantile(0.99, confidence=confidence)),
        (scale, fit.scale_interval(confidence)),
    ]:
        tails = share_below(mass, values, found.low), 1 - share_below(mass, values, found.high)
        assert_allclose(tails, (1 - confidence) / 2, rtol=0.2)


def under_prior(fit, guess):
    return fit._with(fit._curves.under_prior(np.array(guess, float)[:, None])._asdict())


def grid(fit, size):
    steps = np.linspace(-6, 6, size)
    error = fit.scale_stderr / fit.scale
    return fit.location + fit.location_stderr * steps, fit.scale * np.exp(error * steps)


@pytest.mark.parametrize("confidence", [0.5, 0.95, 0.9999])
def test_plain_curve(instruction_set, confidence):
    levels = np.linspace(-3, 3, 13)
    ones = np.round(300 * special.ndtr(levels - 0.2))
    fit = fit_curve(levels, ones, 300)
    locations, scales = grid(fit, 150)
    mass = weights(levels, ones, 300, locations, scales)
    assert_equal_tails(fit, mass, locations, scales, confidence)


@pytest.mark.parametrize("lapse", [0, 0.04])
def test_a_lapse_is_integrated_out_even_where_none_was_seen(lapse):
    levels = np.linspace(-3, 4, 12)
    ones = np.round(600 * (0.5 + (0.5 - lapse) * special.ndtr(levels)))
    fit = fit_curve(levels, ones, 600, floor=0.5)
    locations, scales = grid(fit, 70)
    lapses = (np.arange(40) + 0.5) / 40 * (0.008 + 2 * lapse)
    mass = weights(levels, ones, 600, locations, scales, [0.5], lapses)
    assert_equal_tails(fit, mass, locations, scales)


def test_floor_and_lapse_that_trade_with_the_scale():
    levels = np.linspace(-3, 3, 9)
    ones = np.round(3000 * (0.1 + 0.75 * special.ndtr(levels)))
    fit = fit_curve(levels, ones, 3000)
    assert (fit.floor, fit.lapse) == pytest.approx((0.1, 0.15), abs=1e-3)
    locations, scales = grid(fit, 50)
    rates = np.linspace(-0.03, 0.03, 15)
    mass = weights(levels, ones, 3000, locations, scales, 0.1 + rates, 0.15 + rates)
    assert_equal_tails(fit, mass, locations, scales)


@pytest.mark.parametrize("guess", [(0.2, 1, 0.5, 0.5), (2, 0.05, 0.01, 0.002), (-1, 3, 4, 3)])
@pytest.mark.parametrize("ones", [[0, 0, 1, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1, 1]])
def test_under_a_prior_from_any_guess(ones, guess):
    levels, ones = np.array([-3, -1.5, -0.5, 0.3, 0.6, 1.5, 3]), np.array(ones)
    fit = under_prior(fit_curve(levels, ones, floor=0, lapse=0), [*guess, 0, -2, 4, 0.02, 3])
    cells = (np.arange(300) + 0.5) / 300
    locations, scales = -2 + 6 * cells, 0.02 * 150**cells
    mass = weights(levels, ones, 1, locations, scales)
    assert_equal_tails(fit, mass, locations, scales, 0.8)
    median = share_below(mass.sum(axis=0), scales, fit.scale)
    assert (fit.status, median) == (Status.OK, pytest.approx(0.5, abs=0.02))


def test_a_scale_pressed_to_its_bound_keeps_its_intervals():
    levels = np.linspace(-3, 3, 25)
    fit = fit_curve(levels, np.round(1e5 * special.ndtr(levels)), 10**5, floor=0, lapse=0)
    point = under_prior(fit, [0, 0.1, 0.1, 0.01, 0, -5, 5, 0.01, 0.1]).quantile(0.9)
    assert (point.low, point.high) == pytest.approx([0.1 * special.ndtri(0.9)] * 2, abs=1e-3)


def test_ends_that_the_data_leave_open():
    step = fit_curve([1, 2, 4, 7], [0, 0, 10, 10], 10).scale_interval()
    assert (step.low, step.status) == (0, Status.SEPARATED)
    assert 0.3 < step.high < 1.5
    shallow = fit_curve([0, 1], [7, 13], 20)
    assert shallow.ok
    assert shallow.scale_interval().high == shallow.quantile(0.9).high == np.inf
    assert np.isfinite(shallow.quantile(0.9).low)
    none = fit_curve(range(3), [1, 5, 9], 10, model="isotonic").scale_interval()
    assert (none.low, none.high) == (0, np.inf)
