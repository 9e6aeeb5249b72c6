"""CurveSearch: its accuracy, its verdicts, and that no way of driving it changes its thresholds."""

import concurrent.futures
import contextlib
import multiprocessing
import pickle
import signal
import tracemalloc

import numpy as np
import pytest
from scipy import special, stats

import binid
from binid import CurveSearch, RecordedSensor, SimulatedSensor, Status, fit_curve
from binid._core.state import pack_state

cdf = special.ndtr


def curves(count, scales=(1e-4, 0.2), locations=(0.1, 0.9)):
    rng = np.random.default_rng(1)
    return rng.uniform(*locations, count), np.exp(rng.uniform(*np.log(scales), count))


def searched(rate, channels, n, trials=1, **options):
    """The result for a P(1) of `rate(threshold, trip)`."""
    search = CurveSearch(
        **{"bounds": None if "levels" in options else (0, 1)} | options, channels=channels
    )
    rng = np.random.default_rng(0)
    for trip in range(n):
        search.tell(rng.binomial(trials, rate(search.ask(trials), trip), channels), trials)
    return search.result()


def covers(estimate, truth):
    return (estimate.low <= truth) & (truth <= estimate.high)


def simulated(channels=5):
    values = np.linspace(0.2, 0.8, channels) if channels else 0.3
    return SimulatedSensor(values, stats.norm(0, 0.01), rng=0)


def assert_same(search, other):
    """Of two searches that may differ in how much their posteriors have yet taken in."""
    np.testing.assert_array_equal(search.ask(), other.ask())
    np.testing.assert_equal(search.state(), other.state())


# Accuracy.


def test_yes_no_gives_location_and_scale_in_60_trials():
    (location, scale), lapse = curves(1500), np.linspace(0, 0.04, 1500)
    rate = lambda x, _: lapse + (1 - 2 * lapse) * cdf((x - location) / scale)  # noqa: E731
    fit = searched(rate, 1500, 60, floor=0.02, lapse=0.02)
    found = fit.quantile(0.5)
    assert fit.ok.mean() > 0.95
    assert np.quantile(abs(fit.location - location) / scale, 0.9) < 0.48
    assert covers(found, location)[fit.ok].mean() > 0.91
    assert np.median((found.high - found.low) / scale) < 1.1
    assert np.sqrt(np.mean(np.log(fit.scale / scale) ** 2)) < 0.4
    assert covers(fit.scale_interval(), scale)[fit.ok].mean() > 0.91


def test_two_choices_give_the_location_in_100_trials():
    (location, scale), lapse = curves(600), np.linspace(0, 0.04, 600)
    rate = lambda x, _: 0.5 + (0.5 - lapse) * cdf((x - location) / scale)  # noqa: E731
    fit = searched(rate, 600, 100, floor=0.5, lapse=0.02)
    assert fit.ok.mean() > 0.9
    assert np.quantile(np.nan_to_num(abs(fit.location - location) / scale, nan=9), 0.9) < 0.9
    assert covers(fit.quantile(0.5), location)[fit.ok].mean() > 0.91


def test_a_known_scale_still_gets_a_verdict():
    location, scale = curves(300)
    fit = searched(lambda x, _: cdf((x - location) / scale), 300, 40, scale=(scale, scale))
    assert fit.ok.mean() > 0.93
    assert covers(fit.quantile(0.5), location)[fit.ok].mean() > 0.91
    assert covers(fit.scale_interval(), scale)[fit.ok].all()


def test_two_choices_get_a_verdict_when_told_the_range_of_scales():
    location, scale = curves(600, (0.02, 0.2))
    rate = lambda x, _: 0.5 + 0.48 * cdf((x - location) / scale)  # noqa: E731
    assert searched(rate, 600, 100, floor=0.5, lapse=0.02, scale=(0.02, 0.2)).ok.mean() > 0.92


def test_a_tail_from_60_trials():
    location, scale = curves(2000, (1e-4, 0.1), (0.1, 0.65))
    fit = searched(lambda x, _: cdf((x - location) / scale), 2000, 60, quantile=0.999)
    found, truth = fit.quantile(0.999, confidence=0.9), location + special.ndtri(0.999) * scale
    assert np.sqrt(np.mean(((found.value - truth) / scale) ** 2)) < 0.9
    assert np.mean(found.high < truth) < 0.07
    assert np.median((found.high - truth) / scale) < 2.2


def test_one_in_a_million_from_twelve_trips():
    location, scale = curves(200, (1e-4, 0.1), (0.5, 0.9))
    fit = searched(lambda x, _: cdf((x - location) / scale), 200, 12, 10**7, quantile=1e-6)
    found, truth = fit.quantile(1e-6), location + special.ndtri(1e-6) * scale
    assert fit.ok.mean() > 0.97
    assert np.sqrt(np.mean(((found.value - truth) / scale) ** 2)) < 0.02
    assert covers(found, truth).mean() > 0.9


def test_a_trim_takes_four_trips_to_levels_in_little_memory():
    location, codes = curves(3000, locations=(2, 29))[0], np.arange(32)
    sensor = SimulatedSensor(location, stats.norm(0, 2.5), rng=0)
    CurveSearch(levels=codes).run(simulated(None), 1)  # imports and tables are no channel's
    tracemalloc.start()
    fit = CurveSearch(levels=codes, channels=3000).run(sensor, 4, trials=100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.std(np.rint(fit.location) - location) < 1.3 / np.sqrt(12)
    assert np.isin(fit.thresholds, codes).all()
    assert peak < 5000 * 3000


@pytest.mark.parametrize("levels", [None, np.arange(50, 101) / 100])
@pytest.mark.parametrize("start", [1.0, 0.5])
def test_no_step_goes_further_than_max_step_past_the_known_answers(levels, start):
    edge, rng = curves(500, locations=(0.7, 0.9))[0], np.random.default_rng(0)
    search = CurveSearch((0.5, 1), levels=levels, start=start, max_step=0.03, channels=500)
    assert np.all(search.ask() == start)
    lowest_one = highest_zero = np.full(500, start)
    for _ in range(30):
        level = search.ask()
        assert np.all((level > lowest_one - 0.030001) & (level < highest_zero + 0.030001))
        assert np.all((edge - level if start == 1 else level - edge) < 0.045)
        search.tell(bits := rng.normal(edge, 0.003) <= level)
        lowest_one = np.where(
            bits & ((level < lowest_one) | (lowest_one == 0.5)), level, lowest_one
        )
        highest_zero = np.where(
            ~bits & ((level > highest_zero) | (highest_zero == 1)), level, highest_zero
        )
    assert np.quantile(abs(search.result().location - edge), 0.9) < 0.003


@pytest.mark.parametrize(
    ("model", "shape"),
    [("normal", cdf), ("logistic", special.expit), ("gumbel", stats.gumbel_l.cdf)],
)
def test_each_model_in_the_log_of_the_threshold(model, shape):
    location = np.geomspace(0.01, 10, 300)
    rate = lambda x, _: shape(np.log(x / location) / 0.2)  # noqa: E731
    fit = searched(rate, 300, 80, bounds=(1e-3, 100), log=True, model=model)
    assert fit.ok.mean() > 0.93
    assert covers(fit.quantile(float(shape(0))), location)[fit.ok].mean() > 0.9
    assert np.median(fit.scale) == pytest.approx(0.2, rel=0.1)


def test_the_result_is_the_posterior_of_its_trips():
    search = CurveSearch((0, 1), floor=0.02, lapse=0.03, scale=(1e-3, 0.1))
    fit = search.run(simulated(None), 40)
    locations, scales = np.linspace(0.2, 0.4, 2001), np.geomspace(1e-3, 0.1, 401)
    posterior = np.ones((len(locations), len(scales)))
    for level, ones, trials in zip(fit.thresholds, fit.ones, fit.trials, strict=True):
        rate = 0.02 + 0.95 * cdf((level - locations[:, None]) / scales)
        posterior *= rate**ones * (1 - rate) ** (trials - ones)
    found, scale = fit.quantile(0.5), fit.scale_interval()
    for axis, grid, estimate in (1, locations, found), (0, scales, scale):
        masses = posterior.sum(axis=axis) / posterior.sum()
        exact = np.interp([0.025, 0.5, 0.975], np.cumsum(masses) - masses / 2, grid)
        ours = estimate.low, estimate.value, estimate.high
        np.testing.assert_allclose(ours, exact, atol=0.03 * (exact[2] - exact[0]))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_units_do_not_matter(unit):
    signal = np.random.default_rng(0).normal(0.3, 0.01, 60)
    fit = CurveSearch((0, unit)).run(RecordedSensor(signal * unit), 60)
    assert fit.ok
    assert covers(fit.quantile(0.5), 0.3 * unit)
    assert covers(fit.scale_interval(), 0.01 * unit)


def test_real_pixels_are_near_their_whole_scan_or_not_ok(data):
    with np.load(data / "thresholds" / "pybar_fei4.npz") as scan:
        levels, hits = scan["plsr_dac"], np.minimum(scan["hits"][:, ::13], 100)
    whole, pixels = fit_curve(levels, hits, 100), np.arange(hits.shape[1])
    search, rng = CurveSearch(levels=levels, channels=len(pixels)), np.random.default_rng(0)
    ones, zeros = hits.astype(int), 100 - hits.astype(int)
    # Each injection serves once. Drawing anew from the observed rates would add their error.
    for _ in range(4):
        at = np.searchsorted(levels, search.ask(25)), pixels
        search.tell(drawn := rng.hypergeometric(ones[at], zeros[at], 25), 25)
        ones[at] -= drawn
        zeros[at] -= 25 - drawn
    fit = search.result()
    assert not fit.ok[~whole.ok].any()
    assert fit.ok[whole.ok].mean() > 0.85
    assert covers(fit.quantile(0.5), whole.location)[fit.ok].mean() > 0.91
    assert np.max((abs(fit.location - whole.location) / whole.scale)[fit.ok]) < 1.2


# Verdicts.


@pytest.mark.parametrize(
    "rates", [{}, {"floor": 0.02, "lapse": 0.02}, {"floor": 0.5, "lapse": 0.02}]
)
@pytest.mark.parametrize(
    ("share", "flags", "most_ok"),
    [
        (lambda z: 0 * z, Status.STUCK | Status.OUT_OF_RANGE, 0.02),
        (lambda z: 0 * z + 1, Status.STUCK | Status.OUT_OF_RANGE, 0.02),
        (lambda z: cdf(-z), Status.REVERSED, 0.02),
        (lambda z: cdf(z - 100), Status.STUCK | Status.OUT_OF_RANGE, 0.02),
        (None, Status.UNIDENTIFIED | Status.OUT_OF_RANGE, 0.1),
    ],
    ids=["zeros", "ones", "reversed", "out of range", "coin flips"],
)
def test_a_channel_without_a_curve_says_why(rates, share, flags, most_ok):
    location, floor, lapse = curves(100)[0], rates.get("floor", 0), rates.get("lapse", 0)

    def rate(x, _):
        return floor + (1 - floor - lapse) * share((x - location) / 0.01) if share else 0.5

    fit = searched(rate, 100, 100, **rates)
    assert fit.ok.mean() <= most_ok
    assert fit.has(flags).mean() > 0.7
    assert np.isnan(fit.location[fit.has(flags)]).all()
    assert np.isinf(fit.quantile(0.5).high[fit.has(flags)]).all()


def test_one_rate_halfway_up_a_task_of_two_choices_is_not_ok():
    assert searched(lambda x, _: 0.75, 300, 100, floor=0.5, lapse=0.02).ok.mean() <= 0.1


def test_a_floor_that_was_forgotten_is_not_ok():
    location, scale = curves(300)
    assert searched(lambda x, _: 0.5 + cdf((x - location) / scale) / 2, 300, 60).ok.mean() < 0.05


def test_a_location_just_beyond_a_bound_is_not_ok():
    scale = curves(400)[1]
    fit = searched(lambda x, _: cdf((x - 1) / scale - 0.2), 400, 100)
    assert fit.ok.mean() <= 0.02


def test_too_few_answers_are_not_ok():
    search = CurveSearch((0, 1))
    assert search.result().status == Status.UNIDENTIFIED | Status.UNFINISHED
    assert np.isnan(search.result().location)
    assert search.run(simulated(None), 1).status == Status.UNFINISHED


@pytest.mark.parametrize("gap", [2, 6])
def test_two_peaked_jitter_is_a_misfit_that_keeps_the_location(gap):
    location, scale = curves(100, (1e-3, 0.03), (0.4, 0.6))
    peaks = lambda z: (cdf(z - gap / 2) + cdf(z + gap / 2)) / 2  # noqa: E731
    fit = searched(lambda x, _: peaks((x - location) / scale), 100, 12, 10**7, quantile=1e-6)
    assert fit.has(Status.MISFIT).mean() > 0.95
    assert np.mean(abs(fit.location - location) < gap * scale) > 0.9
    assert np.isinf(fit.quantile(1e-6).low[fit.has(Status.MISFIT)]).all()


def test_a_stray_that_the_options_rule_out_is_a_misfit_in_the_right_place():
    search, sensor = CurveSearch((0, 1)), simulated(None)
    search.tell(not sensor(search.ask()))
    fit = search.run(sensor, 99)
    assert fit.status == Status.MISFIT
    assert "stray" in fit.reason
    assert fit.location == pytest.approx(0.3, abs=0.01)
    assert fit.quantile(0.5).value == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(
    ("scale", "flag", "words"),
    [((1e-3, 4e-3), Status.MISFIT, "above"), ((0.05, 0.1), Status.AT_BOUND, "below")],
)
def test_a_scale_outside_its_range_is_flagged(scale, flag, words):
    fit = CurveSearch((0, 1), scale=scale).run(simulated(None), 200)
    assert fit.has(flag)
    assert f"the scale lies {words}" in fit.reason


def test_a_comparator_without_noise_is_found_to_the_least_scale():
    fit = CurveSearch((0, 1)).run(lambda threshold: threshold >= 0.3, 300)
    assert fit.status == Status.AT_BOUND
    assert covers(fit.quantile(0.5), 0.3)
    assert fit.location == pytest.approx(0.3, abs=2e-5)


@pytest.mark.parametrize("shift", [lambda trip: trip / 20, lambda trip: 10 * (trip < 50)])
def test_a_location_that_moves_is_not_ok(shift):
    location, scale = curves(200, (1e-4, 0.02), (0.2, 0.6))
    fit = searched(lambda x, trip: cdf((x - location) / scale - shift(trip)), 200, 100)
    assert fit.has(Status.UNSTEADY).mean() > 0.9


@pytest.mark.parametrize(
    ("rate", "options", "most"),
    [
        (lambda z, trip: cdf(z - 2 * (trip / 99 - 1)), {}, 0.3),
        (lambda z, _: 0.02 + 0.83 * cdf(z), {"floor": 0.02, "lapse": 0.02}, 0.16),
        (lambda z, _: stats.expon.cdf(z + np.log(2)), {}, 0.26),
    ],
    ids=["a drift of two scales", "15% lapses", "exponential noise"],
)
def test_mild_faults_are_mostly_flagged_or_covered(rate, options, most):
    location, scale = curves(400)
    fit = searched(lambda x, trip: rate((x - location) / scale, trip), 400, 100, **options)
    assert np.mean(fit.ok & ~covers(fit.quantile(0.5), location)) < most


@pytest.mark.parametrize(("floor", "lapse"), [(0.1, 0), (0, 0.15)])
def test_six_trips_show_a_plateau_that_the_options_rule_out(floor, lapse):
    location = curves(300, locations=(9, 22))[0]
    rate = lambda x, _: floor + (1 - floor - lapse) * cdf((x - location) / 2.5)  # noqa: E731
    assert searched(rate, 300, 6, 100, levels=np.arange(32)).ok.mean() < 0.05


def test_a_short_staircase_is_unfinished_and_no_misfit(data):
    search = CurveSearch((0, 126))
    log = np.genfromtxt(data / "thresholds" / "gorla2017_751.csv", delimiter=",", names=True)
    for trial in log:
        search.tell(trial["y"], threshold=trial["x"])
    assert search.result().status == Status.UNFINISHED


def test_single_bits_at_repeated_levels_have_no_dispersion():
    search = CurveSearch(levels=np.arange(500, 1001, 2), start=900, max_step=20, channels=100)
    fit = search.run(SimulatedSensor(np.full(100, 712), stats.norm(0, 3), rng=0), 60)
    assert np.nanmax(fit.dispersion) == 1
    assert fit.scale_interval(0.9).high[fit.ok].max() < 30


def test_correlated_noise_is_unsteady():
    noise = np.random.default_rng(0).standard_normal((400, 100))
    for time in range(1, len(noise)):
        noise[time] = 0.9 * noise[time - 1] + np.sqrt(0.19) * noise[time]
    fit = CurveSearch((0, 1), channels=100).run(RecordedSensor(0.4 + 0.01 * noise), 400)
    assert fit.has(Status.UNSTEADY).mean() > 0.9


def test_counts_that_no_curve_fits_are_not_ok():
    search = CurveSearch((-30, 30))
    fit = search.run(lambda x: x * 7919.5 % 2 - 1 <= x, 1000, trials=130)
    assert not fit.ok


# The same thresholds, however it is driven.


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("trials", [1, 37])
def test_run_equals_ask_and_tell_on_every_instruction_set(trials):
    search = CurveSearch((0, 1), channels=5)
    search.run(simulated(), 70, trials=trials)
    binid.use_instruction_set(next(iter({*binid.instruction_sets()} & {"baseline", "neon"})))
    told, sensor = CurveSearch((0, 1), channels=5), simulated()
    for _ in range(70):
        told.tell(sensor.sample(told.ask(trials), trials).sum(axis=0), trials)
    assert search.trips == told.trips == 70
    assert_same(search, told)


@pytest.mark.parametrize("workers", [3, "threads", "processes", "callable", "sample"])
def test_neither_workers_nor_the_kind_of_sensor_matter(workers):
    alone, shared = (CurveSearch((0, 1), channels=40, lapse=0.01) for _ in range(2))
    alone.run(simulated(40), 12, trials=5)
    source = simulated(40)

    class Blocks:
        __call__, sample = None, staticmethod(source.sample)

    with contextlib.ExitStack() as stack:
        sensor = {"callable": lambda threshold: source(threshold), "sample": Blocks()}.get(
            workers, source
        )
        if workers == "threads":
            workers = stack.enter_context(concurrent.futures.ThreadPoolExecutor(2))
        elif workers == "processes":
            spawn = multiprocessing.get_context("spawn")
            workers = stack.enter_context(concurrent.futures.ProcessPoolExecutor(1, spawn))
        shared.run(sensor, 12, trials=5, workers=workers if sensor is source else 1)
    assert source.cursor == 60
    assert_same(alone, shared)


@pytest.mark.parametrize("workers", [2, "processes"])
def test_a_result_read_in_tasks_is_that_of_each_channel(workers):
    signal = np.random.default_rng(0).normal(np.linspace(0, 1.3, 1400), 0.03, (20, 1400))
    signal[:, 1000:] = 9  # these ask for fewer distinct thresholds
    with contextlib.ExitStack() as stack:
        if workers == "processes":
            spawn = multiprocessing.get_context("spawn")
            workers = stack.enter_context(concurrent.futures.ProcessPoolExecutor(1, spawn))
        sensor = RecordedSensor(signal.reshape(20, 70, 20))
        fit = CurveSearch((0, 1), channels=(70, 20)).run(sensor, 20, workers=workers)
    for index in range(0, 1400, 97):
        one, ours = (
            CurveSearch((0, 1)).run(RecordedSensor(signal[:, index]), 20),
            fit.channel(index),
        )
        assert (ours.status, ours.reason) == (one.status, one.reason)
        assert ours.location == pytest.approx(one.location, rel=1e-9, nan_ok=True)
        assert ours.quantile(0.9).high == pytest.approx(one.quantile(0.9).high, rel=1e-9)
        np.testing.assert_array_equal(ours.thresholds[ours.trials > 0], one.thresholds)


def test_ask_and_result_do_not_depend_on_workers():
    alone, shared = (CurveSearch((0, 1), channels=900) for _ in range(2))
    sensor = simulated(900)
    for _ in range(4):
        np.testing.assert_array_equal(asked := alone.ask(20), shared.ask(20, workers=2))
        ones = sensor.sample(asked, 20).sum(axis=0)
        alone.tell(ones, 20)
        shared.tell(ones, 20)
    np.testing.assert_equal(alone.result().to_dict(), shared.result(workers=2).to_dict())


def test_channels_are_independent_and_take_any_shape():
    signal = np.random.default_rng(0).normal(np.arange(1, 7) / 8, 0.01, (30, 6))
    high, flipped = np.arange(6) / 10 + 1, np.arange(6) == 4
    search = CurveSearch((0, high.reshape(2, 3)), channels=(2, 3), inverted=flipped.reshape(2, 3))
    for row in signal:
        search.tell(((row <= search.ask().ravel()) ^ flipped).reshape(2, 3))
    fit = search.result()
    assert fit.location.shape == fit.quantile(0.9).value.shape == fit.reason.shape == (2, 3)
    for index in range(6):
        one = CurveSearch((0, high[index])).run(RecordedSensor(signal[:, index]), 30)
        assert one.location == pytest.approx(fit.channel(index).location, rel=1e-9)
        assert one.quantile(0.9).high == pytest.approx(
            fit.channel(index).quantile(0.9).high, rel=1e-9
        )


def test_a_masked_answer_counts_for_nothing():
    signal = np.random.default_rng(0).normal(0.3, 0.01, (200, 2))
    mask = np.random.default_rng(1).random(signal.shape) < [0.3, 2]
    run, told = CurveSearch((0, 1), channels=2), CurveSearch((0, 1), channels=2)
    fit = run.run(RecordedSensor(np.ma.MaskedArray(signal, mask)), 200)
    for row, gaps in zip(signal, mask, strict=True):
        told.tell(np.ma.MaskedArray(np.where(gaps, np.nan, row <= told.ask()), gaps))
    assert_same(run, told)
    np.testing.assert_array_equal(fit.trials.sum(axis=0), (~mask).sum(axis=0))
    assert covers(fit.quantile(0.5), 0.3)[0]
    assert fit.has(Status.UNIDENTIFIED).tolist() == [False, True]


def test_thresholds_of_ones_own_give_the_curve_of_fit_curve():
    levels, ones, search = [1, 2, 3, 4], [100, 600, 1400, 1900], CurveSearch((0, 5))
    for level, count in zip(levels, ones, strict=True):
        search.tell(count, 2000, threshold=level)
    fit, plain = search.result(), fit_curve(levels, ones, 2000)
    assert (fit.location, fit.scale) == pytest.approx((plain.location, plain.scale), rel=1e-3)
    np.testing.assert_array_equal(fit.ones, ones)


def test_tell_uses_the_threshold_last_asked_whatever_its_trials():
    search = CurveSearch((0, 1))
    search.run(simulated(None), 20)
    asked = search.ask(1000)
    assert asked == search.ask(1000) != search.ask()
    search.ask(1000)
    search.tell(3, 7)
    fit = search.result()
    assert fit.trials[fit.thresholds == asked].sum() == 7


def test_a_saved_search_goes_on_as_if_unbroken(tmp_path):
    options = {"levels": np.geomspace(0.1, 1, 200), "log": True, "model": "gumbel", "channels": 5}
    unbroken, first, sensor = CurveSearch(**options), CurveSearch(**options), simulated()
    unbroken.run(simulated(), 40, trials=3)
    first.run(sensor, 15, trials=3)
    np.savez(tmp_path / "search.npz", **first.state())
    with np.load(tmp_path / "search.npz") as saved:
        resumed = pickle.loads(pickle.dumps(CurveSearch.from_state(saved)))
    fit = resumed.run(sensor, 25, trials=3)
    assert_same(resumed, unbroken)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(fit)).quantile(0.9).low, fit.quantile(0.9).low
    )


@pytest.mark.parametrize(
    ("name", "value"), [("trips", 99), ("trips", -1), ("absorbed", 9), ("steps", 4), ("ones", 7)]
)
def test_a_state_that_could_not_be_followed_is_refused(name, value):
    search = CurveSearch((0, 1))
    search.run(simulated(None), 3)
    entries = {k: x for k, x in search.state().items() if k not in ("kind", "format", "checksum")}
    entries[name][...] = value
    with pytest.raises(ValueError, match="damaged"):
        CurveSearch.from_state(pack_state("CurveSearch", **entries))


def test_a_trip_that_a_sensor_cuts_short_is_completed():
    unbroken, search, source = CurveSearch((0, 1)), CurveSearch((0, 1)), simulated(None)
    unbroken.run(simulated(None), 10, trials=7)
    stops = [3, 21, 45]

    def sensor(threshold):
        if source.cursor in stops:
            stops.remove(source.cursor)
            raise KeyboardInterrupt
        return source(threshold)

    while search.trips < 10:
        with contextlib.suppress(KeyboardInterrupt):
            search.run(sensor, 10 - search.trips, trials=7)
        assert search.result().trials.sum() == source.cursor
        search = pickle.loads(pickle.dumps(search))
    assert not stops
    assert_same(search, unbroken)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
@pytest.mark.usefixtures("no_collection")
@pytest.mark.parametrize(("workers", "trials"), [(1, 1), (2, 1), (2, 3000)])
def test_going_on_after_ctrl_c_equals_an_unbroken_run(workers, trials):
    search, sensor, trips = CurveSearch((0, 1), channels=300), simulated(300), 0
    previous = signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        for seconds in np.random.default_rng(0).uniform(1e-4, 0.03, 15):
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, seconds)
                while True:
                    search.run(sensor, 3, trials=trials, workers=workers)
            assert search.trips == sensor.cursor // trials >= trips
            trips = search.trips
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    search.run(sensor, 2, trials=trials)
    unbroken = CurveSearch((0, 1), channels=300)
    unbroken.run(simulated(300), trips + 2, trials=trials)
    assert_same(search, unbroken)


# Bad input.


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bounds": None}, "bounds or levels"),
        ({"bounds": (1, 0)}, "low below high"),
        ({"bounds": (-1e308, 1e308)}, "apart"),
        ({"log": True}, "bounds must be above 0 with log=True"),
        ({"bounds": None, "levels": [0, 1], "log": True}, "levels must be above 0"),
        ({"max_step": 0.1}, "max_step needs start"),
        ({"start": 2}, "start must be within the bounds"),
        ({"start": 1, "max_step": 0}, "max_step"),
        ({"levels": [0.5]}, "two that differ"),
        ({"levels": [0, 2]}, "within the bounds"),
        ({"levels": [0, 1], "start": 0.5}, "one of the levels"),
        ({"levels": [0, 1], "start": 1, "max_step": 0.5}, "widest gap"),
        ({"floor": 0.5, "lapse": 0.5}, "below 1"),
        ({"quantile": 1}, "quantile"),
        ({"scale": 0.1}, "pair"),
        ({"scale": (0.2, 0.1)}, "low at most high"),
        ({"scale": (0, 0.1)}, "scale"),
        ({"scale": (None, 0.1)}, "scale must be real"),
        ({"scale": (1e-20, 0.1)}, "times the span"),
        ({"model": "isotonic"}, "model"),
        ({"floor": [0, 0.5]}, "channels"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises((ValueError, TypeError), match=words):
        CurveSearch(**{"bounds": (0, 1)} | options)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda s: s.tell([2, 0]), "from 0 to trials"),
        (lambda s: s.tell([5, 4], [5, 3]), "from 0 to trials"),
        (lambda s: s.tell([0.5, 0]), "whole numbers"),
        (lambda s: s.tell([np.nan, 0]), "mask"),
        (lambda s: s.tell(1), "shape"),
        (lambda s: s.tell([0, 0], -1), "trials"),
        (lambda s: s.tell([0, 0], threshold=np.nan), "threshold"),
        (lambda s: s.tell([0, 0], threshold=[1, 1, 1]), "threshold"),
        (lambda s: s.ask(0), "trials"),
        (lambda s: s.run(simulated(3), 1), "channels"),
        (lambda s: s.run(simulated(2), 10**15), "memory"),
        (lambda s: s.run(RecordedSensor(np.zeros((5, 2))), 2, trials=3), "5 steps left"),
    ],
)
def test_a_refused_call_loses_nothing(call, words):
    search = CurveSearch((0, 1), channels=2)
    search.run(simulated(2), 5)
    before = search.state()
    with pytest.raises(ValueError, match=words):
        call(search)
    np.testing.assert_equal(search.state(), before)
