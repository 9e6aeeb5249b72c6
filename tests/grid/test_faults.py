"""On rigs that break the model, a search is right or it is not `OK`; healthy ones stay `OK`."""

import numpy as np
import pytest
from scipy import signal, special, stats
from scipy.io import wavfile

import binid
from binid import MedianElimination, OrderedSearch, Status

NARROW, WIDE, COARSE = np.linspace(0, 2, 32), np.linspace(-10, 10, 4096), np.linspace(-1, 3, 9)
WHITE, INNOVATIONS = np.random.default_rng(0).standard_normal((2, 400_000))


def autoregression(pole):
    return signal.lfilter([(1 - pole**2) ** 0.5], [1, -pole], INNOVATIONS)


def hum(period):
    return 2**0.5 * np.sin(2 * np.pi * np.arange(len(WHITE)) / period)


NOISES = {
    "AR(0.5)": autoregression(0.5),
    "AR(0.8)": autoregression(0.8),
    "AR(0.9)": autoregression(0.9),
    "AR(0.99)": autoregression(0.99),
    "AR(-0.9)": autoregression(-0.9),
    "held": np.repeat(WHITE[::16], 16),
    "fast hum": hum(7.3) + 0.3 * WHITE,
    "hum": hum(100.3) + 0.3 * WHITE,
    "slow hum alone": hum(500.3),
}


def ok_and_wrong(kind, thresholds, epsilon, noise, channels):
    """The share that is `OK` with a broken promise or interval, judged by the whole of `noise`."""
    rng = np.random.default_rng(1)
    search = kind(thresholds, epsilon=epsilon, delta=0.05, channels=channels)
    steps = 10_000 if kind is OrderedSearch else int(search.plan.n)
    values, starts = rng.uniform(0.5, 1.5, channels), rng.integers(0, len(noise) - steps, channels)
    windows = np.lib.stride_tricks.sliding_window_view(noise, steps)[starts]
    found = search.run(binid.RecordedSensor(windows.T + values))
    above = np.searchsorted(thresholds, values)
    rivals = thresholds[[found.index, above - 1, above]]
    losses = 2 * (np.searchsorted(np.sort(noise), rivals - values) / len(noise) - 0.5) ** 2
    wrong = (
        (losses[0] > losses.min(axis=0) + epsilon) | (found.low > values) | (found.high < values)
    )
    return np.mean(found.ok & wrong)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(
    ("kind", "thresholds", "epsilon", "channels"),
    [
        (OrderedSearch, NARROW, 0.1, 300),
        (OrderedSearch, WIDE, 0.3, 300),
        (OrderedSearch, WIDE, 0.1, 300),
        (OrderedSearch, WIDE, 0.01, 300),
        (MedianElimination, np.linspace(0, 2, 8), 0.4, 20),
    ],
)
def test_correlated_noise(kind, thresholds, epsilon, channels, noise):
    assert ok_and_wrong(kind, thresholds, epsilon, NOISES[noise], channels) <= 0.05


def test_recorded_speech_as_the_noise(data):
    # Its loudness changes more slowly than a search ends, so each is judged by the stretch it met.
    speech = wavfile.read(data / "systems" / "speech_8k.wav")[1]
    noise = speech / speech.std() + 0.3 * WHITE[: len(speech)]
    windows = np.lib.stride_tricks.sliding_window_view(noise, 20_000)[::200]
    search = OrderedSearch(WIDE, epsilon=0.01, delta=0.05, channels=len(windows))
    found = search.run(binid.RecordedSensor(windows.T))
    chances = [
        np.mean(window[:n] <= threshold)
        for window, n, threshold in zip(windows, found.n, found.threshold, strict=True)
    ]
    assert found.ok.any()
    assert np.mean(found.ok & (abs(np.array(chances) - 0.5) > 0.005**0.5)) <= 0.05


def simulate(kind, thresholds, epsilon, values, noise=stats.norm, delta=0.05, **options):
    search = kind(thresholds, epsilon=epsilon, delta=delta, channels=len(values))
    return search.run(binid.SimulatedSensor(values, noise(), rng=0, **options))


EACH_SEARCH = pytest.mark.parametrize(
    ("kind", "epsilon"), [(OrderedSearch, 0.1), (OrderedSearch, 0.01), (MedianElimination, 1)]
)


@EACH_SEARCH
@pytest.mark.parametrize("thresholds", [COARSE, np.linspace(-0.5, 2.5, 40)])
@pytest.mark.parametrize("noise", [stats.norm, stats.cauchy, stats.laplace])
@pytest.mark.parametrize("scale", [0, 0.05, 1])
def test_healthy_channels_stay_ok(kind, epsilon, thresholds, noise, scale):
    values = np.linspace(0.51, 1.49, 1000 if kind is OrderedSearch else 300)
    assert simulate(kind, thresholds, epsilon, values, noise, scale=scale).ok.mean() >= 0.99


@EACH_SEARCH
@pytest.mark.parametrize("delta", [0.05, 0.5])
def test_coin_flips(kind, epsilon, delta):
    found = simulate(kind, COARSE, epsilon, np.zeros(500), delta=delta, scale=1e9)
    assert found.ok.mean() <= 0.01
    deaf = found.status == Status.UNIDENTIFIED
    assert deaf.mean() > 0.85
    assert np.isnan(found.threshold[deaf]).all()
    assert (found.index[deaf] >= 0).all()
    assert "widen the grid" in found.reason[deaf][0]


@EACH_SEARCH
@pytest.mark.parametrize("distance", [0.001, 0.1])
@pytest.mark.parametrize("delta", [0.05, 0.005])
def test_a_value_just_off_the_grid(kind, epsilon, distance, delta):
    values = np.repeat([-1 - distance, 3 + distance], 2000 if kind is OrderedSearch else 200)
    found = simulate(kind, COARSE, epsilon, values, delta=delta)
    assert found.ok.mean() <= delta
    near = found.status == Status.AT_BOUND
    assert np.isfinite(found.threshold[near]).all()
    assert all("extend the grid" in reason for reason in found.reason[near])


@pytest.mark.parametrize(("kind", "epsilon"), [(OrderedSearch, 0.01), (MedianElimination, 0.5)])
@pytest.mark.parametrize("jump", [1, np.inf])
def test_a_channel_that_moves_or_dies_is_not_ok_at_its_old_value(kind, epsilon, jump):
    channels = 200 if kind is OrderedSearch and jump == 1 else 20
    search = kind(np.linspace(-3, 3, 25), epsilon=epsilon, delta=0.05, channels=channels)
    steps, midway = (50_000, 400) if kind is OrderedSearch else (search.plan.n, search.plan.n // 2)
    samples = np.random.default_rng(0).standard_normal((steps, channels), np.float32)
    samples[midway:] += jump
    found = search.run(binid.RecordedSensor(samples))
    assert search.done
    # Bits from both sides of a small jump can add up to a chance of ½, which δ has to cover.
    allowed = 0.05 if kind is OrderedSearch and jump == 1 else 0
    assert np.mean(found.ok & (found.threshold != jump)) <= allowed


@pytest.mark.parametrize("rate", [0, 0.2, 0.5, 0.7, 1])
@pytest.mark.parametrize(
    ("kind", "thresholds", "epsilon", "scale", "lifetime", "channels"),
    [
        (OrderedSearch, NARROW, 0.1, 0.05, 200, 300),
        (OrderedSearch, WIDE, 0.1, 1, 150, 300),
        (OrderedSearch, WIDE, 0.01, 1, 400, 300),
        (MedianElimination, np.linspace(0, 4, 8), 0.4, 0.5, 30_000, 40),
    ],
)
def test_a_channel_that_stops_following_its_threshold_at_any_time(
    kind, thresholds, epsilon, scale, lifetime, channels, rate
):
    rng = np.random.default_rng(2)
    values, deaths = rng.uniform(0.5, 1.5, channels), np.linspace(0, lifetime, channels)
    search, time = kind(thresholds, epsilon=epsilon, delta=0.05, channels=channels), 0
    while not search.done and time < (4000 if kind is OrderedSearch else np.inf):
        levels, count = search.ask()
        alive = np.arange(time, time := time + count)[:, None] < deaths
        chances = np.where(alive, special.ndtr((levels - values) / scale), rate)
        search.tell(rng.random(chances.shape) < chances)
    found, above = search.result(), np.searchsorted(thresholds, values)
    rivals = thresholds[[found.index, above - 1, above]]
    losses = 2 * (special.ndtr((rivals - values) / scale) - 0.5) ** 2
    assert np.mean(found.ok & (losses[0] > losses.min(axis=0) + epsilon)) <= 0.05


def test_correlation_keeps_the_choice_and_voids_the_interval():
    found = MedianElimination(COARSE, epsilon=0.5, delta=0.05).run(
        binid.RecordedSensor(1 + NOISES["AR(0.9)"])
    )
    assert found.status == Status.UNSTEADY
    assert (found.threshold, found.low, found.high) == (1, -np.inf, np.inf)
