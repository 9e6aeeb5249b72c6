import numpy as np
import pytest
from scipy import special, stats

import binid
from binid import OrderedSearch, Status
from binid._stats.binomial import binomial_interval

WIDE = np.linspace(-10, 10, 4096)


def search_random_values(thresholds, epsilon, channels=300):
    values = np.random.default_rng(0).uniform(thresholds[0], thresholds[-1], channels)
    search = OrderedSearch(thresholds, epsilon=epsilon, delta=0.05, channels=channels)
    return search.run(binid.SimulatedSensor(values, stats.norm(), rng=1))


@pytest.mark.parametrize(
    ("thresholds", "epsilon", "most"),
    [(np.linspace(0, 2, 32), 0.1, 200), (np.linspace(0, 2, 32), 0.01, 2000), (WIDE, 0.01, 2500)],
)
def test_observations_needed(thresholds, epsilon, most):
    assert np.median(search_random_values(thresholds, epsilon).n) <= most


def test_observations_grow_as_the_logarithm_of_the_grid():
    # The spacing stays at a tenth of the noise, so that the whole grid has to be searched.
    small, large = (
        np.median(search_random_values(np.arange(size) / 10, 0.1).n) for size in (10**3, 10**6)
    )
    assert small < large < 2 * small


def test_the_interval_is_finite_where_the_grid_outspans_the_noise():
    found = search_random_values(WIDE, 0.01)
    assert np.median(found.high - found.low) < 8


@pytest.mark.parametrize(
    "chances",
    [
        [0.5 - 0.23, 0.5, 0.5 + 0.23],
        [0.1, 0.2, 0.88, 0.9],
        [0.27] * 40 + [0.5] + [0.73] * 23,
        [0] + [0.5 - 0.225] * 30 + [0.5] + [1],
    ],
)
def test_promise_when_the_rivals_only_just_break_it(chances):
    chances, rng = np.array(chances), np.random.default_rng(0)
    search = OrderedSearch(np.arange(len(chances)), epsilon=0.1, delta=0.2, channels=1000)
    while not search.done:
        levels, count = search.ask()
        search.tell(rng.random((count, 1000)) < chances[levels.astype(int)])
    losses = 2 * (chances - 0.5) ** 2
    assert np.sum(losses > losses.min() + 0.1) >= 1
    assert np.mean(losses[search.result().index] > losses.min() + 0.1) <= 0.2


@pytest.mark.parametrize("size", [5, 40, 1000])
def test_exact_binomial_limits_confirm_each_stop(size):
    # They are narrower than limits that hold at any stopping time, so they must agree.
    rng, epsilon, delta = np.random.default_rng(size), 0.02, 0.05
    for value in rng.uniform(0.2, 0.8, 30):
        search = OrderedSearch(np.arange(size), epsilon=epsilon, delta=delta)
        ones, trials = np.zeros((2, size))
        while not search.done:
            level, count = search.ask()
            bits = rng.normal(value, 0.05, count) <= level / (size - 1)
            search.tell(bits)
            ones[int(level)] += bits.sum()
            trials[int(level)] += count
        low, high = binomial_interval(ones, trials, 1 - delta)
        low, high = np.maximum.accumulate(low), np.minimum.accumulate(high[::-1])[::-1]
        chosen = search.result().index
        # Whichever side of the value the choice is on, only those on its other side can beat it.
        for own, rivals in [
            (0.5 - low[chosen], low[chosen + 1 :] - 0.5),
            (high[chosen] - 0.5, 0.5 - high[:chosen]),
        ]:
            assert max(own, 0) ** 2 <= max(rivals.min(initial=0.5), 0) ** 2 + epsilon / 2


@pytest.mark.parametrize("size", [2, 1000])
def test_a_stop_off_the_grid_is_paid_for_from_delta(size):
    epsilon, delta, rng = 1e-4, 0.05, np.random.default_rng(0)
    tolerance, share = (epsilon / 2) ** 0.5, delta / (np.log2(size - 1) + 4)
    shapes, weights = np.array([2 / tolerance**2, 0.5]), [0.75, 0.25]
    for chance in np.linspace(0.55, 0.9, 30):
        search = OrderedSearch(np.arange(size), epsilon=epsilon, delta=delta)
        counts = np.zeros(2)
        while not search.done:
            level, count = search.ask()
            search.tell(bits := rng.random(count) < (1 if level else chance))
            counts += np.bincount(bits, minlength=2) * (level == 0)
        assert search.result().status == Status.OUT_OF_RANGE
        # The lowest threshold's own sequence rules out every chance that would break the promise.
        priors = special.betaln(*(counts[:, None] + shapes)) - special.betaln(shapes, shapes)
        worst = counts @ np.log([0.5 + tolerance, 0.5 - tolerance])
        assert worst - special.logsumexp(priors, b=weights) <= np.log(share)


def test_it_ends_whenever_the_value_leaves_either_side_of_the_grid():
    rng, steps = np.random.default_rng(0), np.arange(5000)[:, None]
    signal = np.where(steps < np.arange(20, 420), 1.5, -3) + rng.standard_normal((5000, 400))
    search = OrderedSearch([0, 1], epsilon=1e-4, delta=0.05, channels=400)
    assert not search.run(binid.RecordedSensor(signal)).ok.any()
    assert search.done


def test_a_misleading_start_is_undone():
    search, misled = OrderedSearch(np.arange(1000), epsilon=0.1, delta=0.05), False
    sensor = binid.SimulatedSensor(100.0, stats.norm(0, 300), rng=0)
    while not search.done:
        threshold, count = search.ask()
        bits = sensor.sample(threshold, count)
        if 0 < threshold < 999 and not misled:
            bits, misled = np.arange(count) < 2, True
            assert threshold > 200
        search.tell(bits)
    assert abs(stats.norm.cdf(search.result().threshold, 100, 300) - 0.5) < 0.05**0.5


def test_a_flat_response_ends():
    chances, rng = np.array([0.5, 0.52, 0.9, 0.03]), np.random.default_rng(0)
    search = OrderedSearch(WIDE, epsilon=0.01, delta=0.01, channels=4)
    found = search.run(lambda _: rng.random(4) < chances)
    assert found.status[0] == Status.UNIDENTIFIED
    assert (found.low[0], found.high[0]) == (-np.inf, np.inf)
    assert (found.status[2:] & Status.OUT_OF_RANGE).all()


@pytest.mark.parametrize(("epsilon", "distance"), [(0.1, 0.4), (0.01, 0.13)])
def test_a_value_just_off_the_grid_is_told_from_one_just_on_it(epsilon, distance):
    values = np.repeat([-distance, 2 + distance, distance, 2 - distance], 250)
    search = OrderedSearch(np.linspace(0, 2, 32), epsilon=epsilon, delta=0.05, channels=1000)
    found = search.run(binid.SimulatedSensor(values, stats.norm(), rng=0))
    assert found.ok[:500].mean() < 0.05
    assert found.ok[500:].mean() > 0.95
    assert set(found.threshold[found.status == Status.AT_BOUND]) == {0, 2}


def test_a_value_that_jumps_voids_the_interval():
    signal = np.where(np.arange(100_000) < 200, 10.5, 80.5)
    found = OrderedSearch(np.arange(100), epsilon=0.01, delta=0.05).run(
        binid.RecordedSensor(signal)
    )
    assert found.status & Status.UNSTEADY
    assert (found.low, found.high) == (-np.inf, np.inf)


def test_it_goes_on_after_a_recording_ends():
    signal = np.random.default_rng(0).standard_normal(20_000)
    whole, search = (OrderedSearch(WIDE, epsilon=0.01, delta=0.05) for _ in range(2))
    early = search.run(binid.RecordedSensor(signal[:301]))
    assert (early.status, early.n) == (Status.UNFINISHED, 301)
    late = search.run(binid.RecordedSensor(signal[301:]))
    assert repr(late) == repr(whole.run(binid.RecordedSensor(signal)))


@pytest.mark.parametrize("value", [0.3, 50.0])
def test_the_smallest_delta_ends(value):
    search = OrderedSearch(np.arange(-3, 4), epsilon=0.1, delta=5e-324)
    found = search.run(binid.SimulatedSensor(value, stats.norm(), rng=0))
    assert found.index == (3 if value < 1 else 6)
