"""`fit_curve` with default arguments, on data that do not quite obey its model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from binid import Status, fit_curve

LEVELS = np.arange(60.0)
X = LEVELS[:, None]


def usable(fit):
    return fit.status & ~Status.PARTIAL == 0


def covers(found, truth):
    return np.mean((found.low <= truth) & (truth <= found.high))


def test_one_stray_answer_does_not_widen_the_curve():
    levels = np.arange(120)
    ones = np.round(100 * special.ndtr((levels - 30) / 2)) - (levels == 110)
    fit = fit_curve(levels, ones, 100)
    assert fit.ok
    assert (fit.location, fit.scale, fit.floor) == pytest.approx((30, 2, 0), abs=0.05)
    plain = fit_curve(levels, ones, 100, floor=0, lapse=0)
    assert (round(plain.scale, 2), plain.status) == (4.35, Status.MISFIT)
    assert "pass None" in plain.reason


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_fading_plateau_is_left_out(mirrored):
    fade = 1 - np.maximum(LEVELS - 25, 0) / 60
    ones = np.round(50 * special.ndtr((LEVELS - 10) / 2) * fade)
    fit = fit_curve(-LEVELS if mirrored else LEVELS, ones, 50, inverted=mirrored)
    assert (fit.status, "left out" in fit.reason) == (Status.PARTIAL, True)
    assert (abs(fit.location), fit.scale) == pytest.approx((10, 2), abs=0.1)
    assert abs(fit.quantile(0.5).high - fit.location) < 0.4


@pytest.mark.parametrize("model", ["normal", "logistic", "gumbel", "isotonic"])
def test_a_zigzag_is_a_misfit(model):
    fit = fit_curve(range(1, 7), [0, 90, 10, 95, 20, 100], 100, model=model)
    median = fit.quantile(0.5)
    assert fit.status == median.status == Status.MISFIT
    assert 1 < fit.location < 6
    assert (median.low, median.high) == (-np.inf, np.inf)
    assert np.isnan(fit.location_stderr)
    assert not fit.p_value > 1e-9


def test_a_count_above_its_trials_is_clipped():
    ones = np.transpose([[2, 30, 70, 98, 100], [2, 30, 70, 98, 101]])
    fit = fit_curve(range(5), ones, 100)
    assert_array_equal(fit.status, [Status.OK, Status.PARTIAL])
    assert (fit.location[0], "clipped" in fit.channel(1).reason) == (fit.location[1], True)
    assert fit_curve(range(4, -1, -1), ones, 100, inverted=True).ones[0, 1] == 0


@pytest.mark.parametrize("model", ["normal", "isotonic"])
def test_percentages_or_too_few_trials_are_a_misfit(model):
    dose, trials = [2.6, 3.8, 5.1, 7.7, 10.2], [50, 48, 46, 49, 50]
    percent = fit_curve(dose, [12, 33, 52, 86, 88], trials, log=True, model=model)
    halved = fit_curve(LEVELS, np.round(100 * special.ndtr((LEVELS - 25) / 5)), 50, model=model)
    for fit in percent, halved:
        assert fit.has(Status.MISFIT)
        assert "far above the trials" in fit.reason


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_one_wild_count_leaves_the_channel_usable(dtype):
    ones = np.round(100 * special.ndtr((LEVELS - 25) / 2)).astype(dtype)
    ones[-3] = 65535
    fit = fit_curve(LEVELS, ones, 100)
    assert fit.status == Status.PARTIAL
    assert fit.location == pytest.approx(25, abs=0.01)
    assert fit.location_stderr < 0.25


def test_beetles_keep_their_plain_fit():
    # Bliss 1935; the probit line is −34.935 + 19.728 x.
    dose = [1.6907, 1.7242, 1.7552, 1.7842, 1.8113, 1.8369, 1.8610, 1.8839]
    fit = fit_curve(dose, [6, 13, 18, 28, 52, 53, 61, 60], [59, 60, 62, 56, 63, 59, 62, 60])
    assert (fit.status, fit.floor, fit.lapse) == (Status.OK, 0, 0)
    assert (fit.location, fit.scale) == pytest.approx((34.935 / 19.728, 1 / 19.728), rel=1e-4)


def test_mouse(data, instruction_set):
    log = pd.read_csv(data / "thresholds" / "ibl_swc054.csv").query("date <= '2020-08-25'")
    fit = fit_curve(log.contrast, log.choice == -1)
    assert fit.ok
    expected = 4.04487, 21.62939 / 2**0.5, 0.019145, 0.172670
    assert_allclose([fit.location, fit.scale, fit.floor, fit.lapse], expected, rtol=1e-3)


def test_pixel_chip(data):
    chip = np.load(data / "thresholds" / "pybar_fei4.npz")
    hits = chip["hits"].reshape(21, 80, 336)
    fit = fit_curve(chip["plsr_dac"], hits, 100)
    location, scale = (chip[f"pybar_{name}"].reshape(80, 336) for name in ("threshold", "noise"))
    live = hits.max(axis=0) >= 50
    near = abs(fit.location - location)[live] < 0.5
    ratio = fit.scale[live] / scale[live]
    assert np.mean(usable(fit)[live] & near & (ratio < 1.3) & (ratio > 1 / 1.3)) > 0.995
    assert not usable(fit)[~live].any()


def test_lampricide(data):
    table = pd.read_csv(data / "thresholds" / "ecotox_lamprey_tox.csv")
    dose = table.dose.where(table.nominal_dose > 0, 0)
    fit = fit_curve(dose, table.response, table.total, by=table.month, log=True)
    assert list(fit.labels) == ["August", "June", "May", "September"]
    assert fit.ok.all()
    assert_allclose(fit.location, [4.009, 2.659, 1.250, 2.120], atol=1e-3)
    median = fit.quantile(0.5)
    assert median.low[0] < 3.651 < 4.348 < median.high[0]
    assert_allclose([median.low[2], median.high[2]], [1.184, 1.306], atol=0.005)


def test_clean_curves_are_not_flagged_and_keep_the_plain_fit():
    rng, levels = np.random.default_rng(0), np.linspace(-4, 4, 40)
    z = (levels[:, None] - rng.normal(0, 0.5, 30_000)) / rng.uniform(0.4, 1.2, 30_000)
    ones = rng.binomial(25, special.ndtr(z))
    fit = fit_curve(levels, ones, 25)
    assert fit.ok.all()
    assert np.mean(fit.scale == fit_curve(levels, ones, 25, floor=0, lapse=0).scale) > 0.99
    assert np.mean(fit.p_value < 0.05) < 0.06


FAULTS = {
    "stray hits": (lambda p, z: 0.003 + 0.994 * p, Status.OK),
    "low plateau": (lambda p, z: p * np.linspace(0.9, 0.99, p.shape[1]), Status.OK),
    "noise at the lowest levels": (lambda p, z: p + np.exp(-X / 1.5), Status.PARTIAL),
    "lost last level": (lambda p, z: p * (X < 59), Status.PARTIAL),
    "sag": (lambda p, z: p * (1 - np.maximum(z - 3, 0) / 50), Status.PARTIAL),
    "fade to nothing": (lambda p, z: p * (1 - np.maximum(z - 4, 0) / 6), Status.PARTIAL),
}


@pytest.mark.parametrize(("fault", "status"), FAULTS.values(), ids=FAULTS)
def test_faults_beside_the_rise_do_not_move_it(fault, status):
    rng = np.random.default_rng(0)
    location, scale = rng.uniform(20, 30, 600), rng.uniform(1.5, 3, 600)
    z = (X - location) / scale
    fit = fit_curve(LEVELS, rng.binomial(100, np.clip(fault(special.ndtr(z), z), 0, 1)), 100)
    assert np.mean(fit.status == status) > 0.98
    assert covers(fit.quantile(0.5), location) > 0.9
    assert np.sqrt(np.nanmean((fit.scale / scale - 1) ** 2)) < 0.08


@pytest.mark.parametrize("share", [0.02, 0.05])
def test_intervals_allow_for_double_hits_on_the_rise(share):
    rng = np.random.default_rng(0)
    location = rng.uniform(20, 30, 600)
    ones = rng.binomial(100, special.ndtr((X - location) / 2))
    fit = fit_curve(LEVELS, ones + rng.binomial(ones, share), 100)
    assert np.mean(fit.status == Status.PARTIAL) > 0.98
    assert covers(fit.quantile(0.5), location) > 0.9


@pytest.mark.parametrize("trials", [90, 80])
def test_intervals_allow_for_an_excess_that_a_short_plateau_shows(trials):
    levels = np.linspace(-3, 3, 21)
    ones = np.random.default_rng(0).binomial(100, special.ndtr(levels)[:, None], (21, 600))
    assert covers(fit_curve(levels, ones, trials).quantile(0.5), 0) > 0.9


@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize(("trials", "ceiling"), [(300, 255), (270, 255), (70, 63)])
def test_intervals_allow_for_a_counter_that_saturates(trials, ceiling, inverted):
    levels = np.linspace(-5, 5, 41)
    rates = special.ndtr(-levels if inverted else levels)[:, None]
    ones = np.minimum(np.random.default_rng(0).binomial(trials, rates, (41, 300)), ceiling)
    assert covers(fit_curve(levels, ones, trials, inverted=inverted).quantile(0.5), 0) > 0.9


SHAPES = {
    "two steps": lambda x: (special.ndtr(2 * x + 4) + special.ndtr(2 * x - 4)) / 2,
    "two close steps": lambda x: (special.ndtr(1.5 * x + 2.75) + special.ndtr(1.5 * x - 2.75)) / 2,
    "a dip in the rise": lambda x: special.ndtr(x / 2) - 0.4 * np.exp(-4 * (x - 1) ** 2),
    "a small second step": lambda x: 0.8 * special.ndtr(2 * x + 6) + 0.2 * special.ndtr(2 * x - 6),
    "a dip on the shoulder": lambda x: special.ndtr(x) - 0.4 * np.exp(-2 * (x - 2) ** 2),
    "a dip in the plateau": lambda x: special.ndtr(x) - 0.4 * np.exp(-2 * (x - 4) ** 2),
    "zigzag": lambda x: special.ndtr(x / 2) + 0.1 * (-1) ** np.arange(len(x))[:, None],
    "a plateau at 60%": lambda x: 0.6 * special.ndtr(x),
}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_other_shapes_are_misfits(shape):
    rng, levels = np.random.default_rng(0), np.linspace(-6, 6, 30)
    rates = np.clip(shape(levels[:, None] + rng.uniform(-0.3, 0.3, 300)), 0, 1)
    assert fit_curve(levels, rng.binomial(80, rates), 80).has(Status.MISFIT).mean() > 0.85


def test_two_steps_show_in_a_log_of_single_bits():
    rng, levels = np.random.default_rng(0), np.linspace(-6, 6, 3000)
    bits = rng.random((3000, 30)) < SHAPES["two steps"](levels[:, None])
    assert fit_curve(levels, bits).has(Status.MISFIT).mean() > 0.85


NOISES = {
    "logistic": stats.logistic(),
    "heavy tails": stats.t(3),
    "a sharp peak": stats.laplace(),
    "skewed": stats.gumbel_r(),
    "one-sided": stats.gamma(4),
}


@pytest.mark.parametrize("deviation", [0.6, 2, 6])
@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_a_slightly_wrong_shape_is_tolerated_at_many_trials(noise, deviation):
    rng = np.random.default_rng(0)
    rates = noise.cdf((X - rng.uniform(25, 30, 200)) * noise.std() / deviation + noise.mean())
    fit = fit_curve(LEVELS, rng.binomial(1000, rates), 1000)
    assert fit.ok.mean() > 0.93
    assert deviation < 1 or np.median(fit.p_value) < 0.01


def test_a_plateau_within_a_percent_of_level_is_kept():
    rates = special.ndtr((X - 20) / 2) * (1 - 0.015 * np.maximum(X - 27, 0) / 32)
    ones = np.random.default_rng(0).binomial(1000, rates, (60, 300))
    assert fit_curve(LEVELS, ones, 1000).ok.mean() > 0.93


@pytest.mark.parametrize(("points", "trials"), [(30, 1), (100, 1), (6, 5), (20, 80)])
def test_coin_flips_are_seldom_ok(points, trials):
    ones = np.random.default_rng(0).binomial(trials, 0.5, (points, 4000))
    assert fit_curve(range(points), ones, trials).ok.mean() < 0.08


def staircases(trials, rate, step=lambda trial: 1):
    """Logs that go down after a one and up after a zero."""
    rng = np.random.default_rng(0)
    levels, bits = np.zeros((trials + 1, 3000)), np.zeros((trials, 3000), bool)
    offsets = rng.uniform(-1, 1, 3000)
    for i in range(trials):
        bits[i] = rng.random(3000) < rate(levels[i] + offsets)
        levels[i + 1] = levels[i] + step(i + 1) * (1 - 2 * bits[i])
    return levels[:-1], bits


@pytest.mark.parametrize("model", ["normal", "isotonic"])
@pytest.mark.parametrize("trials", [60, 200])
def test_a_staircase_on_coin_flips_is_seldom_ok(trials, model):
    fit = fit_curve(*staircases(trials, lambda _: 0.5), model=model)
    assert fit.ok.mean() < 0.095  # 8%, and three standard errors
    assert "coin flips" in fit.reason[fit.status == Status.UNFINISHED][0]


def test_the_rounding_of_a_staircases_levels_does_not_hide_it():
    levels, bits = staircases(60, lambda _: 0.5)
    rounded = levels + np.random.default_rng(0).uniform(-1e-7, 1e-7, levels.shape)
    assert fit_curve(rounded, bits).ok.mean() < 0.095


@pytest.mark.parametrize("trials", [30, 50, 100])
def test_steps_that_shrink_are_not_taken_for_a_staircase(trials):
    fit = fit_curve(*staircases(trials, special.ndtr, lambda trial: 2 / trial))
    assert not fit.has(Status.UNFINISHED).any()


def test_chance_seldom_widens_the_intervals_of_a_staircase():
    assert np.mean(fit_curve(*staircases(50, special.ndtr)).dispersion > 1) < 0.005


@pytest.mark.parametrize(("trials", "step"), [(30, 1), (100, 0.5)])
def test_a_healthy_staircase_proves_its_rise(trials, step):
    fit = fit_curve(*staircases(trials, lambda level: special.ndtr(step * level)))
    assert fit.has(Status.UNFINISHED).mean() < 0.005


def test_a_falling_curve_with_a_lost_level_is_reversed():
    ones = np.round(100 * special.ndtr((30 - LEVELS) / 2)) * (LEVELS > 0)
    assert fit_curve(LEVELS, ones, 100).status == Status.REVERSED


@pytest.mark.parametrize("repeats", [1, 4])
def test_overdispersion_widens_the_intervals(repeats):
    rng, levels = np.random.default_rng(0), np.repeat(np.linspace(-2, 2, 16 // repeats), repeats)
    rates = special.ndtr(levels[:, None] + np.zeros(1000))
    fit = fit_curve(levels, rng.binomial(25, rng.beta(17 * rates, 17 * (1 - rates))), 25)
    assert fit.ok.mean() > 0.95
    assert np.median(fit.dispersion) == pytest.approx(1 + 24 / 18, rel=0.2)
    assert covers(fit.quantile(0.5), 0) > 0.9


@pytest.mark.parametrize("q", [0.5, 0.9])
def test_two_choices_with_unstated_lapses(q):
    rng, levels = np.random.default_rng(0), np.linspace(-3, 5, 12)
    rates = 0.5 + (0.5 - rng.uniform(0, 0.06, 600)) * special.ndtr(levels[:, None])
    fit = fit_curve(levels, rng.binomial(60, rates), 60, floor=0.5)
    assert fit.ok.mean() > 0.97
    assert covers(fit.quantile(q), special.ndtri(q)) > 0.9


@pytest.mark.parametrize("trials", [30, 100])
def test_adaptive_logs_are_honest_in_each_tail(trials):
    rng = np.random.default_rng(0)
    levels, bits = np.zeros((trials + 1, 1500)), np.zeros((trials, 1500), bool)
    levels[0] = rng.uniform(-3, 3, 1500)
    for i in range(trials):
        bits[i] = rng.normal(size=1500) <= levels[i]
        levels[i + 1] = levels[i] - (bits[i] - 0.5) * 6 / (i + 1) ** 0.8
    fit, shares = fit_curve(levels[:-1], bits), np.array([[0.5], [0.999]])
    assert fit.ok.mean() > 0.96
    for found, truth in (fit.quantile(shares), special.ndtri(shares)), (fit.scale_interval(), 1):
        assert np.max([np.mean(found.low > truth, -1), np.mean(found.high < truth, -1)]) < 0.05
