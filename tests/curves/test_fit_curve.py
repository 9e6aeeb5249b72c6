import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from binid import Status, fit_curve, instruction_sets, use_instruction_set

MODELS = ["normal", "logistic", "gumbel", "isotonic"]
SHAPES = {"normal": stats.norm, "logistic": stats.logistic, "gumbel": stats.gumbel_l}
LOG_TAILS = {
    "normal": lambda z: (special.log_ndtr(z), special.log_ndtr(-z)),
    "logistic": lambda z: (special.log_expit(z), special.log_expit(-z)),
    "gumbel": lambda z: (
        np.where(z < -40, z, np.log(-np.expm1(-np.exp(np.minimum(z, 99))))),
        -np.exp(np.minimum(z, 99)),
    ),
}
DILUTIONS = [(0, 0), (0.5, 0), (0, 0.05), (0.25, 0.02)]
CRITICAL = stats.chi2.ppf(0.95, 1)


def log_likelihood(z, ones, trials, model, floor=0, lapse=0):
    with np.errstate(divide="ignore"):
        one, zero = (
            np.logaddexp(np.log(chance), np.log1p(-floor - lapse) + side)
            for chance, side in zip((floor, lapse), LOG_TAILS[model](z), strict=True)
        )
    return np.sum(ones * one + (trials - ones) * zero, axis=-1)


def scan(seed, points=15, channels=6, trials=20, floor=0, lapse=0):
    rng = np.random.default_rng(seed)
    levels = np.sort(rng.uniform(-3, 3, points))
    shares = special.ndtr(levels[:, None] - rng.uniform(-1, 1, channels))
    return levels, rng.binomial(trials, floor + (1 - floor - lapse) * shares), trials


def numbers(fit):
    tail = fit.quantile(0.7)
    return np.array([fit.location, fit.scale, fit.status, tail.value, tail.low, tail.high, tail.n])


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
@pytest.mark.parametrize(
    ("name", "expected", "isotonic"),
    [
        ("neyer1994", (5.392185, 1.041225, 0.438711), None),
        ("wu_tian_3pod", (10.187659, 0.968219, 0.474979), None),
        ("benhamou2003_ropi", (0.091093, 0.017186, 0.003725), (0.09383622, 8)),
        ("gorla2017_751", (40.811073, 0.887194, 0.369595), (41.17241, 5)),
        ("finney71", (0.685338, 0.237349, 0.022068), None),
    ],
)
def test_published_figures(data, instruction_set, name, expected, isotonic, unit):
    table = pd.read_csv(data / "thresholds" / f"{name}.csv").sample(frac=1, random_state=0)
    if name == "finney71":
        table = table[table.x > 0]
        arguments = np.log10(table.x) * unit, table.k, table.n
    else:
        arguments = table.x * unit, table.y
    fit = fit_curve(*arguments)
    assert fit.ok
    assert_array_equal(
        np.round(np.divide([fit.location, fit.scale, fit.location_stderr], unit), 6), expected
    )
    assert fit.quantile(0.5).stderr == pytest.approx(fit.location_stderr, rel=1e-6)
    if isotonic:
        median = fit_curve(*arguments, model="isotonic").location / unit
        assert round(median, isotonic[1]) == isotonic[0]


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_published_two_choice_task(data, unit):
    table = pd.read_csv(data / "thresholds" / "psignifit_2afc.csv").sample(frac=1, random_state=0)
    median = fit_curve(table.x * unit, table.k, table.n, floor=0.5).quantile(0.5)
    assert abs(median.value - 0.0046 * unit) < median.stderr < 0.0002 * unit


@pytest.mark.parametrize("model", SHAPES)
@pytest.mark.parametrize(("floor", "lapse"), DILUTIONS)
def test_maximum_and_errors_match_numpy(instruction_set, model, floor, lapse):
    levels, ones, trials = scan(0, channels=1, trials=200, floor=floor, lapse=lapse)
    fit = fit_curve(levels, ones[:, 0], trials, model=model, floor=floor, lapse=lapse)
    best = optimize.minimize(
        lambda p: -log_likelihood((levels - p[0]) / p[1], ones[:, 0], trials, model, floor, lapse),
        [0, 1],
        method="Nelder-Mead",
        options={"xatol": 1e-9, "fatol": 1e-12, "initial_simplex": [[0, 1], [0.3, 1], [0, 1.3]]},
    )
    assert_allclose([fit.location, fit.scale], best.x, atol=1e-6)
    z, reach = (levels - fit.location) / fit.scale, 1 - floor - lapse
    rates = floor + reach * SHAPES[model].cdf(z)
    assert_allclose(fit.probability(levels), rates)
    slopes = reach * SHAPES[model].pdf(z) * np.array([np.ones_like(z), z]) / fit.scale
    covariance = fit.dispersion * np.linalg.inv(slopes * trials / (rates * (1 - rates)) @ slopes.T)
    assert_allclose([fit.location_stderr, fit.scale_stderr], np.diag(covariance) ** 0.5, rtol=1e-5)
    assert_allclose(fit.cov, covariance, rtol=1e-5)
    assert fit.log_likelihood == pytest.approx(-best.fun)
    lever = np.array([1, SHAPES[model].ppf(0.9)])
    assert fit.quantile(0.9).stderr == pytest.approx((lever @ covariance @ lever) ** 0.5, rel=1e-6)


@pytest.mark.parametrize("model", SHAPES)
@pytest.mark.parametrize(("floor", "lapse"), DILUTIONS)
@pytest.mark.parametrize(("trials", "q"), [(1, 0.5), (3, 0.05), (50, 0.9)])
def test_peak_against_brute_force(model, floor, lapse, trials, q):
    levels, ones, _ = scan(trials, trials=trials, floor=floor, lapse=lapse)
    fits = fit_curve(levels, ones, trials, model=model, floor=floor, lapse=lapse)
    usable = np.flatnonzero(np.isfinite(fits.location))
    assert len(usable)
    slopes = np.logspace(-1.2, 2.4, 20)[:, None]
    for channel in usable:
        fit, k = fits.channel(channel), ones[:, channel]
        rates = fit.probability(levels)
        rates = np.where(np.isnan(rates), k / trials, rates)
        peak = np.sum(special.xlogy(k, rates) + special.xlogy(trials - k, 1 - rates))
        grid = (levels - np.linspace(-3, 3, 40)[:, None, None]) * slopes
        assert log_likelihood(grid, k, trials, model, floor, lapse).max() <= peak + 1e-7
        found = fit.quantile(q)
        assert found.low <= found.value <= found.high or np.isnan(found.value)


@pytest.mark.parametrize("model", ["normal", "isotonic"])
@pytest.mark.parametrize("q", [0.5, 0.9])
def test_intervals_cover(model, q):
    rng = np.random.default_rng(0)
    levels, location = np.linspace(-3, 3, 13), rng.uniform(-1, 1, 3000)
    ones = rng.binomial(20, special.ndtr(levels[:, None] - location))
    found, truth = fit_curve(levels, ones, 20, model=model).quantile(q), location + special.ndtri(q)
    covered = np.mean((found.low <= truth) & (truth <= found.high))
    assert 0.93 < covered < (0.965 if model == "normal" else 1)
    assert not np.any((found.value < found.low) | (found.value > found.high))


@pytest.mark.parametrize("q", [0.5, 0.9])
@pytest.mark.parametrize(
    ("points", "trials", "floor"), [(30, 1, 0), (7, 10, 0), (15, 1, 0), (60, 1, 0.5)]
)
def test_intervals_cover_with_few_trials(q, points, trials, floor):
    rng = np.random.default_rng(1)
    levels, location = np.linspace(-3, 3, points), rng.uniform(-0.5, 0.5, 3000)
    ones = rng.binomial(trials, floor + (1 - floor) * special.ndtr(levels[:, None] - location))
    found = fit_curve(levels, ones, trials, floor=floor, lapse=0 if floor else None).quantile(q)
    truth = location + special.ndtri(q)
    assert 0.94 < np.mean((found.low <= truth) & (truth <= found.high)) < 0.99


@pytest.mark.parametrize(("floor", "lapse"), [(0.02, 0.02), (0.5, 0.02)])
def test_clustered_levels_against_brute_force(floor, lapse):
    rng, levels = np.random.default_rng(0), np.array([-4.9, -3.8, -3.1, -2.6, 0.5, 0.7, 2.4, 4.3])
    z = (levels[:, None] - rng.normal(0, 1.5, 300)) / np.exp(rng.uniform(-1.5, 1, 300))
    ones = rng.binomial(30, floor + (1 - floor - lapse) * special.ndtr(z))
    fit = fit_curve(levels, ones, 30, floor=floor, lapse=lapse)
    rates = fit.probability(levels)
    rates = np.where(np.isnan(rates), np.clip(ones / 30, floor, 1 - lapse), rates)
    peaks = np.sum(ones * np.log(rates) + (30 - ones) * np.log1p(-rates), axis=0)
    place, scale = np.reshape(
        np.meshgrid(np.arange(-7, 7, 0.07), np.geomspace(0.02, 20)), (2, -1, 1)
    )
    grid = floor + (1 - floor - lapse) * special.ndtr((levels - place) / scale)
    leads = np.log(grid) @ ones + np.log1p(-grid) @ (30 - ones) - peaks
    assert leads[:, np.isfinite(fit.location)].max() < 1e-3


@pytest.mark.parametrize("chance", [1e-300, 1e-20])
def test_a_negligible_floor_or_lapse_changes_nothing(chance):
    expected = numbers(fit_curve(*scan(0)))
    assert_allclose(numbers(fit_curve(*scan(0), floor=chance, lapse=chance)), expected, atol=1e-5)


@pytest.mark.parametrize("model", MODELS)
def test_several_quantiles_in_one_call(model):
    fit, shares = fit_curve(*scan(0), model=model), np.array([0.01, 0.5, 0.8])
    table, column = fit.quantile(shares[:, None]), fit.channel(2).quantile(shares)
    for name in ("value", "low", "high", "stderr", "n", "status"):
        assert_array_equal(getattr(table, name), [getattr(fit.quantile(q), name) for q in shares])
        assert_array_equal(getattr(column, name), getattr(table, name)[:, 2])


def test_logs_of_unequal_length_may_be_padded_with_masks():
    levels, ones, trials = scan(0, channels=3)
    padding = np.arange(15)[:, None] >= [15, 11, 0]
    thresholds = np.ma.masked_invalid(np.where(padding, np.nan, levels[:, None]))
    counts = np.ma.MaskedArray(np.where(padding, -1, trials), padding)
    for fit in (fit_curve(thresholds, ones, trials), fit_curve(levels, ones, counts)):
        assert_allclose(numbers(fit)[:, 1], numbers(fit_curve(levels[:11], ones[:11, 1], trials)))
        assert_array_equal(fit.status, [Status.OK, Status.OK, Status.UNIDENTIFIED])


DEGENERATE = [
    ([0, 0, 0, 0, 0], Status.STUCK),
    ([20, 20, 20, 20, 20], Status.STUCK),
    ([19, 15, 9, 4, 1], Status.REVERSED),
    ([20, 20, 20, 0, 0], Status.REVERSED),
    ([10, 9, 11, 10, 10], Status.UNIDENTIFIED),
    ([10, 10, 10, 10, 10], Status.UNIDENTIFIED),
    ([-1, -1, 7, -1, -1], Status.UNIDENTIFIED),
    ([-1, -1, -1, -1, -1], Status.UNIDENTIFIED),
    ([0, 0, 0, 0, 3], Status.SEPARATED | Status.OUT_OF_RANGE),
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("chance", [0, 0.01])
def test_degenerate_channels_get_a_status_and_disturb_no_other(model, chance):
    good, options = [1, 5, 9, 16, 19], {"model": model, "floor": chance, "lapse": chance}
    columns = [column for ones, _ in DEGENERATE for column in (ones, good)]
    fit = fit_curve(range(5), np.ma.masked_less(np.transpose(columns), 0), 20, **options)
    assert_array_equal(fit.status[::2], [status for _, status in DEGENERATE])
    assert np.isnan([fit.location[::2], fit.scale[::2], fit.quantile(0.5).value[::2]]).all()
    assert np.isnan(fit.probability(3.5)[::2]).all() or model == "isotonic"
    alone = numbers(fit_curve(range(5), good, 20, **options))
    assert np.all(alone == numbers(fit)[:, 1::2].T)
    median = fit.quantile(0.5)
    assert (median.low[0], median.high[0]) == (4, np.inf)
    assert (median.low[2], median.high[2]) == (-np.inf, 0)
    assert (median.low[4], median.high[4]) == (-np.inf, np.inf)


@pytest.mark.parametrize("model", MODELS)
def test_no_overlap_gives_the_gap(model):
    fit = fit_curve([1, 2, 4, 7], [0, 0, 10, 10], 10, model=model)
    assert (fit.status, fit.gap_low, fit.gap_high) == (Status.SEPARATED, 2, 4)
    assert 2 < fit.location < 4
    assert np.isnan([fit.scale, fit.location_stderr]).all()
    assert (fit.quantile(0.5).low, fit.quantile(0.5).high) == (2, 4)
    # Single trials leave room for noise, so the interval is wider than the gap.
    assert fit_curve(range(8), [0] * 4 + [1] * 4, model=model).quantile(0.5).high > 4
    touching = fit_curve([1, 2, 4, 7], [0, 3, 10, 10], 10, model=model)
    assert (touching.status, touching.gap_low, touching.gap_high) == (Status.SEPARATED, 1, 4)


def test_a_step_has_only_a_median():
    fit = fit_curve([1, 2, 4, 7], [0, 0, 10, 10], 10)
    assert_array_equal(fit.probability([2, 3, 4]), [0, np.nan, 1])
    assert np.isnan(fit.quantile(0.9).value)
    assert fit.quantile(0.9).status == Status.SEPARATED | Status.UNIDENTIFIED


@pytest.mark.parametrize(
    ("levels", "ones"),
    [
        ([0.062, 0.636, 0.663, 0.681, 0.689, 0.709, 0.86], [1, 2, 1, 2, 2, 3, 3]),
        ([0.023, 0.119, 0.143, 0.671, 0.729, 0.733, 0.908], [0, 1, 1, 2, 3, 3, 3]),
    ],
)
def test_a_steep_peak_away_from_the_best_step_is_found(levels, ones):
    levels, ones = np.array(levels), np.array(ones)
    fit = fit_curve(levels, ones, 3, floor=0.1, lapse=0.1)
    locations, scales = np.meshgrid(np.linspace(0, 1, 200), np.geomspace(0.01, 1, 100))
    grid = (levels - locations[..., None]) / scales[..., None]
    found = log_likelihood((levels - fit.location) / fit.scale, ones, 3, "normal", 0.1, 0.1)
    assert found >= log_likelihood(grid, ones, 3, "normal", 0.1, 0.1).max()


def test_a_two_choice_task_at_chance_has_no_curve():
    ones = np.random.default_rng(0).binomial(50, 0.5, (10, 500))
    assert np.isfinite(fit_curve(range(10), ones, 50, floor=0.5).location).mean() < 0.03


@pytest.mark.parametrize("model", SHAPES)
@pytest.mark.parametrize("far", [1e3, 1e12])
def test_far_levels_that_agree_change_nothing(model, far):
    levels, ones, trials = scan(0)
    wide = fit_curve(
        np.r_[-far, levels, far], np.vstack([[0] * 6, ones, [trials] * 6]), trials, model=model
    )
    assert_allclose(
        numbers(wide)[:6], numbers(fit_curve(levels, ones, trials, model=model))[:6], 1e-6
    )


@pytest.mark.parametrize("model", SHAPES)
@pytest.mark.parametrize("lapse", [None, 0.02])
def test_the_tails_that_are_neglected_are_the_same_on_every_instruction_set(
    instruction_set, model, lapse
):
    rng, levels = np.random.default_rng(0), np.linspace(-6, 6, 47)
    ones = rng.binomial(40, special.ndtr(levels[:, None] / rng.uniform(0.2, 1, 50)))
    found = numbers(fit_curve(levels, ones, 40, model=model, lapse=lapse))
    use_instruction_set(instruction_sets()[0])
    expected = numbers(fit_curve(levels, ones, 40, model=model, lapse=lapse))
    assert_allclose(found, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("model", SHAPES)
def test_a_stray_hit_far_in_the_tail_has_a_finite_maximum(instruction_set, model):
    levels, ones = np.array([-500.0, -1, 0, 1]), np.array([1, 10**6, 5 * 10**6, 9 * 10**6])
    trials = np.array([1, 10**7, 10**7, 10**7])
    fit = fit_curve(levels, ones, trials, model=model, floor=0, lapse=0)
    nearby = fit.scale * np.array([[0.9999], [1], [1.0001]])
    assert fit.ok
    assert log_likelihood((levels - fit.location) / nearby, ones, trials, model).argmax() == 1


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("unit", "offset"), [(1e-300, 0), (1e300, 0), (1, 1e9)])
def test_units_and_offsets(model, unit, offset):
    levels, ones, trials = scan(1)
    plain = numbers(fit_curve(levels, ones, trials, model=model))
    moved = numbers(fit_curve(levels * unit + offset, ones, trials, model=model))
    assert_allclose((moved[[0, 3, 4, 5]] - offset) / unit, plain[[0, 3, 4, 5]], atol=1e-5)
    assert_allclose(moved[1] / unit, plain[1], atol=1e-5)


@pytest.mark.parametrize("model", MODELS)
def test_forms_of_the_same_data(model):
    levels, ones, trials = scan(2, channels=150)
    expected = numbers(fit_curve(levels, ones, trials, model=model))
    rng = np.random.default_rng(0)
    log = np.repeat(levels, trials)
    bits = (np.arange(trials)[:, None] < ones[:, None]).reshape(len(log), -1)
    order = rng.permuted(np.indices(bits.shape)[0], axis=0)
    spoiled = np.ma.masked_invalid(np.vstack([ones, np.full(150, np.nan)]))
    for arguments, inverted in [
        ((levels[::-1], ones[::-1].astype(">i2"), np.full(15, trials, np.float32)), False),
        ((levels.tolist(), pd.DataFrame(ones), np.full((1, 150), trials)), False),
        ((levels, np.asfortranarray(trials - ones, np.uint8), trials), True),
        ((log, bits), False),
        ((log[order], ~np.take_along_axis(bits, order, axis=0)), True),
        ((np.r_[levels, 0.5], spoiled, trials), False),
    ]:
        assert_array_equal(numbers(fit_curve(*arguments, model=model, inverted=inverted)), expected)


def test_result_is_independent_of_its_inputs_and_pickles():
    levels, ones, trials = scan(3)
    floor = np.linspace(0, 0.05, 6)
    fit = fit_curve(levels, ones, trials, floor=floor)
    before, single = numbers(fit), numbers(fit_curve(levels, ones[:, 4], trials, floor=floor[4]))
    levels[:], ones[:], floor[:] = 0, 0, 0
    assert_array_equal(numbers(pickle.loads(pickle.dumps(fit))), before)
    assert_array_equal(numbers(fit.channel(4)), single)
    assert "6 OK" in repr(fit)


@pytest.mark.parametrize("model", MODELS)
def test_probability_inverts_quantile(model):
    fit = fit_curve(*scan(4, floor=0.1, trials=500), model=model, floor=0.1, lapse=0)
    q = np.linspace(0.3, 0.8, 6)
    assert_allclose(fit.probability(fit.quantile(q).value[np.newaxis])[0], 0.1 + 0.9 * q)
    assert fit.probability([0, 1, 2]).shape == (3, 6)
    assert fit.channel(0).probability(0.5) == fit.probability(0.5)[0]


def test_isotonic_curve_joins_the_centres_of_pooled_levels():
    fit = fit_curve([1, 2, 3, 4], [0, 5, 3, 9], 9, model="isotonic")
    assert_allclose(fit.probability([0, 1, 2.5, 4]), [np.nan, 0.05, 0.45, 0.95])
    assert fit.location == pytest.approx(2.65)
    assert fit.quantile(0.99).status == Status.OUT_OF_RANGE


def test_isotonic_status_ignores_the_spacing_of_the_levels():
    steps = np.arange(16.0)
    rates = 0.1 + 0.7 * special.ndtr(steps[:, None] - 3)
    ones = np.random.default_rng(0).binomial(20, rates, (16, 200))
    assert fit_curve(2**steps, ones, 20, model="isotonic").ok.all()


def test_isotonic_interval_against_scipy():
    levels, ones, trials = scan(5, trials=4, channels=20)
    found = fit_curve(levels, ones, trials, model="isotonic").quantile(0.4)
    edges = np.r_[-np.inf, levels, np.inf]
    for channel, k in enumerate(ones.T):
        profile = []
        for cut in range(len(k) + 1):
            left, right = (
                optimize.isotonic_regression(side / trials).x for side in np.split(k, [cut])
            )
            rates = np.r_[np.minimum(left, 0.4), np.maximum(right, 0.4)]
            profile.append(stats.binom.logpmf(k, trials, rates).sum())
        cuts = np.flatnonzero(2 * (max(profile) - np.array(profile)) <= CRITICAL)
        assert (found.low[channel], found.high[channel]) == (edges[cuts[0]], edges[cuts[-1] + 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ones": [0, 2, 1]}, "ones must be whole numbers from 0 to trials; got 2 at index 1"),
        ({"ones": [0, 0.5, 1]}, "got 0.5"),
        ({"ones": [0, np.nan, 1]}, "got nan"),
        ({"ones": []}, "ones must be non-empty"),
        ({"thresholds": [1, np.nan, 3]}, "thresholds must be finite; got nan at index 1"),
        ({"thresholds": [1, 2]}, "thresholds must be a scalar or have shape"),
        ({"ones": [[0, 1, 1]] * 2}, "The points lie along axis=0"),
        ({"trials": [1, 2]}, "trials must be a scalar or have shape"),
        ({"trials": 1.5}, "trials must be whole"),
        ({"model": "probit"}, "model must be one of"),
        ({"floor": -0.1}, "floor must be in"),
        ({"floor": 0.5, "lapse": 0.5}, r"floor \+ lapse must be below 1"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(ValueError, match=message):
        fit_curve(**{"thresholds": [1, 2, 3], "ones": [0, 1, 1]} | change)


def test_bad_questions():
    fit = fit_curve(*scan(0))
    for name, call in {
        "q": lambda: fit.quantile(1),
        "confidence": lambda: fit.quantile(0.5, confidence=[0.9, 0.95]),
        "thresholds": lambda: fit.probability(np.zeros((2, 5))),
        "index": lambda: fit.channel(6),
    }.items():
        with pytest.raises(ValueError, match=f"{name} must"):
            call()
