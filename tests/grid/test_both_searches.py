import _thread
import concurrent.futures
import ctypes
import multiprocessing
import pickle
import threading
import time

import numpy as np
import pytest
import scipy
from scipy import stats

import binid
from binid import MedianElimination, OrderedSearch, Status
from binid._core.state import pack_state

GRID = np.array([0.9, -1.0, 0.2, 2.0, -0.3, 0.2, 1.4])
VALUES = np.array([0.1, 0.5, 1.2, -0.8, 1.9])


@pytest.fixture(params=[MedianElimination, OrderedSearch])
def kind(request):
    return request.param


@pytest.fixture
def make(kind):
    """Builds a search that takes a few thousand observations."""
    epsilon = 1.0 if kind is MedianElimination else 0.02

    def build(thresholds=GRID, **options):
        return kind(thresholds, **{"epsilon": epsilon, "delta": 0.05} | options)

    return build


def simulated(values=VALUES, **options):
    return binid.SimulatedSensor(values, stats.norm(), rng=0, **options)


def assert_same(search, other):
    np.testing.assert_equal(search.state(), other.state())


def finished(search, sensor, **options):
    search.run(sensor, **options)
    assert search.done
    return search


@pytest.mark.parametrize(
    "noise", [stats.norm(0, 0.4), stats.cauchy(), stats.uniform(-0.1, 0.2), stats.dweibull(3)]
)
@pytest.mark.parametrize("size", [4, 30])
def test_failures_stay_under_delta(kind, noise, size):
    rng, delta, channels = np.random.default_rng(size), 0.1, 400
    epsilon = 0.4 if kind is MedianElimination else 0.02
    channels //= 4 if kind is MedianElimination else 1
    thresholds = rng.standard_t(3, size)
    values = rng.uniform(thresholds.min(), thresholds.max(), channels)
    search = kind(thresholds, epsilon=epsilon, delta=delta, channels=channels)
    found = search.run(binid.SimulatedSensor(values, noise, rng=rng))
    losses = 2 * (noise.cdf(thresholds[:, None] - values) - 0.5) ** 2
    assert np.mean(losses[found.index, range(channels)] > losses.min(axis=0) + epsilon) <= delta
    assert np.mean((found.low >= values) | (found.high < values)) <= delta
    ends = noise.cdf(np.array([[thresholds.min()], [thresholds.max()]]) - values)
    clear_of_the_ends = abs(ends - 0.5).min(axis=0) >= 0.5 * (epsilon / 2) ** 0.5
    assert found.ok[clear_of_the_ends].mean() >= 1 - delta


def test_the_interval_holds_when_every_threshold_is_almost_at_the_value(make):
    search = make(np.linspace(-1e-3, 1e-3, 16), delta=0.2, channels=500)
    found = search.run(simulated(0.0))
    assert np.mean((found.low >= 0) | (found.high < 0)) <= 0.2


@pytest.mark.parametrize("scale", [0, 1e-6])
@pytest.mark.parametrize("epsilon", [1.0, 0.3])
def test_without_noise_a_neighbour_wins(make, scale, epsilon):
    values = np.arange(12) + 0.5
    found = make(np.arange(13), epsilon=epsilon, channels=12).run(simulated(values, scale=scale))
    assert found.ok.all()
    assert (abs(found.threshold - values) == 0.5).all()
    assert (found.low < values).all()
    assert (values < found.high).all()
    if epsilon < 1:
        assert (found.high - found.low <= 2).all()


def test_statuses(make):
    values = np.array([0.5, -2.0, 3.0, -50, 50, 0.5, 1.9])
    wiring = [0, 0, 0, 0, 0, 1, 1]
    found = make(channels=7, inverted=wiring).run(simulated(values))
    off, stuck = Status.OUT_OF_RANGE, Status.STUCK
    assert (found.status & ~stuck).tolist() == [0, *[off] * 4, *[Status.REVERSED] * 2]
    assert (found.status[3:5] & stuck).all()
    assert found.index[1:].tolist() == [1, 3, 1, 3, -1, -1]
    assert np.isnan(found.threshold[1:]).all()
    assert found.low[1:].tolist() == [-np.inf, 2, -np.inf, 2, -np.inf, -np.inf]
    assert found.high[1:].tolist() == [-1, np.inf, -1, np.inf, np.inf, np.inf]


def test_inverted_undoes_the_wiring(make):
    wiring, sensor = np.array([True, False, True, True, False]), simulated()
    found = make(channels=5, inverted=wiring).run(lambda levels: sensor(levels) ^ wiring)
    assert repr(found) == repr(make(channels=5).run(simulated()))


def test_one_threshold_needs_no_observation(make):
    search = make([2.5, 2.5])
    assert search.done
    assert search.ask() == (2.5, 0)
    found = pickle.loads(pickle.dumps(search)).run(lambda _: 1 / 0)
    assert (found.index, found.threshold, found.n, found.status) == (0, 2.5, 0, Status.OK)


def test_a_result_before_any_observation(make):
    found = make().result()
    assert found.status == Status.UNFINISHED | Status.UNIDENTIFIED
    assert (found.index, found.low, found.high, found.n) == (-1, -np.inf, np.inf, 0)
    assert np.isnan(found.threshold)


@pytest.mark.parametrize("values", [0.5, VALUES, np.linspace(-1, 2, 40)])
def test_any_blocks_and_any_resuming_equal_a_run(make, kind, instruction_set, values, tmp_path):
    channels = np.size(values) if np.ndim(values) else None
    search, sensor, rng = make(channels=channels), simulated(values), np.random.default_rng(0)
    while not search.done:
        levels, count = search.ask()
        search.tell(sensor.sample(levels, min(count, rng.choice([1, 3, 101, 10**6]))))
        if rng.random() < 0.02:
            np.savez(tmp_path / "state.npz", **search.state())
            with np.load(tmp_path / "state.npz") as saved:
                search = kind.from_state(saved)
    other = simulated(values)
    assert_same(search, finished(make(channels=channels), other))
    assert sensor.cursor == other.cursor == np.max(search.result().n)


@pytest.mark.parametrize("order", ["C", "F"])
def test_channels_of_any_shape_give_the_flat_numbers(make, kind, order):
    shape, values = (2, 3, 4), np.linspace(-1.5, 2, 24)
    options = {"delta": np.linspace(0.1, 0.5, 24), "inverted": np.arange(24) == 7}
    flat = make(channels=24, **options).run(simulated(values))
    options = {name: option.reshape(shape) for name, option in options.items()}
    search, sensor = make(channels=shape, **options), simulated(values)
    while not search.done:
        levels, count = search.ask()
        assert levels.shape == shape
        bits = np.asarray(sensor.sample(levels.ravel(), count).reshape(-1, *shape), order=order)
        search.tell(bits[0])
        search.tell(bits[1:])
    told = kind.from_state(search.state()).result()
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        sensor = simulated(values.reshape(shape), channels=shape)
        ran = make(channels=shape, **options).run(sensor, workers=pool)
    for found in told, ran:
        assert found.index.shape == found.reason.shape == shape
        np.testing.assert_equal(found.to_dict(), flat.to_dict())
        for ours, theirs in zip(found.rounds, flat.rounds, strict=True):
            assert ours.repetitions.shape == shape
            np.testing.assert_array_equal(ours.rewards, theirs.rewards.reshape(-1, *shape))
            np.testing.assert_array_equal(ours.survivors, theirs.survivors.reshape(-1, *shape))
    with pytest.raises(ValueError, match=r"shape \(count, 2, 3, 4\) or \(2, 3, 4\)"):
        make(channels=shape).tell(np.zeros((4, 24), bool))


def test_a_selection_makes_a_table(make):
    table = make(channels=2, inverted=[False, True]).run(simulated(0.5)).to_dict()
    assert list(table) == ["index", "threshold", "low", "high", "n", "status", "ok", "reason"]
    assert table["reason"][0] == ""
    assert "inverted=True" in table["reason"][1]


def test_workers_change_nothing(make):
    options = {"channels": 600, "delta": np.linspace(0.5, 0.9, 600).round(1)}
    sensors = [simulated(np.linspace(-1, 2, 600)) for _ in range(3)]
    alone = finished(make(**options), sensors[0])
    assert_same(alone, finished(make(**options), sensors[1], workers=3, progress=True))
    context = multiprocessing.get_context("spawn")
    with concurrent.futures.ProcessPoolExecutor(1, mp_context=context) as pool:
        assert_same(alone, finished(make(**options), sensors[2], workers=pool))
    assert len({sensor.cursor for sensor in sensors}) == 1


def test_every_kind_of_sensor_agrees(make):
    signal = VALUES + np.random.default_rng(0).standard_normal((30_000, 5))
    signal = np.ma.MaskedArray(signal, np.random.default_rng(1).random(signal.shape) < 0.1)
    signal.data[:] = signal.data.astype(np.float32)
    expected = finished(make(channels=5), binid.RecordedSensor(signal))

    class Blocks:
        sample = staticmethod(binid.RecordedSensor(signal).sample)

        def __call__(self, levels):
            return self.sample(levels, 1)[0]

    columns = [iter(column.tolist()) for column in signal.T]

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_double, ctypes.c_int, ctypes.c_void_p)
    def low_level(level, channel, _):
        sample = next(columns[channel])
        return -1 if sample is None else sample <= level

    assert_same(expected, finished(make(channels=5), Blocks()))
    assert_same(expected, finished(make(channels=5), scipy.LowLevelCallable(low_level), workers=2))
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        recorded = binid.RecordedSensor(signal.astype(np.float32, order="F"))
        assert_same(expected, finished(make(channels=5), recorded, workers=pool))
    for channel, column in enumerate(signal.T):
        samples = iter(column.compressed().tolist())
        alone = make().run(lambda level, samples=samples: next(samples) <= level)
        assert (alone.index, alone.n) == (
            expected.result().index[channel],
            expected.result().n[channel],
        )


def test_a_silent_channel_does_not_hold_up_the_run(make):
    sensor, silent = simulated(), np.arange(5) == 2

    def answers(levels):
        return answers.sample(levels, 1)[0]

    answers.sample = lambda levels, count: np.ma.MaskedArray(
        sensor.sample(levels, count), np.tile(silent, (count, 1))
    )
    found = make(channels=5).run(answers)
    assert found.n[2] == 0
    assert ((found.status & Status.UNFINISHED) != 0).tolist() == silent.tolist()


def test_a_failing_sensor_loses_nothing(make):
    search, sensor = make(), simulated(0.5)

    def failing(level):
        if sensor.cursor == 101:
            raise OSError("unplugged")
        return sensor(level)

    with pytest.raises(OSError, match="unplugged"):
        search.run(failing)
    assert search.result().n == 101
    assert_same(finished(search, sensor), finished(make(), simulated(0.5)))


@pytest.mark.parametrize("workers", [1, 2])
def test_a_bad_recording_leaves_search_and_cursor_together(make, workers):
    signal = VALUES + np.random.default_rng(0).standard_normal((30_000, 5))
    signal[50, 3] = np.nan
    search, sensor = make(channels=5), binid.RecordedSensor(signal)
    with pytest.raises(ValueError, match="NaN"):
        search.run(sensor, workers=workers)
    assert (search.result().n == sensor.cursor).all()


@pytest.mark.usefixtures("no_collection")
@pytest.mark.parametrize("workers", [1, 2])
def test_an_interrupt_is_prompt_and_keeps_step_with_the_sensor(kind, workers):
    search, sensor = kind([-1, 1], epsilon=1e-6, delta=0.05, channels=3), simulated(0.0)
    timer, started = threading.Timer(0.1, _thread.interrupt_main), time.perf_counter()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        search.run(sensor, workers=workers)
    assert time.perf_counter() - started < 1
    assert (search.result().n == sensor.cursor).all()


def test_one_call_at_a_time(make):
    search = make()
    with pytest.raises(RuntimeError, match="in use"):
        search.run(lambda _: search.tell(1))
    with concurrent.futures.ThreadPoolExecutor(1) as pool, pytest.raises(RuntimeError, match="use"):
        search.run(lambda _: pool.submit(search.result).result())
    assert search.result().n == 0


@pytest.mark.parametrize(
    "form",
    [
        list,
        lambda bits: bits.astype(np.uint8),
        lambda bits: bits.astype(">f4"),
        lambda bits: bits.astype(object),
        lambda bits: np.repeat(bits, 3)[::3],
        lambda bits: bits[::-1].copy()[::-1],
        lambda bits: (bits * np.uint8(255)).view(bool),
    ],
)
def test_bits_in_any_form(make, form):
    bits, plain, search = np.array([1, 0, 1, 1, 0, 1, 1], bool), make(), make()
    plain.tell(bits)
    search.tell(form(bits))
    assert_same(search, plain)


def test_single_bits_and_gaps(make):
    plain, search = make(), make()
    plain.tell([1, 0, 1])
    for bit in (True, np.ma.masked, [], 0.0, np.array(1)):
        search.tell(bit)
    assert_same(search, plain)


@pytest.mark.parametrize(
    "bits",
    [
        2,
        "1",
        None,
        [0, 1, np.nan],
        np.array([0, -1], np.int8),
        np.array([1, 255], np.uint8),
        np.zeros((2, 2), bool),
        np.zeros(10**6, bool),
    ],
)
def test_bad_bits_change_nothing(make, bits):
    search = make()
    with pytest.raises((ValueError, TypeError), match="bits must"):
        search.tell(bits)
    assert_same(search, make())


@pytest.mark.parametrize("shape", [(300_000,), (300, 40), (300, 3)])
def test_a_bad_bit_deep_in_a_block_changes_nothing(instruction_set, shape):
    search = MedianElimination(GRID, epsilon=0.01, delta=0.5, channels=(*shape, None)[1])
    bits = np.ones(shape, np.uint8)
    bits.flat[-1000 if bits.size > 1000 else -1] = 2
    with pytest.raises(ValueError, match="must be 0 or 1; got 2"):
        search.tell(bits)
    assert np.all(search.result().n == 0)


def test_no_bits_after_the_end(make):
    with pytest.raises(ValueError, match="search is done"):
        finished(make(), simulated(0.5)).tell(True)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("thresholds", bad) for bad in ([], [0, np.nan], [np.inf], 1.0, [[0, 1]], ["a"])),
        *(("epsilon", bad) for bad in (0, -1, 1.5, np.nan, [0.1, 0.2])),
        *(("delta", bad) for bad in (0, 1, np.nan, None)),
        ("channels", 0),
        ("channels", 10**15),
        ("inverted", 2),
    ],
)
def test_bad_arguments_are_named(make, name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        make(**{name: value})


def test_a_foreign_or_damaged_state_is_refused(make, kind):
    other = OrderedSearch if kind is MedianElimination else MedianElimination
    state = make().state()
    with pytest.raises(ValueError, match="must come from"):
        other.from_state(state)
    state["lacking"][0] += 1
    with pytest.raises(ValueError, match="checksum"):
        kind.from_state(state)


def test_a_wrong_state_with_a_right_checksum_cannot_crash(make, kind):
    search, sensor, refused = make(), simulated(0.5), 0
    for _ in range(9):
        search.tell(sensor.sample(*search.ask()))
    fields = {k: v for k, v in search.state().items() if k not in ("kind", "format", "checksum")}
    numbers = [(k, i) for k, v in fields.items() if v.dtype == np.int64 for i in range(v.size)]
    for name, place in numbers:
        for wrong in (-(2**63), -2, 0, 6, 2**59) if name != "indices" else ():
            entry = fields[name].copy()
            entry.flat[place] = wrong
            try:
                damaged = kind.from_state(pack_state(kind.__name__, **fields | {name: entry}))
            except ValueError:
                refused += 1
                continue
            for _ in range(12):
                level, count = damaged.ask()
                assert level in GRID
                damaged.tell(sensor.sample(level, min(count, 5000)))
            assert -1 <= damaged.result().index < len(GRID)
    assert refused > len(numbers)
