import pickle

import numpy as np
import pytest
from scipy import stats

from binid import RecordedSensor, RobbinsMonro, SimulatedSensor, Status, Tracker
from binid._core.state import pack_state

N, CHANNELS = 3000, 24
STEPS = np.arange(float(N))[:, None]


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def noisy(value, noise, shape=stats.norm, channels=CHANNELS):
    return value + noise * shape().rvs((N, channels), random_state=1)


def track(y, **options):
    tracker = Tracker((0, 1), channels=y.shape[1], rng=0, **options)
    return tracker.run(RecordedSensor(y), len(y))


def best_constant_step(y, value, noise, first):
    def error(gain):
        rule = RobbinsMonro(0.4, gain=gain, power=0, channels=CHANNELS, record=3)
        return rms((rule.run(RecordedSensor(y), N).history.values - value[2::3])[first // 3 :])

    return min(map(error, noise * 1.5 ** np.arange(-10, 20)))


def coverage(result, value):
    history, value = result.history, value[2::3]
    return np.mean(((history.low <= value) & (value <= history.high))[250:])


WALK = np.random.default_rng(0).normal(size=(N, CHANNELS)).cumsum(axis=0)
MOTIONS = {
    "slow walk": lambda noise: 0.01 * noise * WALK,
    "fast walk": lambda noise: 1e-3 * WALK,
    "ramp": lambda noise: 1e-4 * STEPS,
    "sine": lambda noise: 0.1 * np.sin(STEPS / 150),
}


@pytest.mark.parametrize("noise", [2e-5, 0.01])
@pytest.mark.parametrize("motion", MOTIONS)
def test_drift_is_followed_as_well_as_by_the_best_constant_step(motion, noise):
    value = 0.4 + MOTIONS[motion](noise)
    y = noisy(value, noise)
    result = track(y, record=3)
    error = rms((result.history.values - value[2::3])[250:])
    assert error < 1.3 * best_constant_step(y, value, noise, 750)
    assert coverage(result, value) > 0.85
    assert result.ok.all()


@pytest.mark.parametrize("noise", [2e-5, 0.01])
def test_after_a_jump_the_error_falls_again(noise):
    value = 0.4 + 0.3 * (STEPS >= 1500)
    y = noisy(value, noise)
    result = track(y, record=3)
    error = rms((result.history.values - value[2::3])[1530 // 3 :])
    assert error < 0.7 * best_constant_step(y, value, noise, 1530)
    assert coverage(result, value) > 0.85
    assert result.ok.all()


@pytest.mark.parametrize("shape", [stats.norm, stats.laplace, stats.cauchy, stats.expon])
def test_a_still_value_is_found_near_the_cramer_rao_bound(shape):
    median = shape().median()
    result = track(noisy(0.4 - 1e-3 * median, 1e-3, shape, 200))
    assert rms(result.value - 0.4) < 1.5 * 1e-3 / (2 * shape().pdf(median) * N**0.5)
    assert np.mean((result.low < 0.4) & (result.high > 0.4)) > 0.92
    assert result.ok.mean() > 0.98


@pytest.mark.parametrize("factor", [0.01, 100])
def test_a_change_of_the_noise_is_learnt(factor):
    noise = 1e-4 * np.where(STEPS < 1000, 1, factor)
    result = track(noisy(0.4, noise, channels=100))
    assert rms(result.value - 0.4) < 2 * noise[-1] * (np.pi / 2 / 2000) ** 0.5
    assert np.mean((result.low < 0.4) & (result.high > 0.4)) > 0.85
    assert result.ok.all()


def test_healthy_channels_are_soon_ok():
    y = noisy(np.linspace(0.1, 0.9, 1000), np.geomspace(2e-5, 0.02, 1000), channels=1000)
    assert track(y[:100]).ok.mean() > 0.99


def test_no_noise():
    np.testing.assert_allclose(track(np.full((N, 2), [0.3, 0.77])).value, [0.3, 0.77], atol=1e-12)


COINS = np.random.default_rng(2).choice([-9.0, 9.0], (N, CHANNELS))


@pytest.mark.parametrize("since", [0, 2500])
@pytest.mark.parametrize("dead", [-9, 9, COINS], ids=["ones", "zeros", "coins"])
def test_a_channel_that_dies_is_not_ok(dead, since):
    result = track(np.where(since > STEPS, noisy(0.4, 1e-3), dead))
    assert not result.ok.any()
    assert all(result.reason)


def test_coin_flips_show_within_a_few_hundred_bits():
    coins = np.random.default_rng(2).choice([-9, 9], (N, 200))
    result = track(np.where(N - 300 > STEPS, noisy(0.4, 0.01, channels=200), coins))
    assert np.mean(result.ok) < 0.12


def test_a_reversed_channel():
    y = noisy(0.4, 0.01)
    assert track(y, inverted=True).has(Status.REVERSED).all()
    samples, tracker = iter(y), Tracker((0, 1), channels=CHANNELS, inverted=True, rng=0)
    found = tracker.run(lambda level: next(samples) > level, N)
    np.testing.assert_array_equal(found.value, track(y).value)


def test_a_value_that_leaves_the_range_is_found_when_it_returns():
    y = noisy(0.5 + np.sin(np.pi * STEPS / N), 0.003)
    away, back = track(y[: N // 2]), track(y)
    assert away.has(Status.STUCK | Status.OUT_OF_RANGE).all()
    assert np.isnan(away.value).all()
    assert back.ok.all()
    np.testing.assert_allclose(back.value, 0.5, atol=0.005)


def test_rounded_thresholds_are_used_as_applied():
    y, tracker = noisy(0.4137, 0.01), Tracker((0, 1), channels=CHANNELS, rng=0)
    for sample in y:
        level = np.round(tracker.ask() * 64) / 64
        tracker.tell(sample <= level, threshold=level)
    assert rms(tracker.result().value - 0.4137) < 2 * 0.01 * (np.pi / 2 / N) ** 0.5


def test_codes_too_coarse_for_the_noise_leave_an_honest_interval():
    values = np.linspace(0.3, 0.7, 101)
    tracker = Tracker((0, 1), channels=101, rng=0)
    for sample in noisy(values, 1e-4, channels=101)[:1000]:
        level = np.round(tracker.ask() * 64) / 64
        tracker.tell(sample <= level, threshold=level)
    result = tracker.result()
    assert np.mean((result.low < values) & (values < result.high)) > 0.92
    assert np.median(result.high - result.low) < 2 / 64


def test_every_route_sets_the_same_thresholds(instruction_set):
    y = np.ma.masked_array(noisy(0.4 + 1e-4 * STEPS, 0.01), COINS * WALK > 300)[:400, :6]
    tracker, asked = Tracker((0, 1), channels=(2, 3), rng=0), []
    for sample in y:
        asked.append(tracker.ask().ravel())
        tracker.tell((sample <= asked[-1]).reshape(2, 3))
        if len(asked) % 99 == 0:
            tracker = pickle.loads(pickle.dumps(tracker))
    whole = Tracker((0, 1), channels=6, record=True, rng=0).run(RecordedSensor(y), workers=2)
    np.testing.assert_array_equal(whole.history.thresholds, asked)
    np.testing.assert_array_equal(whole.value.reshape(2, 3), tracker.result().value)
    np.testing.assert_array_equal(whole.history.high[-1], whole.high)
    np.testing.assert_array_equal(whole.n, y.count(axis=0))


@pytest.mark.parametrize("name", ["stream", "bank_rows"])
@pytest.mark.parametrize("wild", [np.nan, -1, 1e300])
def test_a_saved_count_that_is_no_integer_is_refused(name, wild):
    state = Tracker((0, 1)).state() | {name: np.array([wild], float)}
    del state["kind"], state["checksum"]
    with pytest.raises(ValueError, match=f"damaged: '{name}' is out of range"):
        Tracker.from_state(pack_state("Tracker", **state))


def test_the_units_do_not_matter_and_the_state_does_not_grow():
    sizes, values = [], []
    for unit, n in (1, 500), (2.0**-200, 500), (1, 20_000):
        tracker = Tracker((-unit, 3 * unit), rng=0)
        sensor = SimulatedSensor(unit, stats.norm(), scale=unit / 8, rng=0)
        values.append(tracker.run(sensor, n).value / unit)
        sizes.append(sum(map(np.size, tracker.state().values())))
    assert values[0] == values[1]
    assert len(set(sizes)) == 1
