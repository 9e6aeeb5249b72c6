"""What both adjustable-threshold estimators promise."""

import concurrent.futures
import contextlib
import functools
import io
import pickle
import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import binid

MAKERS = {
    "robbins-monro": lambda **options: binid.RobbinsMonro(0.5, gain=2, bounds=(-1, 1), **options),
    "self-tuning": lambda **options: binid.SelfTuning((-1, 1), rng=0, **options),
    "with-tolerance": lambda **options: binid.SelfTuning((-1, 1), rng=0, tolerance=0.1, **options),
    "tracker": lambda **options: binid.Tracker((-1, 1), rng=0, **options),
}
each_estimator = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
NOISE = stats.logistic()


def simulated(channels):
    value = 0.3 if channels is None else np.linspace(-1.2, 0.9, channels)
    return binid.SimulatedSensor(value, NOISE, scale=0.1, rng=0)


def assert_same(first, second):
    first, second = first.state(), second.state()
    assert first.keys() == second.keys()
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], err_msg=name)


def through_a_file(estimator):
    file = io.BytesIO()
    np.savez(file, **estimator.state())
    file.seek(0)
    return type(estimator).from_state(np.load(file))


@each_estimator
@given(
    channels=st.sampled_from([None, 1, 3, 4, 21, 70]),
    cuts=st.lists(st.integers(0, 700), min_size=1, max_size=4),
    workers=st.sampled_from([1, 2, 3, "executor"]),
    instructions=st.sampled_from(binid.instruction_sets()),
    record=st.sampled_from([False, True, 7]),
    resume=st.sampled_from([through_a_file, lambda x: pickle.loads(pickle.dumps(x)), lambda x: x]),
)
def test_every_way_of_running_gives_the_same_state(
    make, channels, cuts, workers, instructions, record, resume
):
    expected, by_hand = make(channels=channels, record=record), simulated(channels)
    while by_hand.cursor < sum(cuts) and not getattr(expected, "done", False):
        expected.tell(by_hand(expected.ask()))
    binid.use_instruction_set(instructions)
    try:
        estimator, sensor = make(channels=channels, record=record), simulated(channels)
        with concurrent.futures.ThreadPoolExecutor(2) as executor:
            for steps in cuts:
                estimator.run(sensor, steps, workers=executor if workers == "executor" else workers)
                estimator = resume(estimator)
    finally:
        binid.use_instruction_set(binid.instruction_sets()[0])
    assert_same(estimator, expected)
    assert sensor.cursor == by_hand.cursor


@each_estimator
def test_wide_recordings_and_callables_agree(make):
    samples = np.random.default_rng(0).normal(0, 0.2, (150, 4101))
    rows, called = iter(samples), make(channels=4101)
    called.run(lambda thresholds: next(rows) <= thresholds, 150)
    for layout in (samples, np.asfortranarray(samples)):
        replayed = make(channels=4101)
        replayed.run(binid.RecordedSensor(layout), 150)
        assert_same(replayed, called)


GAPPY_MAKERS = MAKERS | {
    f"power {power}": functools.partial(MAKERS["robbins-monro"], power=power) for power in (0, 0.7)
}


@pytest.mark.parametrize("make", GAPPY_MAKERS.values(), ids=GAPPY_MAKERS)
@pytest.mark.parametrize("channels", [None, 3, 9, 24, 300])
@pytest.mark.parametrize(("missing", "record", "order"), [(0.01, False, "C"), (0.4, 3, "F")])
def test_a_recording_with_gaps_equals_its_answers(
    instruction_set, make, channels, missing, record, order
):
    rng, shape = np.random.default_rng(0), (1500, *[channels] * bool(channels))
    samples, gaps = rng.normal(0, 0.2, shape), rng.random(shape) < missing
    expected, steps = make(channels=channels, record=record), 0
    while steps < len(samples) and not getattr(expected, "done", False):
        expected.tell(np.ma.MaskedArray(samples[steps] <= expected.ask(), gaps[steps]))
        steps += 1
    samples[gaps] = np.nan
    sensor = binid.RecordedSensor(np.ma.MaskedArray(np.asarray(samples, order=order), gaps))
    estimator = make(channels=channels, record=record)
    estimator.run(sensor, 701, workers=2)
    estimator.run(sensor, len(samples) - 701)
    assert_same(estimator, expected)
    assert sensor.cursor == steps


@each_estimator
@pytest.mark.parametrize("channels", [3, 3000])
def test_every_form_of_a_row_of_bits_means_the_same(make, channels):
    bits, expected = np.arange(channels) % 3 == 0, make(channels=channels)
    expected.tell(bits)
    for form in (
        (255 * bits.astype(np.uint8)).view(bool),
        np.repeat(bits, 2)[::2],
        bits.astype(">f4"),
        np.ma.MaskedArray(bits, False),
        *(bits.astype(kind).tolist() for kind in (bool, int, float)),
        list(bits.astype(np.int16)),
    ):
        estimator = make(channels=channels)
        estimator.tell(form)
        assert_same(estimator, expected)
    estimator = make(channels=channels)
    estimator.tell([np.ma.masked, *bits[1:]])
    assert estimator.result().n.tolist() == [0] + [1] * (channels - 1)


@each_estimator
def test_inverted_and_masked_bits(make):
    rng, plain = np.random.default_rng(0), make(channels=2)
    ragged = make(channels=2, inverted=[True, False])
    samples, cursors = rng.normal(0, 0.3, (400, 2)), np.zeros(2, int)
    plain.run(binid.RecordedSensor(samples), 400)
    while (cursors < 400).any():
        silent = (rng.random(2) < 0.3) | (cursors == 400)
        bits = (samples[cursors % 400, [0, 1]] <= ragged.ask()) ^ [True, False]
        ragged.tell(np.ma.MaskedArray(bits.astype(float), silent))
        cursors += ~silent
    assert np.array_equal(ragged.result().value, plain.result().value)
    assert np.array_equal(ragged.result().n, plain.result().n)


@each_estimator
@pytest.mark.parametrize("bit", [2, -1, 0.5, np.nan, None, "1", 1j])
def test_a_bad_bit_changes_nothing(make, bit):
    for channels, answer in ((None, bit), (3, [1, bit, 0]), (3, [1, 0]), (3, 1), (None, [1])):
        estimator = make(channels=channels)
        with pytest.raises((TypeError, ValueError), match="bit must"):
            estimator.tell(answer)
        assert_same(estimator, make(channels=channels))


@each_estimator
@pytest.mark.parametrize("workers", [1, 2])
def test_bad_runs_lose_nothing(make, workers):
    samples = np.random.default_rng(0).normal(size=(90, 9))
    estimator, sensor = make(channels=9, record=True), binid.RecordedSensor(samples)
    estimator.run(sensor, 10)
    before = pickle.loads(pickle.dumps(estimator))
    samples[30, 6] = np.nan
    for other, steps, message in (
        (sensor, 80, r"nan at index \(30, 6\)"),
        (sensor, 81, "80 steps left"),
        (sensor, -1, "n must be"),
        (simulated(4), 5, "channels=9"),
    ):
        with pytest.raises(ValueError, match=message):
            estimator.run(other, steps, workers=workers)
        assert_same(estimator, before)
        assert sensor.cursor == 10


@each_estimator
def test_a_state_saved_by_the_sensor_goes_on_with_its_whole_history(make):
    estimator, saved = make(record=True), []

    def sensor(threshold):
        saved.append(estimator.state())
        return threshold >= 0.3

    steps = estimator.run(sensor, 30).n
    for taken, state in enumerate(saved):
        resumed = type(estimator).from_state(state)
        resumed.run(lambda threshold: threshold >= 0.3, steps - taken)
        assert_same(resumed, estimator)


def test_a_history_that_cannot_fit_is_refused():
    estimator = binid.RobbinsMonro(0, channels=1000, record=True)
    with pytest.raises(ValueError, match="larger record=k"):
        estimator.run(simulated(1000), 10**12)
    assert estimator.run(simulated(1000), 3).history.values.shape == (3, 1000)


def test_memory_does_not_grow_with_the_run():
    estimator, sensor = binid.RobbinsMonro(0), simulated(None)
    tracemalloc.start()
    estimator.run(sensor, 20_000_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000


@pytest.mark.parametrize("make", list(MAKERS.values())[:2], ids=list(MAKERS)[:2])
@pytest.mark.parametrize("workers", [1, 2])
def test_an_interrupted_run_can_go_on(make, workers):
    estimator, sensor = make(channels=40), simulated(40)
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        estimator.run(sensor, 10**12, workers=workers)
    estimator.run(sensor, 10)
    unbroken = make(channels=40)
    unbroken.run(simulated(40), sensor.cursor)
    assert_same(estimator, unbroken)


@each_estimator
def test_two_threads_never_corrupt_an_estimator(make):
    estimator, sensor = make(channels=8), simulated(8)

    def work():
        for _ in range(30):
            with contextlib.suppress(RuntimeError):
                estimator.run(sensor, 3000)
            time.sleep(0)

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        for future in [pool.submit(work) for _ in range(3)]:
            future.result()
    alone = make(channels=8)
    alone.run(simulated(8), sensor.cursor)
    assert sensor.cursor > 0
    assert_same(estimator, alone)


def test_history_keeps_every_kth_step():
    full, sparse = (
        binid.SelfTuning((-1, 1), record=every, rng=0).run(simulated(None), 500)
        for every in (True, 50)
    )
    for name in ("thresholds", "bits", "values", "low", "high"):
        assert np.array_equal(getattr(sparse.history, name), getattr(full.history, name)[49::50])
    last = [getattr(full.history, name)[-1] for name in ("values", "low", "high")]
    assert last == [full.value, full.low, full.high]


def test_progress_is_shown(capsys):
    binid.RobbinsMonro(0).run(simulated(None), 1000, progress=True)
    assert "100%" in capsys.readouterr().err
