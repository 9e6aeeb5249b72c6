import csv
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import binid
from binid import MedianElimination, Status

PAPER = np.linspace(0, 2, 32)
QUICK = {"epsilon": 1.0, "delta": 0.5}


def test_plan_matches_the_reference(data):
    with open(data / "reference" / "median_elimination.csv") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) > 30
    for row in rows:
        plan = MedianElimination(
            np.arange(int(row["m"])), epsilon=float(row["epsilon"]), delta=float(row["delta"])
        ).plan
        assert ";".join(map(str, plan.repetitions)) == row["repetitions"]
        assert plan.n == int(row["total_observations"])


def test_the_papers_example():
    search = MedianElimination(PAPER, epsilon=0.1, delta=0.05)
    sensor = binid.SimulatedSensor(1.0, stats.norm(), rng=0)
    found = search.run(sensor)
    assert found.n == search.plan.n == sensor.cursor == 9_863_128
    assert found.ok
    assert found.index in (15, 16)
    assert (found.low, found.high) == (PAPER[15], PAPER[16])
    assert [len(each.survivors) for each in found.rounds] == [32, 16, 8, 4, 2]
    for each in found.rounds:
        chance = stats.norm.cdf(each.thresholds - 1)
        np.testing.assert_allclose(each.rewards, 2 * chance * (1 - chance), atol=0.012)


def twin(thresholds, repetitions, signal):
    """The survivors and mean rewards of each round, and the winner, in plain NumPy."""
    survivors, rounds, time, pairs = np.arange(len(thresholds)), [], 0, 0
    rewards, balances = np.zeros((2, len(thresholds)), int)
    for count in repetitions:
        for arm in survivors:
            bits = signal[time : time + 2 * count] <= thresholds[arm]
            rewards[arm] += np.sum(bits[::2] != bits[1::2])
            balances[arm] += 2 * bits.sum() - len(bits)
            time += len(bits)
        pairs += count
        rounds.append((survivors, rewards[survivors] / pairs))
        distances = abs(survivors - np.sum(balances < 0) + 0.75)
        ranked = survivors[np.lexsort((distances, -rewards[survivors]))]
        survivors = np.sort(ranked[: (len(survivors) + 1) // 2])
    return rounds, survivors[0]


@pytest.mark.parametrize("size", [2, 3, 5, 8, 21])
@pytest.mark.parametrize("scale", [0, 0.05, 3])
def test_rounds_match_a_plain_twin(instruction_set, size, scale):
    rng = np.random.default_rng(size)
    thresholds = np.sort(rng.uniform(-1, 1, size))
    search = MedianElimination(thresholds, **QUICK)
    signal = thresholds.mean() + scale * rng.standard_normal(search.plan.n)
    found = search.run(binid.RecordedSensor(signal))
    rounds, winner = twin(thresholds, search.plan.repetitions, signal)
    assert found.index == winner
    for ours, (survivors, rewards) in zip(found.rounds, rounds, strict=True):
        np.testing.assert_array_equal(ours.survivors, survivors)
        np.testing.assert_array_equal(ours.rewards, rewards)


@pytest.mark.parametrize("channels", [1, 3, 16, 45, 1100])
@pytest.mark.parametrize("gaps", [0, 0.0005, 0.3])
@pytest.mark.parametrize("order", ["C", "F"])
def test_rewards_are_counted_in_any_layout(instruction_set, channels, gaps, order):
    rng = np.random.default_rng(channels)
    search = MedianElimination([0, 1], epsilon=1 if channels > 3 else 0.1, delta=0.05,
                               channels=channels)  # fmt: skip
    told = []
    while not search.done:
        shape = min(search.ask()[1], rng.choice([1, 37, 600, 20_001])), channels
        bits = np.asarray(rng.random(shape) < rng.choice([0.5, 1]), order=order)
        told.append(np.ma.MaskedArray(bits, rng.random(shape) < gaps))
        search.tell(told[-1])
    (only,) = search.result().rounds
    for channel, column in enumerate(np.ma.concatenate(told).T):
        pairs = column.compressed()[: search.plan.n].reshape(2, -1, 2)
        expected = np.mean(pairs[..., 0] != pairs[..., 1], axis=1)
        assert only.rewards[:, channel].tolist() == expected.tolist()


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=20), st.sampled_from([0, 1e-3, 2]))
def test_it_ends_on_plan_for_any_grid(thresholds, scale):
    search = MedianElimination(thresholds, **QUICK)
    found = search.run(binid.SimulatedSensor(0.5, stats.norm(), scale=scale, rng=0))
    assert search.done
    assert found.n == search.plan.n
    assert found.index == thresholds.index(thresholds[found.index])
    for each in found.rounds:
        assert np.take(thresholds, each.survivors).tolist() == each.thresholds.tolist()


def test_a_plan_per_channel():
    search = MedianElimination([0, 1, 2], epsilon=[1, 0.4], delta=[0.5, 0.2], channels=2)
    assert search.plan.repetitions[:, 1].tolist() == [1361, 2912]
    found = search.run(binid.SimulatedSensor(1.0, stats.norm(), rng=0))
    assert found.n.tolist() == search.plan.n.tolist()
    assert found.n[0] < found.n[1] == 19814


def test_a_channel_that_lags_has_no_round_yet():
    search = MedianElimination([0, 1], **QUICK, channels=2)
    for _ in range(2):
        bits = np.ma.zeros((search.ask()[1], 2), bool)
        bits[:, 1] = np.ma.masked
        search.tell(bits)
    (only,) = search.result().rounds
    assert only.survivors.tolist() == [[0, -1], [1, -1]]
    np.testing.assert_array_equal(only.rewards, [[0, np.nan]] * 2)
    assert search.result().status[1] == Status.UNFINISHED | Status.UNIDENTIFIED


def test_memory_does_not_grow_with_observations():
    sensor = binid.SimulatedSensor(1.0, stats.norm(), rng=0)
    search = MedianElimination(PAPER, epsilon=0.1, delta=0.05)
    bits = np.zeros(5_000_000, np.float32)
    tracemalloc.start()
    search.run(sensor)
    MedianElimination([0, 1], epsilon=0.001, delta=0.05).tell(bits)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_000_000


def test_what_cannot_finish_is_refused_at_once():
    with pytest.raises(ValueError, match="epsilon must be large enough"):
        MedianElimination(PAPER, epsilon=1e-9, delta=0.05)
    sensor = binid.RecordedSensor(np.zeros(100))
    with pytest.raises(ValueError, match="100 steps left"):
        MedianElimination(PAPER, **QUICK).run(sensor)
    assert sensor.cursor == 0
